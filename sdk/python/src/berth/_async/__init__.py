"""The client. `make sdk` derives the package _sync from _async, so edit only the latter."""

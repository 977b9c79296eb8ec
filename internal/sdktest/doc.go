// Package sdktest tests the installed SDKs against the real binary: the scenarios of sdk/scenarios.yaml, and the evaluation examples.
package sdktest

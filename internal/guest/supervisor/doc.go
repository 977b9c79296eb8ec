// Package supervisor answers the system calls that a jail's seccomp filter passes to the guest.
package supervisor

// Package sandbox keeps the sandbox that a caller means existing and reachable.
//
// A [Profile] creates a [Client], which holds the [GuestSession] that calls are made
// on. A warm call reads the record, compares it with the settings, and connects to
// the guest. Only if that fails does it take the lock and hand the sandbox to a
// [Machine], which has every state transition. [Operations] are the transitions that
// users request, and an [Inspector] reads without the lock.
package sandbox

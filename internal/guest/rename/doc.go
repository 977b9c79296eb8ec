// Package rename makes directory renames work in an overlay of a user namespace, where the kernel rejects
// them with EXDEV if a lower layer has the directory. The guest supervises each rename, first rebuilds such
// a directory in the upper layer, and then lets the kernel run the call, with all its usual checks.
//
// The files are copied up in place and then moved, under a journal, so neither a full disk nor a kill loses one. A signal handler
// without SA_RESTART can interrupt a rename before the guest receives it. If another seccomp listener is installed, as on WSL,
// the native backend uses its copy driver instead of an overlay.
package rename

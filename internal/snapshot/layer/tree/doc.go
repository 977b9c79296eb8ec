// Package tree saves, merges, copies, packs and measures directory trees for berth-layers.
//
// It runs as root of a user namespace, with umask 0, so modes do not stop it and it sees an image's ids. A live tree is untrusted
// and may be changing. So every call is relative to a directory's descriptor and follows no link, which also allows paths of any length.
//
// A save compares each entry's inode and ctime with the index of the last save. It compares contents if the ctime is unreliable:
// for a file that changed in that save's clock tick, was open for writing or mapped, or is on tmpfs. On ext4, XFS and Btrfs, the
// index supplies the entries of a directory whose ctime is unchanged.
package tree

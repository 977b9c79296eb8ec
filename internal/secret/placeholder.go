package secret

// FormatPlaceholder returns what a sandbox has in place of the value of the named injected secret. It depends only on
// name, so a file that contains it stays valid after a rotation, a restore or a fork. A name has no dash, so no
// placeholder contains another.
func FormatPlaceholder(name string) string { return "berth-" + name + "-placeholder" }

package native

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/berth/berth/internal/idmap"
	"github.com/berth/berth/internal/wire"
)

const (
	hostname  = "berth"
	userName  = "berth"
	hostsFile = "127.0.0.1 localhost " + hostname + "\n::1 localhost\n"
)

var (
	// systemDirs hold the machine's programs and libraries.
	systemDirs = []string{"/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/nix/store", "/gnu/store"}
	systemPath = []string{"/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin"}

	// sharedSettings is all that is shown of /etc, as patterns: what programs need to
	// load, to trust certificates and to speak the user's language. A list of
	// secrets could never be whole.
	sharedSettings = []string{
		"alternatives", "ld.so.cache", "ld.so.conf", "ld.so.conf.d", "ld-musl-*", "os-release", "debian_version", "lsb-release", "*-release",
		"localtime", "timezone", "locale.alias", "protocols", "services", "mime.types", "magic", "inputrc", "terminfo", "fonts", "papersize",
		"ssl/certs", "ssl/cert.pem", "ssl/ca-bundle.pem", "ssl/openssl.cnf", "ca-certificates", "crypto-policies",
		"pki/ca-trust", "pki/tls/certs", "pki/tls/cert.pem", "pki/tls/openssl.cnf",
		"python3*", "perl", "java*", "maven/m2.conf", "maven/logging", "php", "R", "texmf", "groff", "manpath.config", "ImageMagick-*", "chromium.d",
	}
	// mirrorSettings say where packages come from. Each is shown unless it may hold credentials.
	mirrorSettings = []string{"/etc/pip.conf", "/etc/npmrc", "/etc/gitconfig", "/usr/etc/npmrc", "/usr/local/etc/npmrc"}
)

// listKernelEntries returns /proc, /sys and the contents of /dev.
func listKernelEntries() []wire.Entry {
	entries := []wire.Entry{
		{Kind: wire.Proc, Target: "/proc"},
		{Kind: wire.Sysfs, Target: "/sys", Optional: true}, // a container may not allow it
		{Kind: wire.Devpts, Target: "/dev/pts", Source: "ptmxmode=666 mode=620"},
		newSymlinkEntry("/dev/ptmx", "pts/ptmx"), newSymlinkEntry("/dev/fd", "/proc/self/fd"), newSymlinkEntry("/dev/stdin", "/proc/self/fd/0"),
		newSymlinkEntry("/dev/stdout", "/proc/self/fd/1"), newSymlinkEntry("/dev/stderr", "/proc/self/fd/2"),
	}
	for _, name := range []string{"null", "zero", "full", "random", "urandom", "tty"} {
		entries = append(entries, wire.Entry{Kind: wire.Device, Source: "/dev/" + name, Target: "/dev/" + name})
	}
	for _, dir := range []string{"/sys/firmware", "/sys/devices/virtual/dmi", "/sys/devices/virtual/powercap"} {
		entries = append(entries, newMaskEntry(dir))
	}
	return entries
}

// listSystemEntries returns the parts of a sandbox without an image that depend only on the machine.
func listSystemEntries(mapping idmap.Mapping) []wire.Entry {
	passwd := fmt.Sprintf("root:x:0:0::%s:/bin/sh\n%s:x:%d:%d::%[1]s:%[5]s\nnobody:x:65534:65534::/:/bin/false\n",
		home, userName, mapping.InnerUID, mapping.InnerGID, findLoginShell())
	entries := append(listKernelEntries(),
		newSymlinkEntry("/var/run", "/run"), newSymlinkEntry("/etc/mtab", "/proc/self/mounts"),
		newTextEntry("/etc/passwd", passwd), newTextEntry("/etc/profile", ""),
		newTextEntry("/etc/group", fmt.Sprintf("root:x:0:\n%s:x:%d:\nnogroup:x:65534:\n", userName, mapping.InnerGID)),
		newTextEntry("/etc/hosts", hostsFile), newTextEntry("/etc/hostname", hostname+"\n"),
		newTextEntry("/etc/nsswitch.conf", "passwd: files\ngroup: files\nhosts: files dns\n"), newTextEntry("/etc/resolv.conf", resolverFile))
	for _, dir := range systemDirs {
		if to, err := os.Readlink(dir); err == nil {
			entries = append(entries, newSymlinkEntry(dir, to))
		} else if _, err := os.Stat(dir); err == nil {
			entries = append(entries, wire.Entry{Kind: wire.Bind, Source: dir, Target: dir, ReadOnly: true})
		}
	}
	return append(entries, listSystemSettings()...)
}

// findLoginShell returns the value of $SHELL, which programs such as tmux and vim start.
func findLoginShell() string {
	if _, err := os.Stat("/bin/bash"); err == nil {
		return "/bin/bash"
	}
	return "/bin/sh"
}

// listSystemSettings returns the harmless parts of the machine's configuration.
func listSystemSettings() (entries []wire.Entry) {
	for _, path := range listMatchingPaths("/etc", sharedSettings) {
		if to, err := os.Readlink(path); err == nil && path == "/etc/localtime" {
			entries = append(entries, newSymlinkEntry(path, to)) // programs take the zone's name from it
		} else if info, err := os.Stat(path); err == nil && isWorldReadable(info) {
			entries = append(append(entries, newOptionalMount(path)), listPrivateMasks(path)...)
		}
	}
	entries = slices.Concat(entries, listCurrentEntryMounts("/usr/etc"), listCurrentEntryMounts("/usr/local/etc"))
	for _, path := range mirrorSettings {
		content, err := os.ReadFile(path)
		info, _ := os.Stat(path)
		safe := err == nil && info != nil && isWorldReadable(info) && !mayContainCredentials(string(content))
		switch isRebuilt := filepath.Dir(path) == "/etc" || isDirWithoutLinks(filepath.Dir(path)); {
		case safe && isRebuilt:
			entries = append(entries, newTextEntry(path, string(content)))
		case !safe && !isRebuilt && info != nil:
			entries = append(entries, newMaskEntry(path))
		}
	}
	return entries
}

// listCurrentEntryMounts returns mounts that replace a settings directory below /usr with its present public entries,
// less mirrorSettings. A mask would miss a secret that the host adds, or renames into place, while the sandbox runs.
func listCurrentEntryMounts(dir string) []wire.Entry {
	if !isDirWithoutLinks(dir) {
		return listPrivateMasks(dir)
	}
	entries := []wire.Entry{{Kind: wire.Tmpfs, Target: dir, Source: "mode=755 size=1m", ReadOnly: true}}
	children, _ := os.ReadDir(dir)
	for _, child := range children {
		path := filepath.Join(dir, child.Name())
		info, err := child.Info()
		if err != nil || !isWorldReadable(info) || slices.Contains(mirrorSettings, path) {
			continue
		}
		if target, err := os.Readlink(path); err == nil {
			entries = append(entries, newSymlinkEntry(path, target))
		} else {
			entries = slices.Concat(entries, []wire.Entry{newOptionalMount(path)}, listPrivateMasks(path))
		}
	}
	return entries
}

// isDirWithoutLinks reports whether path is a directory that can be a mount point, which no link may lead to.
func isDirWithoutLinks(path string) bool {
	if info, err := os.Lstat(path); err != nil || !info.IsDir() {
		return false
	}
	resolved, _ := filepath.EvalSymlinks(path)
	return resolved == path
}

// listMatchingPaths lists the paths in dir that match a pattern, and reads dir only once.
func listMatchingPaths(dir string, patterns []string) (paths []string) {
	entries, _ := os.ReadDir(dir)
	for _, pattern := range patterns {
		first, rest, _ := strings.Cut(pattern, "/")
		literalPrefix := first[:strings.IndexAny(first+"*", `*?[\`)]
		for _, entry := range entries {
			if !strings.HasPrefix(entry.Name(), literalPrefix) { // which is much faster than Match
				continue
			}
			if matched, _ := filepath.Match(first, entry.Name()); matched {
				paths = append(paths, filepath.Join(dir, entry.Name(), rest))
			}
		}
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

func isWorldReadable(info fs.FileInfo) bool { return info.Mode()&0o004 != 0 }

// listPrivateMasks returns a mask for each entry below dir that is not world-readable. To the host's kernel the sandbox
// is the caller, who may be root.
func listPrivateMasks(dir string) (entries []wire.Entry) {
	if dir == "/etc/alternatives" { // hundreds of links, and nothing else
		return nil
	}
	list, _ := os.ReadDir(dir)
	for _, entry := range list {
		if entry.Type() == fs.ModeSymlink {
			continue
		}
		path := filepath.Join(dir, entry.Name())
		if info, err := entry.Info(); err == nil && !isWorldReadable(info) {
			entries = append(entries, newMaskEntry(path))
		} else if entry.IsDir() {
			entries = append(entries, listPrivateMasks(path)...)
		}
	}
	return entries
}

// mayContainCredentials errs on the side of hiding.
func mayContainCredentials(content string) bool {
	content = strings.ToLower(content)
	return slices.ContainsFunc([]string{"@", "auth", "token", "pass", "secret", "key", "header", "cookie"}, func(word string) bool { return strings.Contains(content, word) })
}

// newOptionalMount returns a read-only mount that the sandbox can do without.
func newOptionalMount(path string) wire.Entry {
	return wire.Entry{Kind: wire.Bind, Source: path, Target: path, ReadOnly: true, Optional: true}
}

func newMaskEntry(path string) wire.Entry { return wire.Entry{Kind: wire.Mask, Target: path} }

func newSymlinkEntry(path, to string) wire.Entry {
	return wire.Entry{Kind: wire.Symlink, Target: path, Source: to}
}

func newTextEntry(path, content string) wire.Entry {
	return wire.Entry{Kind: wire.Text, Target: path, Source: content}
}

package policy

import (
	"fmt"
	"strings"
)

// setPrefix starts an entry that names a set of hosts.
const setPrefix = "set:"

// allRegistries names the union of the other sets, except the code hosts.
const allRegistries = "registries"

// hostSet is a named list of entries. None has a port, since some backends cannot restrict ports.
type hostSet struct {
	name  string
	hosts []string
}

// listSets returns the named sets. Each has the hosts that its tools download from under their default settings.
func listSets() []hostSet {
	return []hostSet{
		{"alpine", []string{"dl-cdn.alpinelinux.org"}},
		{"composer", []string{"packagist.org", "repo.packagist.org", "getcomposer.org"}},
		{"conda", []string{"conda.anaconda.org", "repo.anaconda.com"}},
		{"crates", []string{"crates.io", "index.crates.io", "static.crates.io", "static.rust-lang.org"}},
		{"debian", []string{"deb.debian.org", "security.debian.org"}},
		{"github", []string{"github.com", "api.github.com", "codeload.github.com", "uploads.github.com", "*.githubusercontent.com"}},
		{"gitlab", []string{"gitlab.com"}},
		{"go", []string{"proxy.golang.org", "sum.golang.org", "storage.googleapis.com"}}, // the proxy redirects large modules there
		{"maven", []string{
			"repo.maven.apache.org", "repo1.maven.org", "plugins.gradle.org", "plugins-artifacts.gradle.org", "services.gradle.org",
		}},
		{"npm", []string{"registry.npmjs.org", "registry.yarnpkg.com", "repo.yarnpkg.com", "nodejs.org"}},
		{"nuget", []string{"api.nuget.org", "globalcdn.nuget.org"}},
		{"pypi", []string{"pypi.org", "files.pythonhosted.org"}},
		{"rubygems", []string{"rubygems.org", "index.rubygems.org"}},
		{"ubuntu", []string{"archive.ubuntu.com", "*.archive.ubuntu.com", "security.ubuntu.com", "ports.ubuntu.com"}},
	}
}

// ListSetEntries returns the entries that name a set.
func ListSetEntries() []string {
	var entries []string
	for _, set := range listSets() {
		entries = append(entries, setPrefix+set.name)
	}
	return append(entries, setPrefix+allRegistries)
}

// ExpandEntries validates entries, and returns them with each named set replaced by its hosts and with no duplicate.
func ExpandEntries(entries []string) ([]string, error) {
	var expanded []string
	var listed EntrySet
	for _, entry := range entries {
		hosts, err := expandEntry(strings.TrimSpace(entry))
		if err != nil {
			return nil, err
		}
		for _, host := range hosts {
			if listed.Add(host) {
				expanded = append(expanded, host)
			}
		}
	}
	return expanded, nil
}

func expandEntry(entry string) ([]string, error) {
	_, err := ParseRule(entry)
	name, hasPrefix := strings.CutPrefix(strings.ToLower(entry), setPrefix)
	if err == nil || !hasPrefix {
		return []string{entry}, err
	}
	var hosts []string
	for _, set := range listSets() {
		if set.name == name || name == allRegistries && set.name != "github" && set.name != "gitlab" {
			hosts = append(hosts, set.hosts...)
		}
	}
	if hosts == nil {
		return nil, fmt.Errorf("%.80q is not a named set; there are %s", entry, strings.Join(ListSetEntries(), ", "))
	}
	return hosts, nil
}

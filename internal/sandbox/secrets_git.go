package sandbox

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/egress/policy"
	"github.com/berth/berth/internal/secret"
	"github.com/berth/berth/internal/shellword"
	"github.com/berth/berth/internal/wire"
)

// gitTokenNames are the secrets that git uses as its password for their hosts, in order of preference.
var gitTokenNames = []string{"GH_TOKEN", "GITHUB_TOKEN", "GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN", "GITLAB_TOKEN", "GITEA_TOKEN"}

// listGitSettings returns the KEY=VALUE settings with which git uses the tokens among the secrets of spec.
func listGitSettings(spec backend.Spec) []string {
	helper := formatGitCredentialHelper(spec.Secrets)
	if helper == "" {
		return nil
	}
	settings := []string{"credential.helper=" + helper}
	if slices.ContainsFunc(spec.Mounts("~"), isSSHMount) {
		return settings
	}
	// Most projects have an SSH remote, for which the sandbox has no key. A URL with a port is not rewritten.
	for _, name := range gitTokenNames {
		for _, entry := range spec.Secrets[name] {
			rule, _ := policy.ParseRule(entry) // a spec's entries are valid
			host, _, port := rule.GetDomainOrBlock()
			if host != "" && !strings.HasPrefix(host, "*") && (port == 0 || port == 443) {
				key := "url.https://" + host + "/.insteadOf"
				settings = append(settings, key+"=git@"+host+":", key+"=ssh://git@"+host+"/")
			}
		}
	}
	return settings
}

func isSSHMount(volume config.Volume) bool {
	return strings.Contains(volume.Target+"/", "/.ssh/") || strings.Contains(volume.Source+"/", "/.ssh/")
}

// addGitSettings returns variables with settings added as `git -c` passes them on,
// which leaves GIT_CONFIG_COUNT and the configuration files to the user.
func addGitSettings(variables []wire.Variable, settings []string) []wire.Variable {
	if len(settings) == 0 {
		return variables
	}
	const gitVariable = "GIT_CONFIG_PARAMETERS"
	parameters := []byte(shellword.Join(settings))
	index := slices.IndexFunc(variables, func(configured wire.Variable) bool { return configured.Name == gitVariable })
	if index >= 0 {
		parameters = bytes.TrimSpace(fmt.Appendf(nil, "%s %s", variables[index].Value, parameters))
		variables = slices.Delete(variables, index, index+1)
	}
	return append(variables, wire.Variable{Name: gitVariable, Value: parameters})
}

// formatGitCredentialHelper returns a helper that answers with a token's placeholder for that token's hosts, or "" if there is no token.
// It has no single quote, which git would not parse as shellword.Quote escapes it.
func formatGitCredentialHelper(secrets map[string][]string) string {
	var cases strings.Builder
	for _, name := range gitTokenNames {
		var patterns []string
		for _, entry := range secrets[name] {
			rule, _ := policy.ParseRule(entry) // a spec's entries are valid
			host, block, port := rule.GetDomainOrBlock()
			if block.IsSingleIP() && block.Addr().Is4() {
				host = block.Addr().String()
			}
			switch {
			case host == "":
			case port == 0:
				patterns = append(patterns, host, host+":*")
			case port == 443:
				patterns = append(patterns, host, host+":443")
			default:
				patterns = append(patterns, host+":"+strconv.Itoa(int(port)))
			}
		}
		if len(patterns) > 0 {
			fmt.Fprintf(&cases, "host=%s) echo username=x-access-token; echo password=%s;; ",
				strings.Join(patterns, "|host="), secret.FormatPlaceholder(name))
		}
	}
	if cases.Len() == 0 {
		return ""
	}
	return "!answer() { while read -r line; do case $line in " + cases.String() + "esac; done; }; answer"
}

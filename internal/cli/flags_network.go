package cli

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/berth/berth/internal/config"
)

// addNetworkFlags adds --allow, --secret and --no-secret, and returns the function that puts them in the options.
func (a *app) addNetworkFlags(cmd *cobra.Command) func() error {
	var allowed, secrets, removedNames []string
	flags := cmd.Flags()
	flags.StringArrayVar(&allowed, "allow", nil, "add this `entry`, such as example.com or set:npm, to the allowlist; may be repeated")
	flags.StringArrayVar(&secrets, "secret", nil, "keep a variable's value on the host, and send it only to these hosts: `NAME@HOST[,HOST]`")
	flags.StringArrayVar(&removedNames, "no-secret", nil, "remove the secret of this `name` from the sandbox")
	return func() error {
		for _, entries := range allowed {
			if len(splitEntries(entries)) == 0 { // as from "$A,$B" with unset variables, which would leave the network open
				return newUsageError(cmd, "--allow %.80q has no entry; give it one, or omit it", entries)
			}
			a.options.Allow = append(a.options.Allow, splitEntries(entries)...)
		}
		if len(secrets)+len(removedNames) > 0 && a.options.Secrets == nil {
			a.options.Secrets = map[string][]string{}
		}
		for _, text := range secrets {
			name, hostList, _ := strings.Cut(text, "@")
			hosts := splitEntries(hostList)
			// The message quotes nothing, since text may be the value.
			if config.CheckVariableName(name) != nil || len(hosts) == 0 {
				return newUsageError(cmd, "--secret takes NAME@HOST[,HOST], and the value comes from the variable NAME")
			}
			a.options.Secrets[name] = append(a.options.Secrets[name], hosts...)
		}
		for _, name := range removedNames {
			if len(a.options.Secrets[name]) > 0 {
				return newConflictError(cmd, "--no-secret "+name, "--secret "+name)
			}
			a.options.Secrets[name] = []string{}
		}
		return nil
	}
}

func splitEntries(list string) []string {
	return strings.FieldsFunc(list, func(character rune) bool { return character == ',' || character == ' ' })
}

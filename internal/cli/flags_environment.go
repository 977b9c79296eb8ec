package cli

import (
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/berth/berth/internal/config"
)

// selectorVariableByFlag names, without the BERTH_ prefix, the variable that is a flag's default.
var selectorVariableByFlag = map[string]string{"task": "TASK", "profile": "PROFILE", "board": "KANBAN_BOARD"}

// selectorsByDeletingVerb lists the flags that select what a verb deletes, overwrites or ends.
var selectorsByDeletingVerb = map[string]string{
	"apply":            "task profile",
	"code restart":     "task profile",
	"code rm":          "task profile",
	"image prune":      "profile",
	"image rm":         "profile",
	"jobs kill":        "task profile",
	"kanban archive":   "board",
	"kanban boards rm": "",
	"kanban gc":        "board",
	"pause":            "task profile",
	"profile delete":   "",
	"prune":            "task profile",
	"recreate":         "task profile",
	"reset":            "task profile",
	"rm":               "task profile",
	"snapshot restore": "task profile",
	"snapshot rm":      "task profile",
	"stop":             "task profile",
	"sync":             "task profile",
	"update":           "task profile",
}

// isDestructiveOnSelected reports whether cmd deletes, overwrites or ends something in the sandbox that the shared flags select.
func isDestructiveOnSelected(cmd *cobra.Command, args []string) bool {
	switch verb := getVerbName(cmd); verb {
	case "apply", "sync", "prune": // these have their own rules of selection
		return false
	case "pause", "rm", "stop":
		return !hasBulkSelector(cmd, args)
	default:
		return strings.Contains(selectorsByDeletingVerb[verb], "task")
	}
}

// checkSelectorVariables rejects, for a verb that deletes, a variable that is set but empty and so would select the default.
// Other verbs accept one, since an MCP client forwards an unset variable as an empty one.
func checkSelectorVariables(cmd *cobra.Command) error {
	selectors, isDeleting := selectorsByDeletingVerb[getVerbName(cmd)]
	if root, isSet := os.LookupEnv("BERTH_HOME"); isDeleting && isSet && root == "" {
		return newUsageError(cmd, "BERTH_HOME is empty; give it a value, or unset it")
	}
	for flag := range strings.FieldsSeq(selectors) {
		suffix := selectorVariableByFlag[flag]
		if cmd.Flags().Changed(flag) || config.Getenv(suffix) != "" {
			continue
		}
		names := []string{"BERTH_" + suffix, "HERMES_" + suffix}
		if index := slices.IndexFunc(names, isVariableSet); index >= 0 {
			return newUsageError(cmd, "%s is empty; give it a value, unset it, or pass --%s", names[index], flag)
		}
	}
	return nil
}

func isVariableSet(name string) bool {
	_, isSet := os.LookupEnv(name)
	return isSet
}

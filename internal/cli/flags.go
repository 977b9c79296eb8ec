package cli

import (
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/kanban/worker"
	"github.com/berth/berth/internal/manager"
)

// The sets of shared flags that verbs declare.
const (
	profileFlags = "profile"
	// selectorFlags select an existing sandbox.
	selectorFlags = profileFlags + " task mount-cwd copy-cwd"
	// creationFlags also describe a sandbox that the verb may create.
	creationFlags = selectorFlags + " backend image include"
)

// sharedFlagsByVerb declares the shared flags that a verb takes. A verb that is not listed takes those of its
// nearest listed ancestor, or none. Any other shared flag is unknown to the verb, wherever it is on the command line.
var sharedFlagsByVerb = map[string]string{
	"apply":          selectorFlags,
	"attach":         selectorFlags,
	"audit":          selectorFlags,
	"build":          profileFlags,
	"code":           selectorFlags,
	"code create":    creationFlags,
	"code run":       creationFlags,
	"config":         profileFlags + " mount-cwd backend image",
	"config set":     profileFlags,
	"config unset":   profileFlags,
	"cp":             creationFlags,
	"create":         creationFlags,
	"dashboard":      profileFlags,
	"diff":           selectorFlags,
	"doctor":         profileFlags + " backend image",
	"exec":           creationFlags,
	"fork":           selectorFlags,
	"forward":        selectorFlags,
	"gateway":        profileFlags,
	"image":          profileFlags,
	"inspect":        selectorFlags,
	"jobs":           selectorFlags,
	"jobs start":     creationFlags,
	"kanban":         profileFlags,
	"logs":           profileFlags,
	"ls":             profileFlags,
	"mcp":            creationFlags,
	"network":        selectorFlags,
	"network sets":   "",
	"ports":          selectorFlags,
	"preview":        selectorFlags,
	"pause":          selectorFlags,
	"profile create": profileFlags,
	"profile show":   profileFlags,
	"prune":          profileFlags,
	"reap":           profileFlags,
	"recreate":       creationFlags,
	"reset":          creationFlags,
	"resume":         selectorFlags,
	"rm":             selectorFlags,
	"run":            creationFlags,
	"serve":          profileFlags,
	"shell":          creationFlags,
	"snapshot":       selectorFlags,
	"stop":           selectorFlags,
	"sync":           selectorFlags + " include",
	"update":         selectorFlags,
	"watch":          selectorFlags,
}

// freeTextFlags may be empty, on every verb or on the named one. Any other flag selects something, and an empty value,
// as from an unset shell variable, would select the default.
var freeTextFlags = []string{
	"--body", "--description", "--metadata", "--model", "--name", "--note", "--provider", "--reason", "--result", "--summary",
	"kanban create --tenant", "kanban edit --command", "kanban edit --tenant", "kanban edit --title",
}

// freeTextIndexByVerb is the index from which a verb's arguments may be empty. Those of other verbs may not.
var freeTextIndexByVerb = map[string]int{
	"exec": 0, "run": 1, "shell": 0, "jobs start": 0, "jobs write": 1, "config set": 1,
	"kanban block": 1, "kanban boards rename": 1, "kanban comment": 1, "kanban request-changes": 1, "kanban schedule": 1,
}

// singleValueFlags are those for which a second value is a conflict, and not an override.
var singleValueFlags = []string{"board", "profile", "snapshot", "task"}

func (a *app) newSharedFlags() *pflag.FlagSet {
	flags := pflag.NewFlagSet("shared", pflag.ContinueOnError)
	flags.StringVarP(&a.options.Profile, "profile", "p", "", "use this profile's settings and sandboxes (BERTH_PROFILE)")
	flags.StringVar(&a.options.Task, "task", "", "the sandbox's task id, which may be any text (BERTH_TASK)")
	flags.StringVar(&a.options.Backend, "backend", "", "the backend of a new sandbox")
	flags.StringVar(&a.options.Image, "image", "", "the image of a new sandbox")
	flags.BoolVar(&a.options.MountDir, "mount-cwd", false, "mount the current directory at /workspace, in a sandbox of its own")
	flags.BoolVar(&a.options.CopyDir, "copy-cwd", false, "copy the current project to /workspace, in a sandbox of its own")
	flags.StringArrayVar(&a.options.Include, "include", nil, "also copy the ignored files that match this `pattern`; may be repeated")
	return flags
}

// getVerbName returns a command's path without the program's name.
func getVerbName(cmd *cobra.Command) string {
	_, name, _ := strings.Cut(cmd.CommandPath(), " ")
	return name
}

// declareFlags adds the shared flags to cmd and its descendants. inherited is the declaration of cmd's nearest listed ancestor.
func declareFlags(cmd *cobra.Command, shared *pflag.FlagSet, inherited string) {
	names, listed := sharedFlagsByVerb[getVerbName(cmd)]
	if !listed {
		names = inherited
	}
	for name := range strings.FieldsSeq(names) {
		// An ancestor needs the flag to find the verb after it. The flag is not persistent, so the verb's siblings do not inherit it.
		for ancestor := cmd; ancestor != nil && ancestor.Flags().Lookup(name) == nil; ancestor = ancestor.Parent() {
			ancestor.Flags().AddFlag(shared.Lookup(name))
		}
	}
	cmd.Flags().VisitAll(recordValues)
	cmd.PersistentFlags().VisitAll(recordValues)
	for _, child := range cmd.Commands() {
		declareFlags(child, shared, names)
	}
}

// recordedValue is a text flag that stores every value that the command line gave it.
type recordedValue struct {
	pflag.Value
	values []string
}

func (r *recordedValue) Set(value string) error {
	r.values = append(r.values, value)
	return r.Value.Set(value)
}

func recordValues(flag *pflag.Flag) {
	if _, recorded := flag.Value.(*recordedValue); recorded || !strings.HasPrefix(flag.Value.Type(), "string") {
		return
	}
	flag.Value = &recordedValue{Value: flag.Value}
	if flag.DefValue == "[]" { // the help omits an empty list only for pflag's own types
		flag.DefValue = ""
	}
}

// checkCommandLine rejects the values that would otherwise be ignored.
func checkCommandLine(cmd *cobra.Command, args []string) (err error) {
	verb := getVerbName(cmd)
	cmd.Flags().Visit(func(flag *pflag.Flag) {
		recorded, isText := flag.Value.(*recordedValue)
		if !isText || err != nil {
			return
		}
		isFreeText := slices.Contains(freeTextFlags, "--"+flag.Name) || slices.Contains(freeTextFlags, verb+" --"+flag.Name)
		distinct := slices.Compact(recorded.values)
		if !isFreeText && slices.Contains(distinct, "") {
			err = newUsageError(cmd, "--%s is empty; give it a value, or omit it", flag.Name)
		} else if len(distinct) > 1 && slices.Contains(singleValueFlags, flag.Name) {
			err = newUsageError(cmd, "--%s has two values, %.80q and %.80q", flag.Name, distinct[0], distinct[1])
		}
	})
	if freeTextIndex, listed := freeTextIndexByVerb[verb]; listed {
		args = args[:min(freeTextIndex, len(args))]
	}
	if index := slices.Index(args, ""); index >= 0 && err == nil {
		return newUsageError(cmd, "argument %d is empty", index+1)
	}
	return err
}

// applyFlags runs before every verb.
func (a *app) applyFlags(cmd *cobra.Command, args []string) error {
	if cmd.DisableFlagParsing { // a request for completions
		return nil
	}
	if err := checkCommandLine(cmd, args); err != nil {
		return err
	}
	if err := checkSelectorVariables(cmd); err != nil {
		return err
	}
	if getVerbName(cmd) == "prune" && a.options.Task == "" { // for which no task means all
		a.options.Task = config.Getenv("TASK")
	}
	a.applyProjectFlags(cmd)
	if isDestructiveOnSelected(cmd, args) { // before any prompt
		return manager.CheckFallback(a.options)
	}
	return nil
}

func (a *app) applyProjectFlags(cmd *cobra.Command) {
	if !cmd.Flags().Changed("mount-cwd") && !cmd.Flags().Changed("copy-cwd") || a.options.MountDir || a.options.CopyDir {
		worker.BindOptions(&a.options)
		return
	}
	// Either flag set to false overrides the config. With a named task, that disables the search for a sandbox of the current directory.
	a.options.Settings = map[string]string{config.KeyMountCwd: "false"}
	if a.options.Task == "" && config.Getenv("TASK") == "" {
		a.options.Task = "default"
	}
}

// newConflictError rejects a flag that another part of the command line would override.
func newConflictError(cmd *cobra.Command, flag, other string) error {
	return newUsageError(cmd, "%s cannot be combined with %s", flag, other)
}

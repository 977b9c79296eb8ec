package cli

import (
	"encoding/json"
	"fmt"
	"maps"
	"strings"

	"github.com/spf13/cobra"

	"github.com/berth/berth/internal/agent"
	"github.com/berth/berth/internal/config"
)

func (a *app) newConfigCommand() *cobra.Command {
	show := &cobra.Command{
		Use:   "show",
		Short: "Show every setting and where it comes from, with secrets masked",
		Args:  cobra.NoArgs,
		RunE:  func(*cobra.Command, []string) error { return a.showConfig() },
	}
	get := &cobra.Command{
		Use:               "get KEY",
		Short:             "Print one setting, with secrets masked",
		Example:           "  berth config get terminal.timeout",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: completeKeys,
		RunE:              func(_ *cobra.Command, args []string) error { return a.getConfig(args[0]) },
	}
	set := &cobra.Command{
		Use:   "set KEY VALUE",
		Short: "Write one setting to the profile's config.yaml",
		Long:  "Write one setting to the profile's config.yaml. This and unset keep the file's comments.",
		Example: `  berth config set terminal.container_memory 2g
  berth config set terminal.docker_forward_env '["GITHUB_TOKEN"]'`,
		Args:              cobra.ExactArgs(2),
		ValidArgsFunction: completeKeys,
		RunE:              func(_ *cobra.Command, args []string) error { return a.setConfig(args[0], args[1]) },
	}
	unset := &cobra.Command{
		Use:               "unset KEY",
		Short:             "Delete one setting from the profile's config.yaml",
		Example:           "  berth config unset terminal.container_memory",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: completeKeys,
		RunE:              func(_ *cobra.Command, args []string) error { return a.unsetConfig(args[0]) },
	}
	a.addJSONFlag(show)
	a.addJSONFlag(get)
	return newParentCommand("config", "Show and change settings", show, get, set, unset)
}

func completeKeys(_ *cobra.Command, args []string, _ string) (names []string, _ cobra.ShellCompDirective) {
	for _, k := range config.LoadDefaults(config.Home{}).Keys() {
		if len(args) == 0 {
			names = append(names, k.Name+"\t"+k.Doc)
		}
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}

// loadConfigWithFlags returns the profile's settings under the shared flags.
func (a *app) loadConfigWithFlags() (*config.Config, error) {
	c, err := a.loadConfig()
	if err != nil {
		return nil, err
	}
	flags := map[string]string{config.KeyBackend: a.options.Backend, config.KeyImage: a.options.Image}
	maps.Copy(flags, a.options.Settings)
	if a.options.MountDir {
		flags[config.KeyMountCwd] = "true"
	}
	maps.DeleteFunc(flags, func(_, value string) bool { return value == "" })
	return c.With(config.FromFlag, flags)
}

func (a *app) showConfig() error {
	c, err := a.loadConfigWithFlags()
	if err != nil {
		return err
	}
	type setting struct {
		Key    string `json:"key"`
		Value  any    `json:"value"`
		Source string `json:"source"`
	}
	var settings []setting
	rows := [][]string{{"KEY", "VALUE", "SOURCE"}}
	for _, k := range c.Keys() {
		s := setting{k.Name, k.FormatMasked(), c.Source(k.Name).String()}
		settings = append(settings, s)
		rows = append(rows, []string{s.Key, formatValue(s.Value), s.Source})
	}
	if a.json {
		return a.printJSON(settings)
	}
	return a.printTable(rows)
}

func (a *app) getConfig(name string) error {
	c, err := a.loadConfigWithFlags()
	if err != nil {
		return err
	}
	k, err := c.Key(name)
	if err != nil {
		return err
	}
	if a.json {
		return a.printJSON(k.FormatMasked())
	}
	_, err = fmt.Fprintln(a.stdout, formatValue(k.FormatMasked()))
	return err
}

func (a *app) setConfig(name, value string) error {
	if key, err := config.LoadDefaults(config.Home{}).Key(name); err == nil && key.Name == config.KeyWorkerAgent && value != "" {
		if _, err := agent.FindPreset(value); err != nil {
			return &config.Error{Key: key.Name, Err: err}
		}
	}
	home, err := a.resolveHome()
	if err == nil {
		err = config.Set(home, name, value)
	}
	if err != nil {
		return err
	}
	if c, err := config.Load(home); err == nil {
		if k, _ := c.Key(name); c.Source(k.Name).Layer > config.FromFile {
			a.printNotices(fmt.Sprintf("warning: %s is saved, but is overridden by the %v", k.Name, c.Source(k.Name)))
		}
	}
	return nil
}

func (a *app) unsetConfig(name string) error {
	home, err := a.resolveHome()
	if err != nil {
		return err
	}
	if err := config.Unset(home, name); err != nil {
		return err
	}
	if c, err := config.Load(home); err == nil {
		if k, _ := c.Key(name); c.Source(k.Name).Layer != config.FromDefault {
			a.printNotices(fmt.Sprintf("warning: %s still has a value from %v", k.Name, c.Source(k.Name)))
		}
	}
	return nil
}

// formatValue returns a value as `config set` takes it.
func formatValue(value any) string {
	if text, ok := value.(string); ok {
		return text
	}
	var b strings.Builder
	encoder := json.NewEncoder(&b)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // settings are plain data
	return strings.TrimSpace(b.String())
}

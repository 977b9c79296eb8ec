package dispatch

import (
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"

	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/kanban"
)

// capKeys are the keys for which the lowest value in any profile applies.
var capKeys = []string{"kanban.max_in_progress", "kanban.max_in_progress_per_profile", "kanban.max_spawn"}

// profile is what a plan needs to know of one.
type profile struct {
	// errorText says why it can run nothing.
	errorText string
	hasWorker bool
}

// boardSettings is what the profiles of a state root say about dispatching. It is the same whichever profile reads it.
type boardSettings struct {
	profiles map[string]profile
	policy   Policy
	// conflicts describe the keys on which profiles disagree.
	conflicts []string
}

// New returns a dispatcher with the policy of the board's state root. log may be nil.
func New(board *kanban.Board, log *slog.Logger) (Dispatcher, error) {
	settings, err := loadSettings(board.Root)
	if err != nil {
		return Dispatcher{}, err
	}
	return Dispatcher{Board: board, Policy: settings.policy, Log: log, Warnings: settings.listWarnings()}, nil
}

func (s boardSettings) listWarnings() []string {
	name := s.policy.DefaultAssignee
	if _, exists := s.profiles[name]; exists || name == "" {
		return s.conflicts
	}
	warning := fmt.Sprintf("%s is %s, which is no profile, so unassigned tasks stay unassigned", config.KeyDefaultAssignee, name)
	return append(slices.Clone(s.conflicts), warning)
}

// settingsCache reads again only the profiles whose files have changed.
type settingsCache struct {
	entries  map[string]cacheEntry
	settings boardSettings
}

type cacheEntry struct {
	// config is the last valid one, so that a syntax error does not lift a cap. It may be nil.
	config    *config.Config
	errorText string
}

func loadSettings(root string) (boardSettings, error) { return new(settingsCache).load(root) }

func (c *settingsCache) load(root string) (boardSettings, error) {
	homes, err := config.Home{Root: root}.ListProfiles()
	if err != nil {
		return boardSettings{}, fmt.Errorf("list the profiles of %s: %w", root, err)
	}
	entries := map[string]cacheEntry{}
	profiles := map[string]profile{}
	var configs []*config.Config
	for _, home := range homes {
		entry := c.entries[home.Profile].reload(home)
		entries[home.Profile] = entry
		profiles[home.Profile] = profile{errorText: entry.errorText, hasWorker: entry.errorText == "" && entry.config.Worker.IsConfigured()}
		if entry.config != nil {
			configs = append(configs, entry.config)
		}
	}
	if maps.Equal(entries, c.entries) {
		return c.settings, nil
	}
	merged, conflicts, err := mergeSettings(configs)
	if err != nil {
		return boardSettings{}, fmt.Errorf("merge the profiles' kanban settings: %w", err)
	}
	c.entries = entries
	c.settings = boardSettings{profiles: profiles, policy: newPolicy(merged), conflicts: conflicts}
	return c.settings, nil
}

func (e cacheEntry) reload(home config.Home) cacheEntry {
	if e.config != nil && !e.config.IsStale() {
		return e
	}
	loaded, err := config.Load(home)
	if err == nil {
		return cacheEntry{config: loaded}
	}
	if e.config == nil {
		e.config = loaded // the keys that precede the error
	}
	e.errorText = fmt.Sprintf("its configuration is invalid: %v", err)
	return e
}

// mergeSettings combines the kanban blocks of configs, which are in the order of Home.ListProfiles. A cap takes the lowest
// value. Any other key comes from the first profile that sets it, and profiles whose gateways dispatch come first.
func mergeSettings(configs []*config.Config) (merged config.Kanban, conflicts []string, err error) {
	isDispatching := func(c *config.Config) bool { return c.Kanban.DispatchInGateway }
	configs = slices.Concat(
		slices.DeleteFunc(slices.Clone(configs), func(c *config.Config) bool { return !isDispatching(c) }),
		slices.DeleteFunc(slices.Clone(configs), isDispatching),
	)
	defaults := config.LoadDefaults(config.Home{})
	values := map[string]string{}
	for _, key := range defaults.Keys() {
		if !strings.HasPrefix(key.Name, "kanban.") || key.Name == "kanban.dispatch_in_gateway" {
			continue
		}
		candidates := listCandidates(configs, key.Name)
		if len(candidates) == 0 {
			continue
		}
		selected := candidates[0]
		values[key.Name] = fmt.Sprint(selected.value)
		if index := slices.IndexFunc(candidates, func(other candidate) bool { return other.value != selected.value }); index >= 0 {
			conflicts = append(conflicts, fmt.Sprintf("%s is %v on every board, as profile %s sets it; the value %v in profile %s is not used",
				key.Name, selected.value, selected.profile, candidates[index].value, candidates[index].profile))
		}
	}
	result, err := defaults.With(config.FromFlag, values)
	if err != nil {
		return config.Kanban{}, nil, err
	}
	return result.Kanban, conflicts, nil
}

// candidate is one profile's value for a key.
type candidate struct {
	profile string
	value   any
}

// listCandidates returns the values that configs set for keyName, with the one that applies first.
func listCandidates(configs []*config.Config, keyName string) (candidates []candidate) {
	for _, c := range configs {
		if key, err := c.Key(keyName); err == nil && c.IsSet(keyName) {
			candidates = append(candidates, candidate{profile: c.Profile, value: key.Value()})
		}
	}
	if slices.Contains(capKeys, keyName) {
		slices.SortStableFunc(candidates, func(a, b candidate) int { return a.value.(int) - b.value.(int) })
	}
	return candidates
}

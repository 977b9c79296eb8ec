package cli

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/manager"
)

func (a *app) newLsCommand() *cobra.Command {
	var all bool
	var request manager.ListRequest
	cmd := &cobra.Command{
		Use:     "ls",
		Aliases: []string{"list"},
		Short:   "List the profile's sandboxes",
		Long: `List the profile's sandboxes, by task. The state "removed" marks the files that "berth rm"
has kept, which --json includes only with --state removed.`,
		Example: "  berth ls\n  berth ls --all --json\n  berth ls --label run=17 --state running --limit 50",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if all && cmd.Flags().Changed("profile") {
				return newConflictError(cmd, "--profile", "--all")
			}
			if all && (request.Limit != 0 || request.Cursor != "") {
				return newConflictError(cmd, "--limit or --cursor", "--all")
			}
			isFiltered := len(request.Labels)+len(request.States) > 0 || request.Cursor != ""
			query, err := request.BuildQuery()
			if err != nil {
				return err
			}
			query.IncludeRemoved = !a.json
			home, err := a.resolveHome()
			homes := []config.Home{home}
			if err == nil && all {
				homes, err = home.ListProfiles()
			}
			if err != nil {
				return err
			}
			infos := []berth.Info{}
			var failure error
			var nextCursor string
			for _, home := range homes {
				a.options.Profile = home.Profile
				page, err := berth.ListPage(cmd.Context(), a.options, query)
				infos = append(infos, page.Sandboxes...)
				failure = cmp.Or(failure, err)
				nextCursor = page.NextCursor
			}
			if nextCursor != "" {
				defer a.printNotices("there are more; add --cursor " + nextCursor)
			}
			return a.printPartialResult(len(infos), failure, func() error { return a.printSandboxes(infos, isFiltered) })
		},
	}
	cmd.Flags().BoolVarP(&all, "all", "a", false, "list the sandboxes of every profile")
	cmd.Flags().StringArrayVar(&request.Labels, "label", nil, "list only sandboxes with the label `KEY=VALUE`; may be repeated")
	cmd.Flags().StringSliceVar(&request.States, "state", nil, "filter by this `state`, such as running or removed; may be repeated")
	cmd.Flags().IntVar(&request.Limit, "limit", 0, "list at most `N`, and print the cursor of the next page to stderr")
	cmd.Flags().StringVar(&request.Cursor, "cursor", "", "start after the page that printed this `cursor`")
	a.addJSONFlag(cmd)
	return cmd
}

func (a *app) printSandboxes(infos []berth.Info, isFiltered bool) error {
	if a.json {
		return a.printJSON(infos)
	}
	if len(infos) == 0 && isFiltered {
		a.printNotices("no sandbox matches")
		return nil
	}
	if len(infos) == 0 {
		a.printNotices("there are no sandboxes; `berth exec` or `berth create` makes one")
		return nil
	}
	hasMetadata := slices.ContainsFunc(infos, func(i berth.Info) bool { return len(i.Labels) > 0 || !i.ExpiresAt.IsZero() })
	rows := [][]string{{"TASK", "PROFILE", "BACKEND", "STATE", "AGE", "IMAGE", "MOUNT"}}
	if hasMetadata {
		rows[0] = append(rows[0], "TTL", "LABELS")
	}
	for _, i := range infos {
		if i.Copied {
			i.Mount += " (copy)"
		}
		row := []string{
			fmt.Sprintf("%.60s", i.Task), i.Profile, i.Backend, string(i.State), formatAge(i.Created), cmp.Or(i.Image, "-"), cmp.Or(i.Mount, "-"),
		}
		if hasMetadata {
			row = append(row, formatRemainingTime(i.ExpiresAt), fmt.Sprintf("%.80s", cmp.Or(formatLabels(i.Labels), "-")))
		}
		rows = append(rows, row)
	}
	return a.printTable(rows)
}

func formatRemainingTime(deadline time.Time) string {
	if deadline.IsZero() {
		return "-"
	}
	return formatAge(time.Now().Add(-max(time.Until(deadline), 0)))
}

func formatLabels(labels map[string]string) string {
	var pairs []string
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		pairs = append(pairs, key+"="+labels[key])
	}
	return strings.Join(pairs, ",")
}

package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/humanize"
	imagestore "github.com/berth/berth/internal/image"
)

func (a *app) newImageCommand() *cobra.Command {
	cmd := newParentCommand("image", "Pull, import, push and delete images",
		a.newImagePullCommand(), a.newImageImportCommand(), a.newImageLsCommand(), a.newImageInspectCommand(), a.newImageTagCommand(),
		a.newImagePushCommand(), a.newImageSaveCommand(), a.newImageRmCommand(), a.newImagePruneCommand())
	cmd.Long = `Berth has its own store of images, from which native sandboxes start with no engine.
Names and registry logins are Docker's. An image's ID selects it too.

Unpacking keeps hard links, set-id bits, file capabilities and user.* extended attributes,
and skips device nodes. A push has the original layers, with their digests and owners.`
	cmd.Example = "  berth image pull debian:13\n  berth exec --image debian:13 'cat /etc/os-release'"
	return cmd
}

// imageAction is the body of a verb of `berth image`.
type imageAction func(ctx context.Context, store *berth.ImageStore, args []string) error

// newImageVerb completes cmd, whose Use lists its arguments, with --json and with action.
func (a *app) newImageVerb(cmd *cobra.Command, action imageAction) *cobra.Command {
	cmd.Args = checkArgumentsOfUse
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		store, err := berth.OpenImageStore(a.options)
		if err != nil {
			return err
		}
		return action(cmd.Context(), store, args)
	}
	if strings.HasPrefix(cmd.Use, cmd.Name()+" NAME") {
		cmd.ValidArgsFunction = newCompletionFunc(a.listImageNames)
	}
	a.addJSONFlag(cmd)
	return cmd
}

// checkArgumentsOfUse requires the arguments that cmd.Use lists. One in brackets is optional, and one with dots may repeat.
func checkArgumentsOfUse(cmd *cobra.Command, args []string) error {
	names := strings.Fields(cmd.Use)[1:]
	isTooFew := len(args) < len(names)-strings.Count(cmd.Use, "[")
	isTooMany := len(args) > len(names) && !strings.HasSuffix(cmd.Use, "...")
	if isTooFew || isTooMany {
		return newUsageError(cmd, "%s takes %s", cmd.Name(), cmp.Or(strings.Join(names, " "), "no argument"))
	}
	return nil
}

func (a *app) listImageNames(cmd *cobra.Command) (names []string) {
	store, err := berth.OpenImageStore(a.options)
	if err != nil {
		return nil
	}
	images, _ := store.List(cmd.Context()) // the readable ones are offered
	for _, img := range images {
		names = append(names, formatImageName(img))
	}
	return names
}

// formatImageName returns the name of img, or its short ID if it has none.
func formatImageName(img berth.Image) string {
	return cmp.Or(img.Name, imagestore.FormatShortID(img.ID))
}

// printStoredImage prints the result of a verb that has stored img: its name, or with --json all of it.
func (a *app) printStoredImage(img berth.Image, err error) error {
	if err != nil {
		return err
	}
	return a.printResult(img, "%s", img.Name)
}

// replaceImage calls write, which stores an image as name, and says so if sandboxes keep an earlier image of that name.
func (a *app) replaceImage(
	ctx context.Context, store *berth.ImageStore, name string, write func() (berth.Image, error),
) (berth.Image, error) {
	previous, _ := store.Inspect(ctx, name) // there may be none
	stored, err := write()
	if err == nil && previous.InUse && previous.ID != stored.ID {
		a.printNotices("existing sandboxes keep the previous " + stored.Name + "; `berth reset` updates one, and deletes its packages")
	}
	return stored, err
}

func (a *app) newImageLsCommand() *cobra.Command {
	return a.newImageVerb(&cobra.Command{
		Use:     "ls",
		Aliases: []string{"list"},
		Short:   "List the images",
		Example: "  berth image ls --json",
	}, func(ctx context.Context, store *berth.ImageStore, _ []string) error {
		images, err := store.List(ctx)
		return a.printPartialResult(len(images), err, func() error {
			if a.json {
				return a.printJSON(images)
			}
			if len(images) == 0 {
				a.printNotices("there are no images; `berth image pull`, `berth image import` and `berth build` add one")
			}
			return a.printImageTable(images)
		})
	})
}

func (a *app) printImageTable(images []berth.Image) error {
	if len(images) == 0 {
		return nil
	}
	rows := [][]string{{"NAME", "ID", "AGE", "SIZE", "IN USE"}}
	for _, img := range images {
		rows = append(rows, []string{
			cmp.Or(img.Name, "-"), imagestore.FormatShortID(img.ID), formatImageAge(img), humanize.FormatSize(img.Size), formatYesNo(img.InUse),
		})
	}
	return a.printTable(rows)
}

// formatImageAge returns "-" for an image without a time, or with the epoch that a reproducible build sets.
func formatImageAge(img berth.Image) string {
	if img.Created.Unix() <= 1 {
		return "-"
	}
	return formatAge(img.Created)
}

func (a *app) newImageInspectCommand() *cobra.Command {
	return a.newImageVerb(&cobra.Command{
		Use:     "inspect NAME",
		Short:   "Show an image's configuration",
		Example: "  berth image inspect debian:13",
	}, func(ctx context.Context, store *berth.ImageStore, args []string) error {
		img, err := store.Inspect(ctx, args[0])
		switch {
		case err != nil:
			return err
		case a.json:
			return a.printJSON(img)
		}
		return a.printProperties(listImageProperties(img))
	})
}

func listImageProperties(img berth.Image) [][]string {
	config := img.Config
	rows := [][]string{
		{"name", img.Name}, {"id", img.ID}, {"digest", img.Digest}, {"age", formatImageAge(img)}, {"size", humanize.FormatSize(img.Size)},
		{"layers", strconv.Itoa(img.LayerCount)}, {"in use", formatYesNo(img.InUse)}, {"user", config.User}, {"workdir", config.WorkingDir},
		{"entrypoint", formatArguments(config.Entrypoint)}, {"cmd", formatArguments(config.Cmd)},
		{"ports", strings.Join(config.ExposedPorts, " ")}, {"volumes", strings.Join(config.Volumes, " ")},
	}
	for _, pair := range config.Env {
		rows = append(rows, []string{"env", pair})
	}
	for _, key := range slices.Sorted(maps.Keys(config.Labels)) {
		rows = append(rows, []string{"label", key + "=" + config.Labels[key]})
	}
	return rows
}

func formatArguments(args []string) string {
	if len(args) == 0 {
		return ""
	}
	return fmt.Sprintf("%q", args)
}

func (a *app) newImageTagCommand() *cobra.Command {
	return a.newImageVerb(&cobra.Command{
		Use:     "tag NAME NEW_NAME",
		Short:   "Add a tag to an image",
		Example: "  berth image tag debian:13 base",
	}, func(ctx context.Context, store *berth.ImageStore, args []string) error {
		return a.printStoredImage(a.replaceImage(ctx, store, args[1], func() (berth.Image, error) {
			return store.Tag(ctx, args[0], args[1])
		}))
	})
}

func (a *app) newImageRmCommand() *cobra.Command {
	return a.newImageVerb(&cobra.Command{
		Use:   "rm NAME...",
		Short: "Delete images",
		Long: `Delete a name, or every name of an ID. Sandboxes and snapshots keep working: a layer
stays on disk for as long as one of them, or another image, has it.`,
		Example: "  berth image rm debian:13",
	}, func(ctx context.Context, store *berth.ImageStore, args []string) (err error) {
		removed := []berth.Image{}
		for _, name := range args {
			images, removeErr := store.Remove(ctx, name)
			removed = append(removed, images...)
			err = errors.Join(err, removeErr)
		}
		return a.printPartialResult(len(removed), err, func() error {
			for _, img := range removed {
				if img.InUse {
					a.printNotices("a sandbox or a snapshot keeps the layers of " + formatImageName(img))
				}
			}
			return a.printIfJSON(removed, nil)
		})
	})
}

func (a *app) newImagePruneCommand() *cobra.Command {
	var options berth.ImagePruneOptions
	var olderThan duration
	cmd := &cobra.Command{
		Use:   "prune",
		Short: "Delete the build cache and unused images",
		Long: `Delete the build cache, the images without a name, and what interrupted pulls have left.
With --all, also delete every named image that no sandbox or snapshot uses. It shows them and asks first.`,
		Example: "  berth image prune --all --older-than 30d\n  berth image prune --dry-run --json",
	}
	cmd.Flags().BoolVarP(&options.All, "all", "a", false, "also delete unused images that have a name")
	cmd.Flags().Var(&olderThan, "older-than", "keep images and build steps newer than this duration, such as 12h or 7d")
	cmd.Flags().BoolVarP(&options.DryRun, "dry-run", "n", false, "only show what would be deleted")
	confirm := a.addYesFlag(cmd)
	return a.newImageVerb(cmd, func(ctx context.Context, store *berth.ImageStore, _ []string) error {
		options.OlderThan = time.Duration(olderThan)
		options.Confirm = func(plan berth.ImagePruneResult) error {
			if !a.json {
				if err := a.printImageTable(plan.Images); err != nil {
					return err
				}
			}
			return confirm.requestConsent(ctx, "delete "+formatPrunedImages(plan))
		}
		result, err := store.Prune(ctx, options)
		if err != nil {
			return err
		}
		return a.printPrunedImages(result, options.DryRun)
	})
}

func (a *app) printPrunedImages(result berth.ImagePruneResult, isDryRun bool) error {
	switch {
	case a.json:
		return a.printJSON(result)
	case len(result.Images)+result.BuildSteps == 0 && result.Size == 0:
		a.printNotices("there is nothing to delete")
	case isDryRun:
		if err := a.printImageTable(result.Images); err != nil {
			return err
		}
		a.printNotices("would delete " + formatPrunedImages(result))
	default:
		a.printNotices("deleted " + formatPrunedImages(result))
	}
	if result.KeptUnused > 0 {
		a.printNotices("--all would also delete " + humanize.FormatCount(result.KeptUnused, "unused image") + " with a name")
	}
	return nil
}

func formatPrunedImages(result berth.ImagePruneResult) string {
	return fmt.Sprintf("%s and %s, with %s",
		humanize.FormatCount(len(result.Images), "image"), humanize.FormatCount(result.BuildSteps, "cached build step"),
		humanize.FormatSize(result.Size))
}

package profile

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/fstree"
	"github.com/berth/berth/internal/gateway"
	"github.com/berth/berth/internal/kanban"
	"github.com/berth/berth/internal/sandbox"
	"github.com/berth/berth/internal/sandbox/maintenance"
	"github.com/berth/berth/internal/service"
	"github.com/berth/berth/internal/service/logs"
)

// In Rename and Delete the profile's directory goes last. Until then each step
// may be taken again, so one that failed is finished by asking again.

// Rename gives a profile a new name, with its sandboxes, logs, gateway and tasks.
// Processes in its sandboxes end. It returns what the user should know.
func Rename(ctx context.Context, home config.Home, name string) (notices []string, err error) {
	unlock, err := beginChange(ctx, home, "renamed")
	if err != nil {
		return nil, err
	}
	defer unlock()
	to, err := getUnusedHome(home.Root, name)
	if err != nil {
		return nil, err
	}
	before, err := service.GetStatus(ctx, home)
	if err != nil {
		return nil, err
	}
	moveTasks := func() error {
		return forEachBoard(home.Root, func(b *kanban.Board) error { return b.RenameProfile(ctx, home.Profile, to.Profile) })
	}
	// The tasks go first: under a name that is no profile yet, no gateway starts one.
	err = runSteps(
		moveTasks,
		func() error { return service.Uninstall(ctx, home) },
		func() error {
			sandboxes, err := sandbox.LoadProfile(sandbox.Options{Home: home.Root, Profile: home.Profile})
			if err != nil {
				return err
			}
			return maintenance.MoveAll(ctx, sandboxes, to.Profile)
		},
		func() error { return moveLog(logs.GatewayDir(home), logs.GatewayDir(to)) },
		func() error { return addSalt(home.Dir()) },
		func() error { return os.Rename(home.Dir(), to.Dir()) },
	)
	if err != nil {
		return nil, fmt.Errorf("%w; nothing is lost, and `berth profile rename %s %s` resumes the rename", err, home.Profile, to.Profile)
	}

	ctx = context.WithoutCancel(ctx)
	notices = updateReferences(home, to)
	for _, err := range []error{moveTasks(), restoreGateway(ctx, to, before)} {
		if err != nil {
			notices = append(notices, "warning: "+err.Error())
		}
	}
	if before.Alive && before.Manager == service.None {
		notices = append(notices, "the gateway was run by hand, and has ended; run `berth -p "+to.Profile+" gateway run`")
	}
	return notices, nil
}

func moveLog(from, to logs.Dir) error {
	if _, err := os.Lstat(string(from)); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	// One that is there was left by a profile that is gone.
	return runSteps(func() error { return os.RemoveAll(string(to)) }, func() error { return os.Rename(string(from), string(to)) })
}

func restoreGateway(ctx context.Context, home config.Home, before service.Status) error {
	switch {
	case before.Manager != service.None && (before.Alive || before.Desired == gateway.Running):
		return service.Start(ctx, home)
	case before.Service != "":
		_, err := service.Install(ctx, home)
		return err
	}
	return service.Register(ctx, home)
}

// Delete removes a profile with its settings, secrets, sandboxes, logs and
// gateway. Its tasks stay on the boards. It returns what the user should know.
func Delete(ctx context.Context, home config.Home) (notices []string, err error) {
	unlock, err := beginChange(ctx, home, "deleted")
	if err != nil {
		return nil, err
	}
	defer unlock()
	trashDir := filepath.Join(filepath.Dir(home.Dir()), ".deleted")
	err = runSteps(
		func() error {
			return forEachBoard(home.Root, func(b *kanban.Board) error {
				ids, err := b.UnassignProfile(ctx, home.Profile)
				if len(ids) > 0 {
					notices = append(notices, fmt.Sprintf("on board %s these wait for a new assignee: %.500s", b.Slug, strings.Join(ids, " ")))
				}
				return err
			})
		},
		func() error { return service.Uninstall(ctx, home) },
		func() error {
			sandboxes, err := sandbox.LoadProfile(sandbox.Options{Home: home.Root, Profile: home.Profile})
			if err != nil {
				return err
			}
			return maintenance.PurgeAll(ctx, sandboxes)
		},
		func() error { return os.RemoveAll(string(logs.GatewayDir(home))) },
		func() error { return fstree.Remove(trashDir) },
		func() error { return os.Rename(home.Dir(), trashDir) },
	)
	if err != nil {
		return notices, fmt.Errorf("%w; the profile is still there, and `berth profile delete %s` resumes the deletion", err, home.Profile)
	}
	return append(notices, updateReferences(home, config.Home{Root: home.Root})...), fstree.Remove(trashDir)
}

// beginChange takes the lock, and refuses before anything has changed if the rest could not be done.
func beginChange(ctx context.Context, home config.Home, done string) (unlock func(), err error) {
	if home.Profile == config.DefaultProfile {
		return nil, fmt.Errorf("the default profile is BERTH_HOME itself, and cannot be %s", done)
	}
	if unlock, err = lockProfiles(ctx, home.Root); err != nil {
		return nil, err
	}
	err = runSteps(
		func() error { _, err := Find(home.Root, home.Profile); return err },
		func() error {
			if _, err := config.Load(home); err != nil {
				return fmt.Errorf("%w; fix that first, since the settings say where the sandboxes are", err)
			}
			return nil
		},
		func() error {
			return forEachBoard(home.Root, func(b *kanban.Board) error { return b.CheckIdle(ctx, home.Profile) })
		},
	)
	if err != nil {
		unlock()
		return nil, err
	}
	return unlock, nil
}

// runSteps stops at the first that fails.
func runSteps(all ...func() error) error {
	for _, step := range all {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

// forEachBoard makes no board that is not there.
func forEachBoard(root string, fn func(*kanban.Board) error) error {
	slugs, err := kanban.ListBoards(root)
	if err != nil {
		return err
	}
	for _, slug := range slugs {
		if _, err := os.Stat(kanban.Location{Root: root, Slug: slug}.Path()); errors.Is(err, fs.ErrNotExist) {
			continue
		}
		b, err := kanban.Open(root, slug)
		if err == nil {
			err = cmp.Or(fn(b), b.Close())
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// updateReferences makes the active profile, and every profile's settings, name another
// profile in place of one that is gone. It may have no name.
func updateReferences(from, to config.Home) (notices []string) {
	reportError := func(description string, err error) {
		if err != nil {
			description = fmt.Sprintf("warning: %s is still named, since %v", from.Profile, err)
		}
		notices = append(notices, description)
	}
	if readActiveProfile(from.Root) == from.Profile {
		next := config.Home{Root: to.Root, Profile: cmp.Or(to.Profile, config.DefaultProfile)}
		reportError("the active profile is now "+next.Profile, Use(next))
	}
	homes, _ := to.ListProfiles()
	for _, home := range homes {
		c, err := config.Load(home)
		if err != nil {
			continue
		}
		for _, name := range []string{config.KeyDefaultAssignee, config.KeyOrchestrator} {
			if key, _ := c.Key(name); key.Value() == from.Profile {
				reportError(fmt.Sprintf("%s of profile %s is now %s", name, home.Profile, cmp.Or(to.Profile, "unset")),
					config.Set(home, name, to.Profile))
			}
		}
	}
	return notices
}

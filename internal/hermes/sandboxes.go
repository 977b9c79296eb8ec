package hermes

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/sandbox"
	"github.com/berth/berth/internal/wire/archive"
)

// importSandboxes imports the /workspace and /root that Hermes keeps for each Docker task.
func (in *importer) importSandboxes(ctx context.Context, dir string, home config.Home) {
	docker := filepath.Join(dir, "docker")
	// Later versions of Hermes keep a named profile's usual sandbox under the task id profile:NAME.
	defaultOwner := fmt.Sprintf("profile_%s-%.6x", strings.TrimRight(home.Profile, "_"), sha256.Sum256([]byte("profile:"+home.Profile)))
	for _, entry := range in.listDir(docker) {
		from := filepath.Join(docker, entry.Name())
		task := entry.Name()
		switch {
		case !entry.IsDir():
			continue
		case task == defaultOwner:
			task = "default"
		case task == "default" && isDir(filepath.Join(docker, defaultOwner)):
			task = "hermes-default"
		}
		o := berth.Options{Home: home.Root, Profile: home.Profile, Task: task, Settings: map[string]string{config.KeyMountCwd: "false"}}
		client, err := sandbox.LoadClient(sandbox.Options(o), sandbox.ExistingOnly)
		if err == nil {
			err = client.Operations().SeedWorkspace(ctx, func(workspaceDir, homeDir string) error {
				if err := in.copyTree(ctx, filepath.Join(from, "workspace"), workspaceDir); err != nil {
					return err
				}
				return in.copyTree(ctx, filepath.Join(from, "home"), homeDir)
			})
		}
		if errors.Is(err, fs.ErrExist) {
			in.addItem(&in.Left, from, "task %s of profile %s has files in Berth already", task, home.Profile)
		} else if in.checkError(from, err) {
			in.addItem(&in.Copied, from, "as /workspace and /root of `berth -p %s --task %s`", home.Profile, task)
		}
	}
	in.reportUnknown(dir, []string{"docker"}, "Berth cannot use the overlays and images in")
}

// copyTree fills a directory from another, which need not exist. It follows no
// link. What a container wrote as root and keeps to itself is reported.
func (in *importer) copyTree(ctx context.Context, from, to string) error {
	if info, err := os.Lstat(from); errors.Is(err, fs.ErrNotExist) || err == nil && !info.IsDir() {
		return nil
	}
	source, err := os.OpenRoot(from)
	if err != nil {
		return err
	}
	defer func() { _ = source.Close() }()
	target, err := os.OpenRoot(to)
	if err != nil {
		return err
	}
	defer func() { _ = target.Close() }()

	var unreadable []string
	skip := func(name string) bool {
		info, err := source.Lstat(name)
		denied := errors.Is(err, fs.ErrPermission) || err == nil && info.Mode()&fs.ModeSymlink == 0 && unix.Access(filepath.Join(from, name), unix.R_OK) != nil
		if denied {
			unreadable = append(unreadable, name)
		}
		return denied
	}
	r, w := io.Pipe()
	defer context.AfterFunc(ctx, func() { _ = w.CloseWithError(ctx.Err()) })()
	packed := make(chan error, 1)
	go func() {
		err := archive.Pack(source, ".", w, archive.PackOptions{Skip: skip})
		_ = w.CloseWithError(err)
		packed <- err
	}()
	err = archive.Unpack(target, r, archive.Options{Top: ".", Owners: os.Getuid() == 0})
	_ = r.Close()
	if err = cmp.Or(err, <-packed); err == nil && len(unreadable) > 0 {
		in.addItem(&in.Failed, from, "the copy lacks %d files or directories that you may not read, such as %s; copy those as root",
			len(unreadable), unreadable[0])
	}
	return err
}

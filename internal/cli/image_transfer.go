package cli

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/berth/berth"
	imagestore "github.com/berth/berth/internal/image"
	"github.com/berth/berth/internal/manager"
	"github.com/berth/berth/internal/pendingfile"
)

func (a *app) newImagePullCommand() *cobra.Command {
	return a.newImageVerb(addPlatformFlag(&cobra.Command{
		Use:   "pull REF",
		Short: "Download an image from a registry",
		Long: `Download an image for this machine's platform, or update the stored one. Logins are those
of Docker's config.json and credential helpers. Existing sandboxes keep the image that they have.`,
		Example: "  berth image pull debian:13",
	}), func(ctx context.Context, store *berth.ImageStore, args []string) error {
		return a.printStoredImage(a.replaceImage(ctx, store, args[0], func() (berth.Image, error) { return store.Pull(ctx, args[0]) }))
	})
}

func (a *app) newImageImportCommand() *cobra.Command {
	return a.newImageVerb(&cobra.Command{
		Use:   "import SOURCE NAME",
		Short: "Import an image from an archive or from Docker",
		Long: `SOURCE is a tar of a root file system, an OCI archive or the output of ` + "`docker save`" + `, and may be
compressed. A SOURCE of - reads it from the standard input, and docker:REF copies an image from the engine.

The compression may be gzip, zstd or bzip2, or xz if that program is installed. If an archive has several
images, NAME selects one. An image from a root file system has only PATH set. A sparse file keeps its holes
if the archive records them, as "tar --sparse" does.`,
		Example: "  berth image import rootfs.tar.gz base\n  berth image import docker:python:3.13 python:3.13",
	}, func(ctx context.Context, store *berth.ImageStore, args []string) error {
		return a.printStoredImage(a.replaceImage(ctx, store, args[1], func() (berth.Image, error) {
			return a.importImage(ctx, store, args[0], args[1])
		}))
	})
}

func (a *app) importImage(ctx context.Context, store *berth.ImageStore, source, name string) (berth.Image, error) {
	if source != "-" {
		return manager.ImportImage(ctx, store, source, name)
	}
	if isTerminal(a.stdin) {
		return berth.Image{}, errors.New("the standard input is a terminal; pipe an archive into it, or name a file")
	}
	return store.Import(ctx, a.stdin, name)
}

func (a *app) newImagePushCommand() *cobra.Command {
	return a.newImageVerb(&cobra.Command{
		Use:   "push NAME [REF]",
		Short: "Upload an image to a registry",
		Long: `Upload an image as REF, or under its own name, without the layers that the registry has.
It prints the reference with its digest.`,
		Example: "  berth image push app registry.example.com/team/app:1",
	}, func(ctx context.Context, store *berth.ImageStore, args []string) error {
		if len(args) == 1 && imagestore.IsIDPrefix(args[0]) {
			return fmt.Errorf("%s is an image ID, which names no registry; add the REF to push it as", args[0])
		}
		pushed, err := store.Push(ctx, args[0], args[len(args)-1])
		if !a.json {
			pushed.Name += "@" + pushed.Digest
		}
		return a.printStoredImage(pushed, err)
	})
}

func (a *app) newImageSaveCommand() *cobra.Command {
	var outputPath string
	cmd := &cobra.Command{
		Use:     "save NAME",
		Short:   "Write an image as an archive for `docker load`",
		Long:    "Write an image as an OCI archive that `docker load` also takes, to a file or to the standard output.",
		Example: "  berth image save app -o app.tar\n  berth image save app | docker load",
	}
	cmd.Flags().StringVarP(&outputPath, "output", "o", "-", "the file to write, or - for the standard output")
	return a.newImageVerb(cmd, func(ctx context.Context, store *berth.ImageStore, args []string) error {
		if outputPath != "-" {
			return a.printIfJSON(saveImageToFile(ctx, store, args[0], outputPath))
		}
		if a.json {
			return newUsageError(cmd, "--json needs --output, since the archive would be on the standard output")
		}
		if isTerminal(a.stdout) {
			return newUsageError(cmd, "the standard output is a terminal; redirect it, or pass --output")
		}
		_, err := store.Save(ctx, args[0], a.stdout)
		return err
	})
}

// saveImageToFile replaces the file at path once the archive is complete. It writes directly to a device, a pipe or a link.
func saveImageToFile(ctx context.Context, store *berth.ImageStore, name, path string) (berth.Image, error) {
	if _, err := store.Inspect(ctx, name); err != nil {
		return berth.Image{}, err
	}
	if info, err := os.Lstat(path); err == nil && !info.Mode().IsRegular() {
		file, err := os.Create(path) //nolint:gosec // the user names the file
		if err != nil {
			return berth.Image{}, fmt.Errorf("cannot save %s: %w", name, err)
		}
		saved, err := store.Save(ctx, name, file)
		return saved, errors.Join(err, file.Close())
	}
	file, err := pendingfile.Create(path)
	if err != nil {
		return berth.Image{}, fmt.Errorf("cannot save %s as %s: %w", name, path, err)
	}
	defer file.Discard()
	saved, err := store.Save(ctx, name, file.File)
	if err != nil {
		return berth.Image{}, err
	}
	if err := file.Sync(); err != nil {
		return berth.Image{}, err
	}
	return saved, file.Commit()
}

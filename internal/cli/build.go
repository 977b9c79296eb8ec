package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/image"
	"github.com/berth/berth/internal/image/build"
)

// exitBuildFailed is the exit code for a fault of the Dockerfile or of a step.
const exitBuildFailed = 1

func (a *app) newBuildCommand() *cobra.Command {
	var options berth.BuildOptions
	var names, buildArgs []string
	cmd := &cobra.Command{
		Use:   "build CONTEXT",
		Short: "Build an image from a Dockerfile",
		Long: `Build an image into Berth's store, with no engine and no root. CONTEXT is a directory,
or - for a tar archive on the standard input. Each RUN has a sandbox of its own, under
the profile's limits and network policy. Each profile has its own cache, whose keys
have the files' content, names and modes, but not their times.
An error in the Dockerfile or in a step names its line, and exits with 1.`,
		Example: "  berth build -t app .\n  berth build -t app:test -f ci/Dockerfile --target test --build-arg VERSION=2 .",
	}
	a.newImageVerb(cmd, func(ctx context.Context, store *berth.ImageStore, args []string) error {
		if len(names) == 0 {
			return newUsageError(cmd, "build needs -t NAME")
		}
		for _, name := range names {
			if _, err := image.ParseReference(name); err != nil {
				return err
			}
		}
		options.Name = names[0]
		if err := a.completeBuildOptions(cmd, &options, args[0], buildArgs); err != nil {
			return err
		}
		built, err := a.replaceImage(ctx, store, options.Name, func() (berth.Image, error) { return store.Build(ctx, options) })
		if failure, isBuildError := errors.AsType[*berth.BuildError](err); isBuildError {
			return a.reportBuildError(failure)
		}
		for _, name := range names[1:] {
			if err == nil {
				_, err = a.replaceImage(ctx, store, name, func() (berth.Image, error) { return store.Tag(ctx, options.Name, name) })
			}
		}
		return a.printStoredImage(built, err)
	})
	flags := cmd.Flags()
	flags.StringArrayVarP(&names, "tag", "t", nil, "the image's `name`; may be repeated")
	flags.StringVarP(&options.File, "file", "f", "", "the Dockerfile's `path`, or - for the standard input (default CONTEXT/Dockerfile)")
	flags.StringArrayVar(&buildArgs, "build-arg", nil, "set an ARG, as `NAME=VALUE`, or as NAME for the environment's value; may be repeated")
	flags.StringVar(&options.Target, "target", "", "build this `stage`, and not the last")
	flags.BoolVar(&options.NoCache, "no-cache", false, "do not use the build cache")
	flags.BoolVar(&options.Pull, "pull", false, "update the base images from their registries, except those that were built or imported")
	return addPlatformFlag(cmd)
}

// addPlatformFlag lets cmd take Docker's --platform, which must name this machine's.
func addPlatformFlag(cmd *cobra.Command) *cobra.Command {
	platform := cmd.Flags().String("platform", "", "the image's `platform`, such as linux/amd64, which must be this machine's")
	cmd.PreRunE = func(*cobra.Command, []string) error { return image.CheckPlatform(*platform) }
	return cmd
}

// completeBuildOptions sets the fields of options that no flag sets directly.
func (a *app) completeBuildOptions(cmd *cobra.Command, options *berth.BuildOptions, contextArg string, buildArgs []string) (err error) {
	options.Args = map[string]string{}
	for _, arg := range buildArgs {
		name, value, hasValue := strings.Cut(arg, "=")
		if name == "" {
			return newUsageError(cmd, "--build-arg has an empty name; it takes NAME=VALUE or NAME")
		}
		if !hasValue {
			value, hasValue = os.LookupEnv(name)
		}
		if hasValue {
			options.Args[name] = value
		}
	}
	if contextArg != "-" {
		options.ContextDir = contextArg
	} else {
		options.ContextArchive = a.stdin
	}
	if options.File != "-" {
		return nil
	}
	if options.ContextArchive != nil {
		return newConflictError(cmd, "--file -", "a context on the standard input")
	}
	options.File = ""
	if options.Dockerfile, err = io.ReadAll(io.LimitReader(a.stdin, build.MaxDockerfileSize+1)); err != nil {
		return fmt.Errorf("read the Dockerfile: %w", err)
	}
	return nil
}

func (a *app) reportBuildError(failure *berth.BuildError) error {
	a.printNotices(failure.Error())
	if a.json {
		_ = a.printJSON(map[string]any{
			"error": toSingleLine(failure.Error()), "line": failure.Line, "exit_code": failure.ExitCode, "output": failure.Output,
		})
	}
	return exitCode(exitBuildFailed)
}

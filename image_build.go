package berth

import (
	"context"
	"errors"
	"io"

	"github.com/berth/berth/internal/image/build"
	"github.com/berth/berth/internal/sandbox"
)

// BuildOptions describe a build. Name is required, and so is one of ContextDir and ContextArchive.
type BuildOptions struct {
	// Name is the image's. An older image with that name loses it.
	Name string
	// ContextDir is the directory that COPY and ADD read.
	ContextDir string
	// ContextArchive is the context as an uncompressed tar archive.
	ContextArchive io.Reader
	// File is the path of the Dockerfile: on the host with ContextDir, and in the archive with ContextArchive.
	// It defaults to the context's Dockerfile, else its Containerfile.
	File string
	// Dockerfile, unless it is nil, is used instead of the content of File.
	Dockerfile []byte
	// Target is the name of the stage to build. It defaults to the last.
	Target string
	// Args are the values of ARG instructions.
	Args map[string]string
	// NoCache runs every step again.
	NoCache bool
	// Pull updates each image that the Dockerfile names from its registry, unless the stored one was built or imported.
	Pull bool
}

// BuildError is a fault in a Dockerfile, or a step that failed.
type BuildError struct {
	// File is the Dockerfile's name. Line is 0 for a fault of the whole file.
	File string
	Line int
	// ExitCode and Output, which is the last 16 KiB, are set for a command that failed.
	ExitCode int
	Output   string
	// Err is the cause.
	Err error
}

func (e *BuildError) Error() string { return (*build.Error)(e).Error() }

// Unwrap returns Err.
func (e *BuildError) Unwrap() error { return e.Err }

// Build stores the image that a Dockerfile describes, and shows its steps and their output on Options.Progress.
// Each RUN has a native sandbox of its own, with the limits and the network policy of the profile and the Options,
// and none of their variables or volumes. A fault of the Dockerfile or of a step is a *BuildError.
func (s *ImageStore) Build(ctx context.Context, o BuildOptions) (Image, error) {
	settings, _, err := s.profile.ApplyOptions()
	if err != nil {
		return Image{}, err
	}
	if err := settings.CheckNetworkIntent(); err != nil {
		return Image{}, err
	}
	spec, err := sandbox.BuildSpec(settings, "")
	if err != nil {
		return Image{}, err
	}
	built, err := build.Build(ctx, build.Environment{Host: s.profile.NewHost(settings), Spec: spec}, build.Request(o))
	if failure, isBuildError := errors.AsType[*build.Error](err); isBuildError {
		return Image{}, (*BuildError)(failure)
	}
	return s.describeStored(built, err)
}

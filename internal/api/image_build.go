package api

import (
	"encoding/json"
	"errors"
	"io"
	"net/http"

	"github.com/berth/berth"
)

// maxBuildContextSize is the largest context that a request may upload.
const maxBuildContextSize = 8 << 30

func listBuildRoutes() []route {
	return []route{
		newRoute("POST /images/build", "buildImage", "Build an image from a tar archive of the context; hanging up ends the build", buildImage).
			withRequestType(tarMediaType).withEvents(map[string]any{"output": output{}, "image": berth.Image{}}),
	}
}

type buildQuery struct {
	Name    string `query:"name" required:"true" doc:"The image's name."`
	File    string `query:"file" doc:"The Dockerfile's path in the archive. It defaults to Dockerfile."`
	Target  string `query:"target" doc:"The stage to build. It defaults to the last."`
	Args    string `query:"args" doc:"The values of ARG instructions, as a JSON object of strings."`
	NoCache bool   `query:"no_cache" doc:"Run every step again."`
	Pull    bool   `query:"pull" doc:"Update the base images from their registries, except those that were built or imported."`
	Dir     string `query:"context_dir" doc:"Private server only. The context, in place of the body. The file is then a host path."`
	Stream  bool   `query:"stream" doc:"Answer with server-sent events, which hold the steps' output."`
}

func buildImage(c *call, in buildQuery) (berth.Image, error) {
	options := berth.BuildOptions{Name: in.Name, File: in.File, Target: in.Target, NoCache: in.NoCache, Pull: in.Pull, ContextDir: in.Dir}
	if in.Args != "" && json.Unmarshal([]byte(in.Args), &options.Args) != nil {
		return berth.Image{}, newInvalidError("the parameter args must be a JSON object of strings")
	}
	if c.r.ContentLength > maxBuildContextSize {
		return berth.Image{}, convertBuildError(&http.MaxBytesError{})
	}
	if in.Dir == "" {
		options.ContextArchive = http.MaxBytesReader(c.w, c.r.Body, maxBuildContextSize)
	} else if c.r.ContentLength > 0 {
		return berth.Image{}, newInvalidError("context_dir cannot be combined with a body")
	}
	runBuild := func(progress io.Writer) (berth.Image, error) {
		built, err := c.manager.BuildImage(c.ctx, options, progress)
		return built, convertBuildError(err)
	}
	if !in.Stream {
		return runBuild(nil)
	}
	// Otherwise a keep-alive event during a long upload would close the request's body. HTTP/2 needs no such call.
	_ = http.NewResponseController(c.w).EnableFullDuplex()
	events := c.newStream()
	progress := events.newOutputWriter("output", utf8Encoding)
	built, err := runBuild(progress)
	if flushErr := progress.Flush(); err == nil && flushErr == nil {
		err = events.send("image", -1, built)
	}
	return berth.Image{}, events.end(err)
}

// convertBuildError gives the errors that are particular to a build their status and code.
func convertBuildError(err error) error {
	if _, isTooLarge := errors.AsType[*http.MaxBytesError](err); isTooLarge {
		return newFailure(http.StatusRequestEntityTooLarge, "too_large", "a build context is at most %d bytes", int64(maxBuildContextSize))
	}
	failure, isBuildError := errors.AsType[*berth.BuildError](err)
	if !isBuildError {
		return err
	}
	message := failure.Error()
	if failure.Output != "" {
		message += "\n" + failure.Output
	}
	return newFailure(http.StatusUnprocessableEntity, "build_failed", "%s", message)
}

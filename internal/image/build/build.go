// Package build makes an image from a Dockerfile.
//
// The berth-images program turns the Dockerfile into a plan (package dockerfile), and writes the layers of COPY and ADD
// (package copier). This package executes the plan: it caches each step's chain of layers under a hash of the previous
// chain and the step's inputs, and runs each RUN in a native sandbox. Everything temporary belongs to one session of the
// layer store, so it is deleted even after a kill.
package build

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"runtime"
	"strings"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/image"
	"github.com/berth/berth/internal/image/build/plan"
	"github.com/berth/berth/internal/snapshot/layer"
	"github.com/berth/berth/internal/wire"
)

// Request is berth.BuildOptions, which documents the fields and converts to this type.
type Request struct {
	Name           string
	ContextDir     string
	ContextArchive io.Reader
	File           string
	Dockerfile     []byte
	Target         string
	Args           map[string]string
	NoCache        bool
	Pull           bool
}

// Error is berth.BuildError, which documents the fields.
type Error struct {
	File     string
	Line     int
	ExitCode int
	Output   string
	Err      error
}

func (e *Error) Error() string {
	return (&plan.Error{FileName: e.File, Line: e.Line, Message: e.Err.Error()}).Error()
}

func (e *Error) Unwrap() error { return e.Err }

// Environment is what a build gets from its profile.
type Environment struct {
	Host backend.Host
	// Spec gives the steps its network policy and its limits. Nothing else of it applies.
	Spec backend.Spec
}

// builder is one build.
type builder struct {
	Environment
	request Request
	layers  *layer.Store
	images  *image.Store
	session *layer.Session
	cache   cache
	context buildContext
	// imageChains holds the pinned layers of the images that the plan names.
	imageChains map[string]layer.Chain
	// stageChains holds the results of the plan's stages so far.
	stageChains []layer.Chain
	// inherited caches getInherited.
	inherited *wire.Inherited
}

// executableStep is a step whose sources are open.
type executableStep interface {
	// listInputs returns all that determines the result, except the base. After execute, it describes what was actually read.
	listInputs() []any
	// execute returns the pinned chain that the step makes of base.
	execute(ctx context.Context, base layer.Chain) (layer.Chain, error)
}

// Build stores the image that request describes. A fault of the Dockerfile or of a step is an *Error.
func Build(ctx context.Context, environment Environment, request Request) (result image.Image, err error) {
	if runtime.GOOS != "linux" {
		return result, wire.Errorf(wire.Unsupported, "building an image needs Linux; on %s, use `docker build`", runtime.GOOS)
	}
	if err := image.ValidateTag(request.Name); err != nil {
		return result, err
	}
	if err := wire.CheckVariables("the map of build arguments", request.Args); err != nil {
		return result, err
	}
	if (request.ContextDir == "") == (request.ContextArchive == nil) {
		return result, wire.Errorf(wire.Invalid, "a build needs either a context directory or a context archive")
	}
	b := &builder{
		Environment: environment, request: request, imageChains: map[string]layer.Chain{},
		layers: environment.Host.OpenLayerStore(), images: environment.Host.OpenImageStore(),
	}
	if b.session, err = b.layers.NewSession(); err != nil {
		return result, err
	}
	defer b.session.Close()
	b.cache = cache{layers: b.layers, session: b.session, profile: b.Host.Config.Profile, stepsDir: b.images.GetBuildCacheDir()}
	if b.context, err = openContext(request, b.session); err != nil {
		return result, err
	}
	defer b.context.tree.Close()
	buildPlan, err := b.createPlan(ctx)
	if err != nil {
		return result, err
	}
	for _, stage := range buildPlan.Stages {
		if result.Layers, err = b.executeStage(ctx, stage); err != nil {
			return image.Image{}, err
		}
		b.stageChains = append(b.stageChains, result.Layers)
	}
	if err := json.Unmarshal(buildPlan.Config, &result.Config); err != nil {
		return image.Image{}, fmt.Errorf("decode the image's configuration: %w", err)
	}
	return b.images.Put(ctx, request.Name, result)
}

// loadImage pins an image, which it pulls if necessary, and returns its configuration.
func (b *builder) loadImage(ctx context.Context, name string) (json.RawMessage, error) {
	base, err := b.ensureImage(ctx, name)
	if err != nil {
		return nil, err
	}
	if err := b.session.Pin(ctx, base.Layers...); err != nil {
		return nil, fmt.Errorf("use the image %s: %w", name, err)
	}
	b.imageChains[name] = base.Layers
	return json.Marshal(base.Config)
}

// ensureImage returns the stored image name. Request.Pull does not replace one that was built or imported, which no registry may have.
func (b *builder) ensureImage(ctx context.Context, name string) (image.Image, error) {
	if _, isLoaded := b.imageChains[name]; b.request.Pull && !isLoaded && !image.IsIDPrefix(name) {
		if stored, err := b.images.Get(name); err != nil || stored.Digest != "" {
			return b.images.Pull(ctx, name, b.Host.Progress)
		}
		b.printLine("%s is not pulled, since the stored image was built or imported", name)
	}
	return b.images.Ensure(ctx, name, b.Host.Progress)
}

func (b *builder) executeStage(ctx context.Context, stage plan.Stage) (chain layer.Chain, err error) {
	chain = b.imageChains[stage.Image]
	if stage.Parent != plan.NoStage {
		chain = b.stageChains[stage.Parent]
	}
	for index, step := range stage.Steps {
		title := fmt.Sprintf("[%s %d/%d] %s", stage.Name, index+1, len(stage.Steps), summarizeInstruction(step.Text))
		if chain, err = b.executeStep(ctx, step, chain, title); err == nil {
			continue
		}
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		stepErr := &Error{File: b.context.dockerfileName, Line: step.Line, Err: fmt.Errorf("%s: %w", summarizeInstruction(step.Text), err)}
		if exit, hasExited := errors.AsType[*exitError](err); hasExited {
			stepErr.ExitCode = exit.code
			stepErr.Output = exit.output
		}
		return nil, stepErr
	}
	return chain, nil
}

func (b *builder) executeStep(ctx context.Context, step plan.Step, base layer.Chain, title string) (chain layer.Chain, err error) {
	var executable executableStep
	if step.Run != nil {
		executable, err = b.prepareRun(ctx, step.Run)
	} else {
		executable, err = b.prepareCopy(ctx, step.Copy)
	}
	if err != nil {
		return nil, err
	}
	computeKey := func() string { return b.cache.computeKey(base, executable.listInputs()) }
	if !b.request.NoCache {
		if chain, isCached := b.cache.loadStep(ctx, computeKey()); isCached {
			b.printLine("%s (cached)", title)
			return chain, nil
		}
	}
	b.printLine("%s", title)
	if chain, err = executable.execute(ctx, base); err != nil {
		return nil, err
	}
	if chain, err = b.session.Flatten(ctx, chain); err != nil {
		return nil, err
	}
	return chain, b.cache.storeStep(ctx, computeKey(), chain)
}

// summarizeInstruction returns text as one short line.
func summarizeInstruction(text string) string {
	const maxLength = 100
	characters := []rune(strings.Join(strings.Fields(text), " "))
	if len(characters) > maxLength {
		return string(characters[:maxLength-1]) + "…"
	}
	return string(characters)
}

func (b *builder) printLine(format string, args ...any) {
	_, _ = fmt.Fprintf(b.Host.Progress, format+"\n", args...)
}

// runOperation runs an operation of berth-images, as root of a user namespace.
func (b *builder) runOperation(ctx context.Context, call layer.Call) error {
	return b.layers.WithProgram(b.Host.ImagesProgram).Run(ctx, call)
}

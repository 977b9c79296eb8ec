package template

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"
	"uuid"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/image"
	"github.com/berth/berth/internal/manager"
	"github.com/berth/berth/internal/pipeline"
	"github.com/berth/berth/internal/wire"
)

const (
	// sdkBaseImage is the image from which the SDKs start a template by default. The template `base` stands in for it.
	sdkBaseImage = "e2bdev/base"
	// jupyterStartCommand is the start command that E2B's guides give a template for the code interpreter.
	jupyterStartCommand = "/root/.jupyter/start-up.sh"
	// buildRetention is how long the status of a build that is not running stays available.
	buildRetention = 24 * time.Hour
	// The SDKs' names for the parts of a build before and after its steps.
	baseStep     = "base"
	finalizeStep = "finalize"
)

// Definition is what a build makes a template of.
type Definition struct {
	FromImage    string `json:"fromImage"`
	FromTemplate string `json:"fromTemplate"`
	Steps        []Step `json:"steps"`
	StartCommand string `json:"startCmd"`
	ReadyCommand string `json:"readyCmd"`
	// Force disables the cache.
	Force bool `json:"force"`
}

// RegisterBuild returns a build that waits for StartBuild. It gives the template the tag in reference and tags, or else DefaultTag.
func (c *Catalog) RegisterBuild(reference string, tags []string, cpuCount, memoryMB int) (*Build, error) {
	name, tag, err := ParseReference(reference)
	if err != nil {
		return nil, err
	}
	if tag != "" || len(tags) == 0 {
		tags = append([]string{tag}, tags...)
	}
	if tags, err = normalizeTags(name, tags); err != nil {
		return nil, err
	}
	for _, tag := range tags {
		if err := c.checkIsReplaceable(name, tag); err != nil {
			return nil, err
		}
	}
	build := &Build{Name: name, Tags: tags, state: StateWaiting, lastChangeTime: time.Now()}
	build.Settings = Settings{BuildID: uuid.New().String(), CPUCount: cpuCount, MemoryMB: memoryMB}
	c.mu.Lock()
	defer c.mu.Unlock()
	for id, earlier := range c.builds {
		if earlier.isExpired() {
			delete(c.builds, id)
		}
	}
	c.builds[build.Settings.BuildID] = build
	return build, nil
}

// GetBuild returns a build of the template name that this process has registered.
func (c *Catalog) GetBuild(name, buildID string) (*Build, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if build := c.builds[buildID]; build != nil && build.Name == name {
		return build, nil
	}
	return nil, wire.Errorf(wire.NotFound, "build %.80q not found; a build's status does not outlast `berth serve`", buildID)
}

// StartBuild runs build in the background.
func (c *Catalog) StartBuild(build *Build, definition Definition) error {
	if (definition.FromImage == "") == (definition.FromTemplate == "") {
		return wire.Errorf(wire.Invalid, "a build needs exactly one of fromImage and fromTemplate")
	}
	if strings.TrimSuffix(definition.FromImage, ":latest") == sdkBaseImage {
		definition.FromImage = ""
		definition.FromTemplate = baseName
	}
	if definition.FromImage != "" {
		if _, err := image.ParseReference(definition.FromImage); err != nil {
			return err
		}
	}
	if strings.TrimPrefix(strings.TrimSpace(definition.StartCommand), "sudo ") == jupyterStartCommand {
		_, _ = fmt.Fprintln(build, "Skipping Jupyter's start and ready commands, since Berth serves the code interpreter itself")
		definition.StartCommand = ""
		definition.ReadyCommand = ""
	}
	if !build.begin() {
		return wire.Errorf(wire.Conflict, "the build %s has been started already", build.Settings.BuildID)
	}
	c.running.Go(func() { build.finish(c.runBuild(build, definition)) })
	return nil
}

// runBuild returns the step that failed with its error. The template changes only after every step has succeeded.
func (c *Catalog) runBuild(build *Build, definition Definition) (failedStep string, err error) {
	file, settings, err := c.startDockerfile(build, definition)
	if err != nil {
		return baseStep, err
	}
	for index, step := range definition.Steps {
		if err := file.addStep(step); err != nil {
			return strconv.Itoa(index + 1), fmt.Errorf("step %d: %w", index+1, err)
		}
	}
	file.addWritableDirectories()
	file.addSettings(settings)
	options := file.buildOptions(stagingPrefix + settings.BuildID)
	options.NoCache = definition.Force || slices.ContainsFunc(definition.Steps, func(step Step) bool { return step.Force })
	err = pipeline.Run(func(w io.Writer) error { return c.writeContext(w, file.uploadHashes) }, func(context io.Reader) error {
		options.ContextArchive = context
		_, err := c.manager.BuildImage(c.ctx, options, build)
		return err
	})
	if err != nil {
		return describeFailure(file, err)
	}
	defer func() { _ = c.removeImage(c.ctx, options.Name) }() // what remains is listed by `berth image ls`
	if settings.StartCommand+settings.ReadyCommand != "" {
		_, _ = fmt.Fprintln(build, "Running the start and ready commands")
		if err := c.testCommands(options.Name, settings); err != nil {
			return finalizeStep, err
		}
	}
	return finalizeStep, c.tagImage(c.ctx, options.Name, build.Name, build.Tags)
}

// startDockerfile returns the lines before the first step, and the settings of the new template.
func (c *Catalog) startDockerfile(build *Build, definition Definition) (*dockerfile, Settings, error) {
	settings := build.Settings
	settings.StartCommand = definition.StartCommand
	settings.ReadyCommand = definition.ReadyCommand
	if definition.FromImage != "" {
		file := newDockerfile(definition.FromImage)
		file.addProvisioning()
		return file, settings, nil
	}
	_, _ = fmt.Fprintf(build, "Using the template %s\n", definition.FromTemplate)
	base, err := c.Resolve(c.ctx, definition.FromTemplate)
	if err != nil {
		return nil, settings, err
	}
	if settings.StartCommand == "" {
		settings.StartCommand = base.StartCommand
		settings.ReadyCommand = cmp.Or(settings.ReadyCommand, base.ReadyCommand)
	}
	file := newDockerfile(base.Image)
	file.hasWorkdir = base.Workdir != ""
	file.selectUser(base.User)
	return file, settings, nil
}

// describeFailure converts the line of a failed instruction to its step, since the caller has not seen the Dockerfile.
func describeFailure(file *dockerfile, err error) (failedStep string, _ error) {
	failure, isBuildError := errors.AsType[*berth.BuildError](err)
	if !isBuildError || failure.Line < 1 || failure.Line > len(file.stepNumbers) {
		return baseStep, err
	}
	failedStep = baseStep
	if stepNumber := file.stepNumbers[failure.Line-1]; stepNumber > 0 {
		failedStep = strconv.Itoa(stepNumber)
	}
	output := strings.TrimSpace(failure.Output[max(0, len(failure.Output)-maxReportedLogBytes):])
	if output == "" {
		return failedStep, fmt.Errorf("step %s: %w", failedStep, failure.Err)
	}
	return failedStep, fmt.Errorf("step %s: %w\n%s", failedStep, failure.Err, output)
}

// testCommands runs the start and ready commands in a temporary sandbox, so that a fault in them fails the build.
func (c *Catalog) testCommands(imageName string, settings Settings) error {
	address := manager.Address{Task: "e2b-build-" + settings.BuildID}
	request := manager.SandboxRequest{Task: address.Task, Image: imageName, MemoryMB: settings.MemoryMB,
		TTLSeconds: new(2 * ReadyTimeout.Seconds())} // which removes it if this process is killed
	if _, _, err := c.manager.CreateSandbox(c.ctx, request); err != nil {
		return err
	}
	defer func() { _ = c.manager.DeleteSandbox(c.ctx, address, berth.RemoveOptions{Purge: true}) }()
	client, release, err := c.manager.AcquireSandbox(address)
	if err != nil {
		return err
	}
	defer release()
	if settings.StartCommand == "" {
		return waitUntilReady(c.ctx, client, settings.ReadyCommand, func() error { return nil })
	}
	return settings.Start(c.ctx, client)
}

package build

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/image/build/plan"
	"github.com/berth/berth/internal/snapshot/layer"
	"github.com/berth/berth/internal/wire"
)

// maxErrorOutputSize is how much of the end of a failed command's output its error holds.
const maxErrorOutputSize = 16 << 10

// proxyArgNames are the build arguments that every RUN gets without an ARG, in either case. They are in no cache key.
var proxyArgNames = []string{"http_proxy", "https_proxy", "ftp_proxy", "no_proxy", "all_proxy"}

// exitError is a command that exited with a code other than 0.
type exitError struct {
	code   int
	output string
}

func (e *exitError) Error() string { return fmt.Sprintf("exit code %d", e.code) }

// runStep is RUN.
type runStep struct {
	*builder
	definition *plan.Run
	// mountSources has an element for each of definition.Mounts, which is nil if the mount has no source.
	mountSources []*source
}

func (b *builder) prepareRun(ctx context.Context, definition *plan.Run) (executableStep, error) {
	step := &runStep{builder: b, definition: definition, mountSources: make([]*source, len(definition.Mounts))}
	for index, mount := range definition.Mounts {
		if mount.Source == nil {
			continue
		}
		var err error
		if step.mountSources[index], err = b.openSource(ctx, *mount.Source); err != nil {
			return nil, err
		}
	}
	return step, nil
}

func (s *runStep) listInputs() []any {
	command := *s.definition
	command.Mounts = nil
	inputs := []any{command}
	for index, mount := range s.definition.Mounts {
		mount.Source = nil // its stage's index changes with the target
		inputs = append(inputs, mount, s.mountSources[index].getDigest())
	}
	return inputs
}

func (s *runStep) execute(ctx context.Context, base layer.Chain) (layer.Chain, error) {
	mounts := &mountSet{builder: s.builder}
	defer mounts.release(ctx)
	if err := mounts.prepare(ctx, s.definition, s.mountSources, base); err != nil {
		return nil, err
	}
	network := s.Spec.Network
	if s.definition.IsOffline {
		network = config.NetworkNone
	}
	sandbox, err := s.startSandbox(ctx, base, mounts.entries, network)
	if err != nil {
		return nil, err
	}
	defer sandbox.remove(ctx)
	if err := s.runCommand(ctx, sandbox); err != nil {
		return nil, err
	}
	if err := sandbox.stop(ctx); err != nil {
		return nil, err
	}
	request := plan.PathsRequest{BaseDirs: s.layers.ListPaths(base), OutputDir: sandbox.GetWriteDir(), Paths: sandbox.ListMountPoints()}
	if err := s.runOperation(ctx, layer.Call{Operation: plan.OperationClean, Request: request}); err != nil {
		return nil, err
	}
	return sandbox.Commit(ctx, s.session)
}

func (s *runStep) runCommand(ctx context.Context, sandbox *stepSandbox) error {
	request := wire.SpawnRequest{
		Args: s.definition.Args, Env: slices.Concat(s.listProxyArgs(), s.definition.Env), Dir: s.definition.WorkingDir,
		User: s.definition.User, HasSingleID: !s.layers.Mapping().HasSubordinateIDs(),
	}
	// The guest does not answer a cancellation. Stopping it first also spares this process the wait for the unmount.
	defer context.AfterFunc(ctx, func() { _ = sandbox.stop(ctx) })()
	var tail tailBuffer
	result, err := wire.Spawn.Stream(ctx, sandbox.conn, request, wire.IO{Stdout: io.MultiWriter(s.Host.Progress, &tail)})
	if len(tail) > 0 && tail[len(tail)-1] != '\n' {
		s.printLine("")
	}
	if err != nil {
		return err
	}
	for _, notice := range result.Notices {
		notice = strings.TrimSuffix(notice, " and run `berth recreate`") // each step has a new sandbox
		_, _ = fmt.Fprintln(io.MultiWriter(s.Host.Progress, &tail), "berth:", notice)
	}
	if result.ExitCode != 0 {
		return &exitError{code: result.ExitCode, output: strings.ToValidUTF8(string(tail), "\uFFFD")}
	}
	return nil
}

func (s *runStep) listProxyArgs() (env []string) {
	for name, value := range s.request.Args {
		if slices.Contains(proxyArgNames, strings.ToLower(name)) {
			env = append(env, strings.ToLower(name)+"="+value, strings.ToUpper(name)+"="+value)
		}
	}
	return env
}

// tailBuffer keeps the last maxErrorOutputSize bytes that are written to it.
type tailBuffer []byte

func (t *tailBuffer) Write(data []byte) (int, error) {
	*t = append(*t, data...)
	*t = (*t)[max(0, len(*t)-maxErrorOutputSize):]
	return len(data), nil
}

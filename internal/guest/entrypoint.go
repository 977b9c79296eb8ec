package guest

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/berth/berth/internal/guest/proc"
	"github.com/berth/berth/internal/guest/shell"
	"github.com/berth/berth/internal/wire"
)

const entrypointTimeout = 5 * time.Minute

// handoff is called from inside the sandbox, by the command that the image's
// entrypoint was given to run. It carries that command's environment.
const handoff wire.Method[[][]byte, wire.None] = "handoff"

// runEntrypoint returns the environment that the entrypoint gives its command.
// The entrypoint is the guest's child, so the guest stays PID 1 and configured
// variables stay out of the engine.
func (s *server) runEntrypoint(ctx context.Context, entrypoint, env []string, cwd string) ([]string, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	program := shell.LookPath(entrypoint[0], os.Getenv("PATH"))
	if program == "" {
		return nil, fmt.Errorf("docker_keep_entrypoint: %s is not on the image's PATH", entrypoint[0])
	}
	null, err := os.Open(os.DevNull)
	if err != nil {
		return nil, err
	}
	defer func() { _ = null.Close() }()
	logPath := filepath.Join(s.Scratch, "entrypoint.log")
	log, err := os.Create(logPath)
	if err != nil {
		return nil, err
	}
	defer func() { _ = log.Close() }()

	configured := s.vars.Current().List()
	child, err := s.procs.Start(proc.Spec{
		Path: program, Args: slices.Concat(entrypoint, []string{self, "handoff", s.Sockets[0]}),
		Env: mergeEnv(env, configured), Dir: cwd, Files: []*os.File{null, log, log},
	})
	if err != nil {
		return nil, fmt.Errorf("docker_keep_entrypoint: %w", err)
	}
	scope := child.OpenScope()
	defer scope.Close()
	ctx, cancel := context.WithTimeout(ctx, entrypointTimeout)
	defer cancel()
	select {
	case environment := <-s.handoff:
		// Shells are given the configured variables as they are at each call.
		return slices.DeleteFunc(environment, func(pair string) bool { return slices.Contains(configured, pair) }), nil
	case <-ctx.Done():
		scope.Terminate(stopGracePeriod)
		return nil, fmt.Errorf("docker_keep_entrypoint: %s did not run its arguments within %v", entrypoint[0], entrypointTimeout)
	case <-child.Done():
	}
	if child.ExitCode() == 0 {
		return env, nil
	}
	output, _ := os.ReadFile(logPath)
	text := strings.TrimSpace(s.vars.Current().MaskedSet().Mask(string(output)))
	lastLine := text[strings.LastIndexByte(text, '\n')+1:]
	return nil, fmt.Errorf("docker_keep_entrypoint: %s exited with code %d: %.300s", entrypoint[0], child.ExitCode(), lastLine)
}

func (s *server) acceptHandoff(_ context.Context, pairs [][]byte, _ *wire.Stream) (wire.None, error) {
	var env []string
	for _, pair := range pairs {
		env = append(env, string(pair))
	}
	select {
	case s.handoff <- env:
	default:
	}
	return wire.None{}, nil
}

// RunHandoff reports this process's environment to the guest, then stays for as
// long as the guest does, since an entrypoint may stop its services when its command exits.
func RunHandoff(socket string) error {
	transport, err := dialGuest(socket)
	if err != nil {
		return err
	}
	var pairs [][]byte
	for _, pair := range os.Environ() {
		pairs = append(pairs, []byte(pair))
	}
	conn := wire.NewClient(transport)
	if _, err := handoff.Call(context.Background(), conn, pairs); err != nil {
		return err
	}
	<-conn.Done()
	return nil
}

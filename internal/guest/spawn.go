package guest

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"

	"github.com/berth/berth/internal/guest/proc"
	"github.com/berth/berth/internal/guest/shell"
	"github.com/berth/berth/internal/wire"
)

// handleSpawn handles wire.Spawn. Only a guest that has booted as root can run a program as another user.
func (s *server) handleSpawn(_ context.Context, req wire.SpawnRequest, stream *wire.Stream) (result wire.SpawnResult, err error) {
	if len(req.Args) == 0 {
		return result, wire.Errorf(wire.Invalid, "the command is empty")
	}
	user, err := findUser(wire.BootRequest{User: req.User})
	if err != nil {
		return result, err
	}
	spec := proc.Spec{Args: req.Args, Env: s.buildSpawnEnv(req.Env, user), Dir: req.Dir}
	if err := os.MkdirAll(req.Dir, 0o755); err != nil { //nolint:gosec // it is part of an image
		return result, fmt.Errorf("create the working directory: %w", err)
	}
	var searchPath string
	if index := slices.IndexFunc(spec.Env, func(pair string) bool { return strings.HasPrefix(pair, "PATH=") }); index >= 0 {
		searchPath = strings.TrimPrefix(spec.Env[index], "PATH=")
	}
	if spec.Path = shell.LookPath(req.Args[0], searchPath); spec.Path == "" {
		return result, wire.Errorf(wire.NotFound, "%s is not on the PATH, which is %s", req.Args[0], searchPath)
	}
	stdio, err := proc.OpenPipes()
	if err != nil {
		return result, err
	}
	defer stdio.Close()
	if !req.HasSingleID && req.User != "" {
		spec.Credential = createCredential(user)
		// A program opens the pipes again through /dev/stdin, /dev/stdout and /dev/stderr.
		for _, pipe := range []*os.File{stdio.In, stdio.Out} {
			if err := pipe.Chown(user.uid, user.gid); err != nil {
				return result, fmt.Errorf("run as %s: %w", req.User, user.explainIDError(err))
			}
		}
	}
	listRefusals := s.proxy.WatchRefusals()
	child, err := s.procs.StartOn(stdio, spec)
	if err != nil {
		return result, err
	}
	_ = stdio.In.Close()
	stdio.CopyUntilExit(stream, child)
	return wire.SpawnResult{ExitCode: child.ExitCode(), Notices: listRefusals()}, nil
}

// buildSpawnEnv lets requestEnv override the guest's variables, except those of the proxy, since no other can be reached.
func (s *server) buildSpawnEnv(requestEnv []string, user account) []string {
	guestEnv := s.vars.Current().List()
	proxyEnv := slices.DeleteFunc(wire.ProxyEnv(), func(pair string) bool { return !slices.Contains(guestEnv, pair) })
	defaultHome := "/"
	if user.uid == 0 {
		defaultHome = "/root"
	}
	return mergeEnv([]string{"HOME=" + cmp.Or(user.home, defaultHome)}, guestEnv, requestEnv, proxyEnv)
}

//nolint:gosec // ids have 32 bits
func createCredential(user account) *syscall.Credential {
	credential := &syscall.Credential{Uid: uint32(user.uid), Gid: uint32(user.gid), Groups: []uint32{uint32(user.gid)}}
	for _, gid := range user.groups {
		if gid != user.gid {
			credential.Groups = append(credential.Groups, uint32(gid))
		}
	}
	return credential
}

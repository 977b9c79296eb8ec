package sandbox

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/detach"
	"github.com/berth/berth/internal/sandbox/sharedconn"
	"github.com/berth/berth/internal/sandbox/store"
	"github.com/berth/berth/internal/subprocess"
	"github.com/berth/berth/internal/wire"
)

// A client with Options.ShareConnection that had to start the engine's exec leaves a master when it closes, and later ones connect
// through that. The master is only a cache: after any failure of the handshake, which is safe to repeat, the client dials by itself.

const (
	// masterDialTimeout allows for a node that is busy starting pods.
	masterDialTimeout = 90 * time.Second
	// masterResponseTimeout bounds a handshake through a master, whose network may be down or whose container paused.
	masterResponseTimeout = time.Second
)

// masterProgram is nil in a program that does not call InitializeMaster.
var masterProgram *detach.Program

// InitializeMaster must be called during package initialization. In a master's process it does not return.
func InitializeMaster() { masterProgram = detach.Register("berth-master", runMaster) }

func getMasterDir(id store.Identity) sharedconn.Dir { return sharedconn.Dir(id.Dir()) }

// getPersistDuration returns how long an unused shared connection stays open. Zero means that the client shares none.
func (s resolvedSandbox) getPersistDuration() time.Duration {
	_, isSharer := s.driver.(backend.ConnectionSharer)
	if !isSharer || !s.profile.Options.ShareConnection || s.Sandbox.Private {
		return 0
	}
	return time.Duration(min(s.settings.Terminal.ConnectionPersistSeconds, 1<<31)) * time.Second
}

// computeFingerprint digests the inputs of the sandbox's Dial. Its driver must be a backend.ConnectionSharer.
func (s resolvedSandbox) computeFingerprint(ctx context.Context) (sharedconn.Fingerprint, error) {
	inputs, err := s.driver.(backend.ConnectionSharer).ListDialInputs(ctx, &s.Sandbox)
	if err != nil {
		return sharedconn.Fingerprint{}, err
	}
	variables := slices.DeleteFunc(os.Environ(), func(pair string) bool {
		return !slices.ContainsFunc(inputs.VariablePrefixes, func(prefix string) bool { return strings.HasPrefix(pair, prefix) })
	})
	slices.Sort(variables)
	values := append([]any{s.Sandbox.InstanceID, variables}, inputs.Settings...)
	for _, path := range inputs.Files {
		if info, err := os.Stat(path); err == nil {
			values = append(values, path, info.Size(), info.ModTime().UnixNano())
		}
	}
	encoded, err := json.Marshal(values)
	return sha256.Sum256(encoded), err
}

// tryLockMasterSlot takes one of the locks of a backend.MasterLimiter. It returns nil if other masters hold them all.
func (s resolvedSandbox) tryLockMasterSlot() (unlock func()) {
	limiter, isLimiter := s.driver.(backend.MasterLimiter)
	if !isLimiter {
		return func() {}
	}
	paths, _ := limiter.ListMasterLockPaths(&s.Sandbox) // a Dial reports the same error
	for _, path := range paths {
		lock := flock.New(path)
		if isLocked, _ := lock.TryLock(); isLocked { // one that cannot be opened counts as held
			return func() { _ = lock.Close() }
		}
	}
	return nil
}

// connectThroughMaster returns nil if the sandbox has no master for this client, or the guest does not answer through it.
func (c *connector) connectThroughMaster(ctx context.Context, sandbox resolvedSandbox) *GuestSession {
	dir := sharedconn.Dir(sandbox.Sandbox.Dir)
	if sandbox.getPersistDuration() == 0 || !dir.HasSocket() {
		return nil
	}
	fingerprint, err := sandbox.computeFingerprint(ctx)
	if err != nil {
		return nil
	}
	transport, err := dir.Dial(fingerprint)
	if err != nil {
		return nil
	}
	conn := wire.NewClient(transport)
	ctx, cancel := context.WithTimeout(ctx, masterResponseTimeout)
	defer cancel()
	cancelClose := context.AfterFunc(ctx, func() { _ = conn.Close() })
	session, err := c.performHandshake(ctx, conn, sandbox)
	if !cancelClose() || err != nil {
		_ = conn.Close()
		return nil
	}
	monitored := sandbox.Sandbox // as in connect
	go c.monitorConn(conn, sandbox.driver, &monitored, func(error) {})
	return session
}

// ensureMaster starts a master, unless there is one or the session, which may be nil, needs none. It does not wait for it.
func (s *GuestSession) ensureMaster() {
	if masterProgram == nil || !s.isOpen() || s.sandbox.getPersistDuration() == 0 || s.sandbox.HasPauseMarker() {
		return
	}
	_, isGuestSocket := s.Conn.Transport().(*net.UnixConn)
	if isGuestSocket || !slices.Contains(s.guest.Features, wire.FeatureMultiplex) {
		return
	}
	id := s.sandbox.Identity
	lock := getMasterDir(id).TryLock()
	if lock == nil {
		return
	}
	defer func() { _ = lock.Close() }()
	unlockSlot := s.sandbox.tryLockMasterSlot()
	if unlockSlot == nil {
		return
	}
	unlockSlot() // the master takes it
	fingerprint, err := s.sandbox.computeFingerprint(context.Background())
	if err != nil {
		return
	}
	options := s.sandbox.profile.Options
	cmd, err := masterProgram.NewCommand(options.ReapWith,
		id.Home.Root, id.Home.Profile, id.BaseDir, id.Task, id.Mount, strconv.FormatBool(options.NoConfig), hex.EncodeToString(fingerprint[:]))
	if err == nil {
		cmd.ExtraFiles = []*os.File{lock}
		_ = detach.Start(cmd) // or the next client dials by itself too
	}
}

// runMaster takes the arguments that ensureMaster passes.
func runMaster(args []string) error {
	runtime.GOMAXPROCS(1) // it only copies, and waking a second thread takes longer
	lock := detach.OpenExtraFile(0, "lock")
	defer runtime.KeepAlive(lock) // whoever waits for the lock also waits for the engine's exec
	defer subprocess.WaitForPipes()
	id := store.Identity{Home: config.Home{Root: args[0], Profile: args[1]}, BaseDir: args[2], Task: args[3], Mount: args[4]}
	profile, err := LoadProfile(Options{Home: id.Home.Root, Profile: id.Home.Profile, NoConfig: args[5] == "true", ShareConnection: true})
	if err != nil {
		return err
	}
	sandbox, err := profile.NewClientOf(id).resolveExisting()
	if err != nil {
		return err
	}
	if sandbox.getPersistDuration() == 0 {
		return errors.New("the sandbox's settings share no connection")
	}
	fingerprint, err := sandbox.computeFingerprint(context.Background())
	if err != nil {
		return err
	}
	if hex.EncodeToString(fingerprint[:]) != args[6] { // as with a relative path in a variable
		return fmt.Errorf("the fingerprint is %x, and the client's is %s", fingerprint, args[6])
	}
	unlockSlot := sandbox.tryLockMasterSlot()
	if unlockSlot == nil {
		return errors.New("the sandbox's host has its maximum number of masters")
	}
	defer unlockSlot()
	return sharedconn.Master{
		Dir: getMasterDir(id), Lock: lock, Fingerprint: fingerprint,
		IdleTimeout: sandbox.getPersistDuration(), ResponseTimeout: masterResponseTimeout,
		Connect: func() (*wire.Conn, error) {
			conn, _, err := callOnNewConn(context.Background(), sandbox, masterDialTimeout, wire.Activity, wire.ActivityRequest{})
			return conn, err
		},
	}.Run()
}

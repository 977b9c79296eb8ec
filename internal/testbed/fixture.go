package testbed

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/backoff"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/sandbox"
)

// Unprivileged is the user and group id of tests that must not run as root.
const Unprivileged = 4321

// sharedCache spares each fixture from copying its image's files again.
var sharedCache string

// Fixture is one test's BERTH_HOME. Its sandboxes are purged when the test ends.
type Fixture struct {
	Target Target
	// Home is BERTH_HOME. Dir is a directory for the test's own files, and where the CLI runs.
	Home, Dir string
	// Env is added to the CLI's environment.
	Env []string

	t    testing.TB
	user *syscall.Credential
}

// NewFixture returns a fixture with no settings.
func NewFixture(t testing.TB) *Fixture {
	t.Helper()
	top, err := os.MkdirTemp("", "berth-site-")
	if err == nil {
		top, err = filepath.EvalSymlinks(top)
	}
	s := &Fixture{t: t, Home: filepath.Join(top, "state"), Dir: filepath.Join(top, "work")}
	Must(t, errors.Join(err, os.Chmod(top, 0o755), os.Mkdir(s.Home, 0o700), os.Mkdir(s.Dir, 0o755), os.Symlink(sharedCache, filepath.Join(s.Home, "cache"))))
	// Or, once the package has run for ten minutes, a sweep would start behind the back of whichever test came next.
	_ = os.Chtimes(filepath.Join(sharedCache, "reaped-"+config.DefaultProfile), time.Time{}, time.Now())
	t.Cleanup(func() {
		s.purge()
		// A detached expirer or collector may still create lock files by path, which would fail RemoveAll with ENOTEMPTY.
		renamed := top + ".removed"
		if err := errors.Join(os.Rename(top, renamed), os.RemoveAll(renamed)); err != nil {
			t.Errorf("the fixture is left behind: %v", err)
		}
	})
	return s
}

// T is the test that the fixture belongs to.
func (s *Fixture) T() testing.TB { return s.t }

func (s *Fixture) purge() {
	homes, _ := config.Home{Root: s.Home}.ListProfiles()
	for _, home := range homes {
		infos, _ := berth.List(context.Background(), berth.Options{Home: s.Home, Profile: home.Profile})
		for _, info := range slices.DeleteFunc(infos, func(i berth.Info) bool { return i.Private }) {
			cmd := s.Command("rm", "--purge", "--yes", "--profile", info.Profile, "--task", info.Task)
			if info.Mount != "" {
				_ = os.MkdirAll(info.Mount, 0o755)
				cmd.Dir = info.Mount
				cmd.Args = append(cmd.Args, "--mount-cwd")
			}
			if out, err := cmd.CombinedOutput(); err != nil {
				s.t.Errorf("purge %q: %v: %s", info.Task, err, out)
			}
		}
		// This waits for the deletions that run in the background.
		if profile, err := sandbox.LoadProfile(sandbox.Options{Home: s.Home, Profile: home.Profile}); err == nil {
			_, _ = profile.NewHost(profile.Config).OpenLayerStore().Collect(context.Background()) // what remains fails the cleanup
		}
	}
}

// AsUser gives the fixture to an unprivileged user, who then runs the CLI.
func (s *Fixture) AsUser() {
	s.t.Helper()
	NeedRoot(s.t)
	s.user = &syscall.Credential{Uid: Unprivileged, Gid: Unprivileged}
	home := filepath.Join(filepath.Dir(s.Dir), "user")
	Must(s.t, errors.Join(os.Remove(filepath.Join(s.Home, "cache")), os.Mkdir(home, 0o700)))
	s.Env = append(s.Env, "HOME="+home)
	s.chownToUser()
}

func (s *Fixture) chownToUser() {
	if s.user != nil {
		Must(s.t, filepath.WalkDir(filepath.Dir(s.Dir), func(path string, entry os.DirEntry, err error) error {
			if err == nil && entry.Name() == "sandboxes" {
				return filepath.SkipDir
			}
			return errors.Join(err, os.Lchown(path, Unprivileged, Unprivileged))
		}))
	}
}

// Set writes settings, as alternating keys and values, to the fixture's config.yaml.
func (s *Fixture) Set(pairs ...string) {
	s.t.Helper()
	for pair := range slices.Chunk(pairs, 2) {
		Must(s.t, config.Set(config.Home{Root: s.Home, Profile: config.DefaultProfile}, pair[0], pair[1]))
	}
	s.chownToUser()
}

// Write makes a file and its parents, and returns its path. A relative one starts at Dir.
func (s *Fixture) Write(path, content string) string {
	s.t.Helper()
	if !filepath.IsAbs(path) {
		path = filepath.Join(s.Dir, path)
	}
	// A child that another test forked meanwhile would hold the file open, and a script is then too busy to run.
	syscall.ForkLock.RLock()
	err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(content), 0o644))
	syscall.ForkLock.RUnlock()
	Must(s.t, err)
	s.chownToUser()
	return path
}

// Options choose the fixture's default sandbox.
func (s *Fixture) Options() berth.Options { return berth.Options{Home: s.Home, Dir: s.Dir} }

// Open opens a task's sandbox through the library, until the test ends.
func (s *Fixture) Open(task string) *berth.Sandbox {
	s.t.Helper()
	o := s.Options()
	o.Task = task
	sandbox, err := berth.Open(s.t.Context(), o)
	Must(s.t, err)
	s.t.Cleanup(func() { Must(s.t, sandbox.Close()) })
	return sandbox
}

// Command is the berth command on this fixture, not yet started.
func (s *Fixture) Command(args ...string) *exec.Cmd {
	cmd := exec.Command(Binary(), args...)
	cmd.Dir = s.Dir
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: s.user}
	cmd.Env = slices.Concat(cmd.Environ(), []string{"BERTH_HOME=" + s.Home}, s.Env)
	return cmd
}

// Outcome is how a run of the CLI ended.
type Outcome struct {
	Stdout, Stderr string
	Code           int
}

// Berth runs the berth command.
func (s *Fixture) Berth(args ...string) Outcome { return Run(s.t, s.Command(args...)) }

// OK runs the berth command, which must succeed, and returns its stdout.
func (s *Fixture) OK(args ...string) string {
	s.t.Helper()
	out := s.Berth(args...)
	if out.Code != 0 {
		s.t.Fatalf("berth %.300q: exit code %d\n%s%s", args, out.Code, out.Stdout, out.Stderr)
	}
	return out.Stdout
}

// Run runs a command to its end.
func Run(t testing.TB, cmd *exec.Cmd) Outcome {
	var stdout, stderr strings.Builder
	cmd.Stdout = &stdout
	cmd.Stderr = &stderr
	if err := cmd.Run(); cmd.ProcessState == nil {
		t.Errorf("%v: %v", cmd.Args, err)
	}
	return Outcome{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

// Sh runs text in a sandbox, where it must succeed, and returns its stdout.
func Sh(t testing.TB, sandbox *berth.Sandbox, text string) string {
	t.Helper()
	res, err := sandbox.Run(t.Context(), text)
	if err != nil || res.ExitCode != 0 {
		t.Fatalf("%.300q: exit code %d, error %v\n%s%s", text, res.ExitCode, err, res.Stdout, res.Stderr)
	}
	return res.Stdout.Text
}

// Must ends the test if there is an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Equal fails the test if two values differ.
func Equal[T comparable](t testing.TB, got, expected T) {
	t.Helper()
	if got != expected {
		t.Errorf("got %#v, expected %#v", got, expected)
	}
}

// Contains fails the test unless text holds every part.
func Contains(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%.2000q lacks %q", text, part)
		}
	}
}

// WaitUntil waits for a condition, and ends the test if it takes a minute.
func WaitUntil(t testing.TB, description string, condition func() bool) {
	t.Helper()
	polling := backoff.Policy{Initial: time.Millisecond, Max: 200 * time.Millisecond, Timeout: time.Minute}
	if !polling.WaitUntil(context.Background(), condition) { // t.Context has ended during cleanups
		t.Fatalf("timed out waiting for %s", description)
	}
}

// LoadProfile reads the profile that options name, as package maintenance takes it.
func (s *Fixture) LoadProfile(options berth.Options) sandbox.Profile {
	s.t.Helper()
	profile, err := sandbox.LoadProfile(sandbox.Options(options))
	Must(s.t, err)
	return profile
}

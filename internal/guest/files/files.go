// Package files reads, writes, edits and copies a sandbox's files. It needs no
// program in the image.
package files

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"path/filepath"
	"strings"
	"sync"
	"syscall"

	"github.com/berth/berth/internal/guest/environ"
	"github.com/berth/berth/internal/guest/files/journal"
	"github.com/berth/berth/internal/guest/proc"
	"github.com/berth/berth/internal/secret"
	"github.com/berth/berth/internal/wire"
)

// Config is what the calls on files need from the guest.
type Config struct {
	Gate proc.Gate
	Vars *environ.Store
	// WorkingDir is where a shell's relative paths start.
	WorkingDir func(shell string) (string, error)
	// Env holds the HOME that ~ stands for.
	Env []string
	// Spool holds what is written to a file whose own directory cannot, and the journal. It outlives the guest.
	Spool string
	// LookUpOwner resolves a name or id with an optional :group.
	LookUpOwner func(spec string) (uid, gid int, err error)
}

type service struct {
	Config
	home string
	// commitMu is held from reading a file to replacing it, so that edits made
	// at the same time all take effect.
	commitMu sync.Mutex
	// replaced holds files that are only waiting to be closed.
	replaced chan replacedFile
	journal  *journal.Journal
	// moveMu is held during a move between file systems, which blocks a thread outside the gate.
	moveMu  sync.Mutex
	watches watchRegistry
}

// Register adds the methods on files, after recovering from any write that the last guest was killed in.
func Register(h wire.Handlers, c Config) {
	s := &service{Config: c, home: "/", replaced: make(chan replacedFile, maxReplacedFiles)}
	s.journal = journal.Open(filepath.Join(c.Spool, "journal"))
	go s.closeReplacedFiles()
	for _, pair := range c.Env {
		if home, ok := strings.CutPrefix(pair, "HOME="); ok {
			s.home = home
		}
	}
	wire.StatFile.Handle(h, withGate(s, (*call).statFile))
	wire.ListDir.Handle(h, withGate(s, (*call).listDirectory))
	wire.ReadFile.Handle(h, withGate(s, (*call).readFile))
	wire.ReadLines.Handle(h, withGate(s, (*call).readLines))
	wire.WriteFile.Handle(h, withGate(s, (*call).writeFile))
	wire.EditFile.Handle(h, withGate(s, (*call).editFile))
	wire.PatchFiles.Handle(h, withGate(s, (*call).applyPatch))
	wire.SearchFiles.Handle(h, withGate(s, (*call).searchFiles))
	wire.PackTree.Handle(h, withGate(s, (*call).packArchive))
	wire.UnpackTree.Handle(h, withGate(s, (*call).unpackArchive))
	wire.DescribeFile.Handle(h, withGate(s, (*call).describeEntry))
	wire.ListTree.Handle(h, withGate(s, (*call).listTree))
	wire.MakeDir.Handle(h, withGate(s, (*call).makeDir))
	wire.MoveFile.Handle(h, withGate(s, (*call).moveEntry))
	wire.RemoveFile.Handle(h, withGate(s, (*call).removeEntry))
	wire.SetFileAttributes.Handle(h, withGate(s, (*call).setAttributes))
	wire.WatchDir.Handle(h, withGate(s, (*call).streamWatch))
	wire.CreateWatch.Handle(h, withGate(s, (*call).createWatch))
	wire.PollWatch.Handle(h, s.watches.pollWatch)
	wire.RemoveWatch.Handle(h, s.watches.removeWatch)
	wire.ExportTree.Handle(h, withGate(s, (*call).exportTree))
	wire.ReplaceTree.Handle(h, withGate(s, (*call).replaceTree))
	wire.ScanProject.Handle(h, withGate(s, (*call).scanProject))
	wire.ReadProject.Handle(h, withGate(s, (*call).readProject))
	wire.WriteProject.Handle(h, withGate(s, (*call).writeProject))
}

// call is one request. It holds a slot in the gate, except while it waits.
// Reading and writing it moves the call's data.
type call struct {
	*service
	ctx    context.Context
	stream *wire.Stream
}

func withGate[Req, Res any](s *service, fn func(*call, Req) (Res, error)) func(context.Context, Req, *wire.Stream) (Res, error) {
	return func(ctx context.Context, req Req, stream *wire.Stream) (res Res, err error) {
		err = s.Gate.Do(ctx, func() (err error) {
			res, err = fn(&call{s, ctx, stream}, req)
			return err
		})
		return res, classifyError(err)
	}
}

// runOutsideGate runs fn, which may wait, without a slot in the gate.
func (c *call) runOutsideGate(fn func()) {
	<-c.Gate
	defer func() { c.Gate <- struct{}{} }()
	fn()
}

func (c *call) Read(p []byte) (n int, err error) {
	if err = c.ctx.Err(); err == nil {
		c.runOutsideGate(func() { n, err = c.stream.Read(p) })
	}
	return n, err
}

func (c *call) Write(p []byte) (n int, err error) {
	if err = c.ctx.Err(); err == nil {
		c.runOutsideGate(func() { n, err = c.stream.Write(p) })
	}
	return n, err
}

// classifyError gives a code to the system's errors that are the caller's mistake.
func classifyError(err error) error {
	var code wire.Code
	switch {
	case err == nil || errors.As(err, &code):
		return err
	case errors.Is(err, syscall.EROFS):
		code = wire.Denied
	case errors.Is(err, syscall.ENOTDIR), errors.Is(err, syscall.EISDIR), errors.Is(err, syscall.ELOOP),
		errors.Is(err, syscall.ENAMETOOLONG), errors.Is(err, fs.ErrInvalid):
		code = wire.Invalid
	case errors.Is(err, syscall.ENOSPC), errors.Is(err, syscall.EDQUOT):
		code = wire.TooLarge
	default:
		return err
	}
	return wire.Errorf(code, "%v", err)
}

// resolvePath makes a path absolute, as the shell would. It keeps a final slash.
func (s *service) resolvePath(p wire.PathRef) (string, error) {
	if bytes.IndexByte(p.Path, 0) >= 0 || len(p.Path) > wire.MaxPath {
		return "", wire.Errorf(wire.Invalid, "the path %.80q must be at most %d bytes, without NUL", p.Path, wire.MaxPath)
	}
	path := string(p.Path)
	if path == "~" || strings.HasPrefix(path, "~/") {
		path = s.home + path[1:]
	} else if !filepath.IsAbs(path) {
		cwd, err := s.WorkingDir(p.Shell)
		if err != nil {
			return "", err
		}
		path = cwd + "/" + path
	}
	if path = cleanPath(path); bytes.HasSuffix(p.Path, []byte("/")) && path != "/" {
		path += "/"
	}
	return path, nil
}

// cleanPath normalizes an absolute path. To the kernel, ".." after a symlink is the parent of its target.
func cleanPath(path string) string {
	if i := strings.LastIndex(path+"/", "/../"); i >= 0 {
		if dir, err := filepath.EvalSymlinks(path[:i+3]); err == nil {
			path = dir + path[i+3:]
		}
	}
	return filepath.Clean(path)
}

// noSecrets is what a call sees that does not ask for masks.
var noSecrets = new(environ.Values)

func (s *service) getSecrets(p wire.PathRef) *environ.Values {
	if !p.Mask {
		return noSecrets
	}
	return s.Vars.Current()
}

// errLimitReached is returned by a writer that accepts no more data.
var errLimitReached = errors.New("limit reached")

// copyBuffered copies r to w until EOF or errLimitReached. It lets other calls through between reads.
func (c *call) copyBuffered(w io.Writer, r io.Reader) error {
	buffer := wire.GetBuffer()
	defer wire.PutBuffer(buffer)
	for {
		n, err := r.Read(buffer)
		if n > 0 {
			_, err = w.Write(buffer[:n])
		}
		if m, masking := w.(*secret.Writer); masking && errors.Is(err, io.EOF) {
			if err = m.Flush(); err == nil {
				return nil
			}
		}
		if errors.Is(err, io.EOF) || errors.Is(err, errLimitReached) {
			return nil
		}
		if err == nil {
			err = c.ctx.Err()
		}
		if err != nil {
			return err
		}
		if n == len(buffer) {
			c.runOutsideGate(func() {})
		}
	}
}

package bench

import (
	"cmp"
	"io"
	"os"
	"os/exec"
	"strings"

	"github.com/berth/berth"
)

func (c call) files() berth.Files { return c.sandbox().Files(berth.FileOptions{}) }

// withInputArgument gives a verb its second argument as input.
func withInputArgument(fn func(call) error) func(call) error {
	return func(c call) error {
		c.in = strings.NewReader(c.args[1])
		return fn(c)
	}
}

// withTar has tar make a request's body of a directory, or unpack its answer into one.
func withTar(create bool, fn func(call) error) func(call) error {
	return func(c call) error {
		tar := exec.Command("tar", "-c", "-C", c.args[0], ".")
		var pipe io.Closer
		if create {
			out, _ := tar.StdoutPipe()
			c.in, pipe = out, out
		} else {
			tar = exec.Command("tar", "-x", "--strip-components=1", "-C", c.args[1])
			in, _ := tar.StdinPipe()
			c.out, pipe = in, in
			_ = os.Mkdir(c.args[1], 0o755) // or tar says why not
		}
		if err := tar.Start(); err != nil {
			return err
		}
		err := fn(c)
		_ = pipe.Close()
		return cmp.Or(err, tar.Wait())
	}
}

// The verbs on a sandbox. Each comment names the arguments.
var (
	// text
	execute = verb{
		lib(func(c call, s *berth.Sandbox) (any, error) {
			res, err := s.Run(c.ctx, c.args[0])
			return res.Stdout.Text, err
		}),
		cli("exec $0"), tool("terminal", `{"command":$0}`), route(`POST ~/exec {"command":$0}`),
	}
	// text, shell
	executeIn = verb{
		lib(func(c call, s *berth.Sandbox) (any, error) {
			_, err := s.Exec(c.ctx, berth.Command{Text: c.args[0], Shell: c.args[1], Stdout: c.out})
			return nil, err
		}),
		cli("exec --shell $1 $0"), nil, route(`POST ~/exec {"command":$0,"shell":$1,"stream":true}`),
	}
	// text
	startJob = verb{
		lib(func(c call, s *berth.Sandbox) (any, error) {
			job, err := s.StartJob(c.ctx, berth.JobSpec{Text: c.args[0]})
			return job.ID, err
		}),
		cli("jobs start $0"), tool("terminal", `{"command":$0,"background":true}`), route(`POST ~/jobs {"command":$0}`),
	}
	// job
	waitJob = verb{
		lib(func(c call, s *berth.Sandbox) (any, error) { return s.WaitJob(c.ctx, c.args[0]) }),
		cli("jobs wait --json $0"), tool("process", `{"action":"wait","session_id":$0}`), route("POST ~/jobs/$0/wait {}"),
	}
	// job
	jobLog = verb{
		lib(func(c call, s *berth.Sandbox) (any, error) {
			log, err := s.JobLog(c.ctx, c.args[0], 0, 0)
			return log.Text, err
		}),
		cli("jobs log $0"), tool("process", `{"action":"log","session_id":$0}`), route("GET ~/jobs/$0/log"),
	}
	listJobs = verb{
		lib(func(c call, s *berth.Sandbox) (any, error) {
			jobs, err := s.Jobs(c.ctx)
			for _, job := range jobs {
				_, _ = io.WriteString(c.out, job.ID)
			}
			return nil, err
		}),
		cli("jobs ls"), tool("process", `{"action":"list"}`), route("GET ~/jobs"),
	}
	// path, and the content as input
	upload = verb{
		lib(func(c call, _ *berth.Sandbox) (any, error) {
			_, err := c.files().Write(c.ctx, c.args[0], c.in, berth.WriteOptions{})
			return nil, err
		}),
		cli("cp - :$0"), nil, route("PUT ~/files?path=$0"),
	}
	// path, content
	write = verb{
		withInputArgument(upload[viaLibrary]), withInputArgument(upload[viaCLI]), tool("write_file", `{"path":$0,"content":$1}`),
		withInputArgument(upload[viaHTTP]),
	}
	// path
	read = verb{
		lib(func(c call, _ *berth.Sandbox) (any, error) {
			return nil, c.files().Read(c.ctx, c.args[0], c.out, berth.ByteRange{})
		}),
		cli("cp :$0 -"), tool("read_file", `{"path":$0}`), route("GET ~/files?path=$0"),
	}
	// path
	readLastLine = verb{
		lib(func(c call, _ *berth.Sandbox) (any, error) {
			page, err := c.files().ReadLines(c.ctx, c.args[0], berth.LineRange{Offset: -1})
			return page.Text, err
		}),
		nil, tool("read_file", `{"path":$0,"offset":-1}`), route("GET ~/files/lines?offset=-1&path=$0"),
	}
	// path, old, new
	edit = verb{
		lib(func(c call, _ *berth.Sandbox) (any, error) {
			patched, err := c.files().Edit(c.ctx, berth.Edit{Path: c.args[0], Old: c.args[1], New: c.args[2]})
			return patched.Diff, err
		}),
		nil, tool("patch", `{"path":$0,"old_string":$1,"new_string":$2}`), route(`POST ~/files/edit {"path":$0,"old":$1,"new":$2}`),
	}
	// path, old, new
	replaceAll = verb{viaMCP: tool("patch", `{"path":$0,"old_string":$1,"new_string":$2,"replace_all":true}`)}
	// patch
	patch = verb{
		lib(func(c call, _ *berth.Sandbox) (any, error) {
			patched, err := c.files().Patch(c.ctx, c.args[0])
			return patched.Diff, err
		}),
		nil, tool("patch", `{"mode":"patch","patch":$0}`), route(`POST ~/files/patch {"patch":$0}`),
	}
	// directory, pattern
	search = verb{
		lib(func(c call, _ *berth.Sandbox) (any, error) {
			return c.files().Search(c.ctx, berth.Query{Path: c.args[0], Pattern: c.args[1]})
		}),
		nil, tool("search_files", `{"path":$0,"pattern":$1}`), route("GET ~/files/search?path=$0&pattern=$1"),
	}
	// directory
	listFiles = verb{
		lib(func(c call, _ *berth.Sandbox) (any, error) {
			entries, _, err := c.files().List(c.ctx, c.args[0], 0, 0)
			for _, entry := range entries {
				_, _ = io.WriteString(c.out, entry.Path)
			}
			return nil, err
		}),
		nil, tool("search_files", `{"path":$0,"pattern":"*","target":"files","limit":1000}`), route("GET ~/files/list?path=$0"),
	}
	// the host's directory, the sandbox's
	copyIn = verb{
		lib(func(c call, _ *berth.Sandbox) (any, error) {
			return c.files().CopyIn(c.ctx, c.args[0], c.args[1], berth.CopyOptions{})
		}),
		cli("cp $0 :$1"), nil, withTar(true, route("PUT ~/files/tree?path=$1")),
	}
	// the sandbox's directory, the host's
	copyOut = verb{
		lib(func(c call, _ *berth.Sandbox) (any, error) {
			return c.files().CopyOut(c.ctx, c.args[0], c.args[1], berth.CopyOptions{})
		}),
		cli("cp :$0 $1"), nil, withTar(false, route("GET ~/files/tree?path=$0")),
	}
	// name
	snapshot = verb{
		lib(func(c call, s *berth.Sandbox) (any, error) { return s.Snapshot(c.ctx, c.args[0]) }),
		cli("snapshot save --json $0"), nil, route(`POST ~/snapshots {"name":$0}`),
	}
	// name
	restore = verb{
		lib(func(c call, s *berth.Sandbox) (any, error) { return nil, s.Restore(c.ctx, c.args[0]) }),
		cli("snapshot restore --yes $0"), nil, route("POST ~/snapshots/$0/restore"),
	}
	// task
	fork = verb{
		lib(func(c call, s *berth.Sandbox) (any, error) {
			created, err := s.Fork(c.ctx, c.args[0], berth.ForkOptions{})
			if err != nil {
				return nil, err
			}
			return nil, created.Close()
		}),
		cli("fork $0"), nil, route(`POST ~/fork {"task":$0}`),
	}
	// task
	create = verb{
		func(c call) error {
			o := c.Options()
			o.Task = c.args[0]
			created, err := berth.Open(c.ctx, o)
			if err != nil {
				return err
			}
			return created.Close()
		},
		cli("create --task $0"), nil, route(`POST /sandboxes {"task":$0}`),
	}
	stop = verb{
		lib(func(c call, s *berth.Sandbox) (any, error) { return nil, s.Stop(c.ctx) }),
		cli("stop"), nil, route("POST ~/stop"),
	}
	recreate = verb{
		lib(func(c call, s *berth.Sandbox) (any, error) { return nil, s.Recreate(c.ctx) }),
		cli("recreate --yes"), nil, nil,
	}
	inspect = verb{
		lib(func(c call, s *berth.Sandbox) (any, error) { return s.Inspect(c.ctx) }),
		cli("inspect"), nil, route("GET ~"),
	}
	listSandboxes = verb{
		lib(func(c call, _ *berth.Sandbox) (any, error) { return berth.List(c.ctx, c.Options()) }),
		cli("ls"), nil, route("GET /sandboxes"),
	}
	audit = verb{
		lib(func(c call, _ *berth.Sandbox) (any, error) {
			return berth.Audit(c.Options(), berth.AuditQuery{Last: 20})
		}),
		cli("audit -n 20"), nil, route("GET ~/audit?limit=20"),
	}
)

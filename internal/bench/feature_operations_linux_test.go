package bench

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"strings"
	"syscall"

	"github.com/creack/pty"

	"github.com/berth/berth"
)

const previewPort = 8000

// withJSON prints the result of a library call as JSON.
func withJSON(fn func(call, *berth.Sandbox) (any, error)) func(call) error {
	return func(c call) error {
		result, err := fn(c, c.sandbox())
		if err != nil {
			return err
		}
		return json.NewEncoder(c.out).Encode(result)
	}
}

func withImageStore(fn func(call, *berth.ImageStore) (any, error)) func(call) error {
	return withJSON(func(c call, _ *berth.Sandbox) (any, error) {
		store, err := berth.OpenImageStore(c.Options())
		if err != nil {
			return nil, err
		}
		return fn(c, store)
	})
}

// withInputFile gives fn the file that its first argument names as input.
func withInputFile(fn func(call) error) func(call) error {
	return func(c call) error {
		file, err := os.Open(c.args[0])
		if err != nil {
			return err
		}
		defer func() { _ = file.Close() }()
		c.in = file
		return fn(c)
	}
}

// withOutputFile writes the output of fn to the file that its second argument names.
func withOutputFile(fn func(call) error) func(call) error {
	return func(c call) error {
		file, err := os.Create(c.args[1])
		if err != nil {
			return err
		}
		defer func() { _ = file.Close() }()
		c.out = file
		return fn(c)
	}
}

// copyResponse sends a GET request, and copies the response's body to the call's output.
func (c call) copyResponse(client *http.Client, address string, configure func(*http.Request)) error {
	request, err := http.NewRequestWithContext(c.ctx, http.MethodGet, address, http.NoBody)
	if err != nil {
		return err
	}
	configure(request)
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	_, err = io.Copy(c.out, response.Body)
	return err
}

func readTerminal(c call) error {
	terminal, err := c.sandbox().OpenTerminal(c.ctx, berth.TerminalOptions{Text: c.args[0]})
	if err != nil {
		return err
	}
	defer func() { _ = terminal.Close() }()
	_, err = io.Copy(c.out, terminal)
	return err
}

func readTerminalOverCLI(c call) error {
	cmd := c.Command("shell", c.args[0])
	terminal, err := pty.Start(cmd)
	if err != nil {
		return err
	}
	defer func() { _ = terminal.Close() }()
	c.onCLI(cmd.Process.Pid)
	if _, err = io.Copy(c.out, terminal); errors.Is(err, syscall.EIO) { // a terminal's end of file
		err = nil
	}
	return errors.Join(err, cmd.Wait())
}

func readTerminalOverHTTP(c call) error {
	address := c.url + "/api/v1/sandboxes/default/terminal?command=" + url.QueryEscape(c.args[0])
	return c.copyResponse(&c.client, address, func(request *http.Request) {
		request.Header = http.Header{"Authorization": {"Bearer " + apiKey}, "Connection": {"Upgrade"}, "Upgrade": {"berth-terminal"}}
	})
}

func downloadFromPort(c call) error {
	dial := func(ctx context.Context, _, _ string) (net.Conn, error) { return c.sandbox().Dial(ctx, previewPort) }
	client := &http.Client{Transport: &http.Transport{DialContext: dial, DisableKeepAlives: true}}
	return c.copyResponse(client, "http://localhost/"+c.args[0], func(*http.Request) {})
}

func downloadFromForward(c call) error {
	cmd := c.Command("forward", fmt.Sprint("0:", previewPort))
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	defer func() {
		_ = cmd.Process.Signal(os.Interrupt)
		_ = cmd.Wait() // which reports the interrupt
	}()
	c.onCLI(cmd.Process.Pid)
	var address string
	if _, err := fmt.Fscan(stdout, &address); err != nil {
		return fmt.Errorf("read the address of berth forward: %w", err)
	}
	return c.copyResponse(&c.client, "http://"+address+"/"+c.args[0], func(*http.Request) {})
}

func downloadFromPreview(c call) error {
	var body strings.Builder
	createPreview := route(fmt.Sprintf(`POST ~/previews {"port":%d}`, previewPort))
	if err := createPreview(call{benchFixture: c.benchFixture, out: &body}); err != nil {
		return err
	}
	var preview struct{ URL string }
	if err := json.Unmarshal([]byte(body.String()), &preview); err != nil {
		return err
	}
	link, err := url.Parse(preview.URL)
	if err != nil {
		return err
	}
	return c.copyResponse(&c.client, c.url+"/"+c.args[0]+"?"+link.RawQuery, func(request *http.Request) { request.Host = link.Host })
}

func forkMany(c call, s *berth.Sandbox) (any, error) {
	count, err := strconv.Atoi(c.args[0])
	if err != nil {
		return nil, err
	}
	forks, err := s.ForkMany(c.ctx, "try", count, berth.ForkOptions{Labels: map[string]string{"role": "try"}})
	var tasks []string
	for _, fork := range forks {
		tasks = append(tasks, fork.Task())
		_ = fork.Close()
	}
	return tasks, err
}

// Each comment names the arguments.
var (
	// host directory, sandbox directory
	uploadTree = operation{"upload", copyIn}
	// sandbox directory, host directory
	downloadTree = operation{"download", copyOut}
	// host file, sandbox file
	uploadFile = operation{"upload", verb{copyIn[viaLibrary], copyIn[viaCLI], nil, withInputFile(route("PUT ~/files?path=$1"))}}
	// sandbox file, host file
	downloadFile = operation{"download", verb{copyOut[viaLibrary], copyOut[viaCLI], nil, withOutputFile(read[viaHTTP])}}
	// directory, pattern
	searchTree = operation{"search", search}
	// text, shell
	streamOutput = operation{"stream", verb{executeIn[viaLibrary], executeIn[viaCLI], nil, func(c call) error {
		c.accept = "application/vnd.berth.frames"
		return executeIn[viaHTTP](c)
	}}}
	// text, shell
	streamOutputEvents = operation{"", verb{viaHTTP: executeIn[viaHTTP]}}
	// text
	streamTerminal = operation{"terminal", verb{readTerminal, readTerminalOverCLI, nil, readTerminalOverHTTP}}
	// path
	fetchPreview = operation{"fetch", verb{downloadFromPort, downloadFromForward, nil, downloadFromPreview}}
	// code
	streamCell = operation{"streamCell", verb{
		lib(func(c call, s *berth.Sandbox) (any, error) {
			_, err := s.RunCode(c.ctx, berth.Code{Text: c.args[0], Stdout: c.out})
			return nil, err
		}),
		cli("code run $0"), nil, route(`POST ~/code {"code":$0,"stream":true}`),
	}}
	// code
	displayCell = operation{"streamCell", verb{
		lib(func(c call, s *berth.Sandbox) (any, error) {
			_, err := s.RunCode(c.ctx, berth.Code{Text: c.args[0], OnResult: func(display berth.CodeDisplay) error {
				_, err := io.WriteString(c.out, display.HTML)
				return err
			}})
			return nil, err
		}),
		cli("code run --json $0"), nil, streamCell.verb[viaHTTP],
	}}
	// code
	runCell = operation{"runCell", verb{
		lib(func(c call, s *berth.Sandbox) (any, error) {
			result, err := s.RunCode(c.ctx, berth.Code{Text: c.args[0]})
			return result.Text(), err
		}),
		cli("code run $0"), tool("execute_code", `{"code":$0,"context":"python"}`), route(`POST ~/code {"code":$0}`),
	}}
	// project directory
	diffProject = operation{"diff", verb{
		lib(func(c call, s *berth.Sandbox) (any, error) {
			_, err := s.Diff(c.ctx, berth.DiffOptions{Patch: c.out})
			return nil, err
		}),
		cli("diff"), nil, route("GET ~/project/patch?mount=$0"),
	}}
	// project directory
	applyProject = operation{"apply", verb{
		withJSON(func(c call, s *berth.Sandbox) (any, error) { return s.Apply(c.ctx, berth.ApplyOptions{}) }),
		cli("apply"), nil, route("POST ~/project/apply?mount=$0 {}"),
	}}
	// project directory
	syncProject = operation{"sync", verb{
		withJSON(func(c call, s *berth.Sandbox) (any, error) { return s.Sync(c.ctx, berth.SyncOptions{}) }),
		cli("sync"), nil, route("POST ~/project/sync?mount=$0 {}"),
	}}
	// name
	saveSnapshot  = operation{"saveSnapshot", snapshot}
	listSnapshots = operation{"listSnapshots", verb{
		withJSON(func(c call, s *berth.Sandbox) (any, error) { return s.Snapshots(c.ctx) }),
		cli("snapshot ls"), nil, route("GET ~/snapshots"),
	}}
	// name
	restoreSnapshot = operation{"restore", restore}
	// count
	createForks = operation{"forkMany", verb{
		withJSON(forkMany), cli("fork --label role=try --count $0 try"), nil,
		func(c call) error {
			return route(`POST ~/forks {"task":"try","labels":{"role":"try"},"count":` + c.args[0] + "}")(c)
		},
	}}
	listForks = operation{"listForks", verb{
		withJSON(func(c call, _ *berth.Sandbox) (any, error) {
			return berth.ListPage(c.ctx, c.Options(), berth.ListQuery{Labels: map[string]string{"role": "try"}})
		}),
		cli("ls --label role=try"), nil, route("GET /sandboxes?label=role=try"),
	}}
	// entries
	denyEntries = operation{"deny", verb{
		lib(func(c call, s *berth.Sandbox) (any, error) { return nil, s.Deny(c.ctx, c.args...) }),
		func(c call) error { return cli("network deny " + strings.Join(c.args, " "))(c) }, nil,
		func(c call) error {
			return route(`POST ~/network/deny {"entries":["` + strings.Join(c.args, `","`) + `"]}`)(c)
		},
	}}
	// text
	startService = operation{"startService", verb{
		withJSON(func(c call, s *berth.Sandbox) (any, error) {
			return s.StartJob(c.ctx, berth.JobSpec{Text: c.args[0], Restart: true})
		}),
		cli("jobs start --restart $0"), tool("terminal", `{"command":$0,"background":true,"restart":true}`),
		route(`POST ~/jobs {"command":$0,"restart":true}`),
	}}
	// archive
	importImage = operation{"importImage", verb{
		withInputFile(withImageStore(func(c call, store *berth.ImageStore) (any, error) { return store.Import(c.ctx, c.in, "imported") })),
		cli("image import $0 imported"), nil, withInputFile(route("PUT /images/archive?name=imported")),
	}}
	// context directory
	buildImage = operation{"buildImage", verb{
		withImageStore(func(c call, store *berth.ImageStore) (any, error) {
			return store.Build(c.ctx, berth.BuildOptions{Name: "built", ContextDir: c.args[0]})
		}),
		cli("build -t built $0"), nil, withTar(true, route("POST /images/build?name=built")),
	}}
	listImages = operation{"listImages", verb{
		withImageStore(func(c call, store *berth.ImageStore) (any, error) { return store.List(c.ctx) }),
		cli("image ls"), nil, route("GET /images"),
	}}
)

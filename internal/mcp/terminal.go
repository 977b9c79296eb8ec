package mcp

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/shellword"
)

// codeTimeout is in seconds.
const codeTimeout = 300

// convertSeconds returns a duration that cannot overflow, nor round to none.
func convertSeconds(n float64) time.Duration {
	const year = 365 * 24 * 3600
	if n <= 0 {
		return 0
	}
	return max(time.Duration(min(n, year)*float64(time.Second)), time.Nanosecond)
}

type terminalArgs struct {
	Command    string  `json:"command" jsonschema:"Shell text."`
	Background bool    `json:"background,omitempty" jsonschema:"Return a session_id at once, for the process tool."`
	Timeout    float64 `json:"timeout,omitempty" min:"0" jsonschema:"Seconds before a foreground command is killed; 180 unless configured."`
	Workdir    string  `json:"workdir,omitempty" jsonschema:"Directory for this call only."`
	PTY        bool    `json:"pty,omitempty" jsonschema:"With background: run on a terminal, for interactive programs."`
	Restart    bool    `json:"restart,omitempty" jsonschema:"With background: restart it after a failure or sandbox stop, until killed."`

	Env map[string]string `json:"env,omitempty" jsonschema:"Variables for this call only."`
	// user is set only from terminalUserArgs.
	user string

	// Hermes' parameters for waking the model, which MCP has no way to do.
	Notify           any `json:"notify,omitempty" unlisted:""`
	NotifyOnComplete any `json:"notify_on_complete,omitempty" unlisted:""`
	WatchPatterns    any `json:"watch_patterns,omitempty" unlisted:""`
	Heartbeat        any `json:"heartbeat,omitempty" unlisted:""`
	// Jobs always persist.
	PersistOnRelease any `json:"persist_on_release,omitempty" unlisted:""`
}

// terminalUserArgs are the terminal tool's under Options.AllowsUser.
type terminalUserArgs struct {
	terminalArgs
	User string `json:"user,omitempty" jsonschema:"Run as this user, such as root, who has a shell of its own."`
}

type commandResult struct {
	resultNotices
	Output string `json:"output"`
	// ExitCode is null for a job that has only been started.
	ExitCode       *int   `json:"exit_code"`
	Cwd            string `json:"cwd,omitempty"`
	TimedOut       bool   `json:"timed_out,omitempty"`
	Truncated      bool   `json:"truncated,omitempty"`
	TotalBytes     int64  `json:"output_total_bytes,omitempty"`
	FullOutputPath string `json:"full_output_path,omitempty"`
	SessionID      string `json:"session_id,omitempty"`
	PID            int    `json:"pid,omitempty"`
	Hint           string `json:"hint,omitempty"`
}

func (s *session) newTerminalTool() Tool {
	const description = "Run a shell command in the sandbox. The working directory, variables, functions and aliases carry over " +
		"to later calls. stdin is empty, and stderr is merged into output. Long output keeps its head and tail, " +
		"with the whole of it in a file. Use background for servers and long or interactive work."
	if s.options.AllowsUser {
		return newSandboxTool(s, "terminal", description, EffectExecute, runTerminalAsUser)
	}
	return newSandboxTool(s, "terminal", description, EffectExecute, runTerminalTool)
}

func runTerminalAsUser(ctx context.Context, p sandboxContext, args terminalUserArgs) (commandResult, error) {
	args.user = args.User
	return runTerminalTool(ctx, p, args.terminalArgs)
}

func runTerminalTool(ctx context.Context, p sandboxContext, args terminalArgs) (commandResult, error) {
	args.Workdir = p.project.mapPath(args.Workdir)
	for name, value := range args.Env {
		if err := p.CheckMasks(ctx, value); err != nil {
			return commandResult{}, fmt.Errorf("env %.80q: %w", name, err)
		}
	}
	switch {
	case strings.TrimSpace(args.Command) == "":
		return commandResult{}, errors.New("command is empty; give the shell text to run")
	case args.PTY && !args.Background:
		return commandResult{}, errors.New("pty needs background: true; then use the process tool to read and type")
	case args.Restart && !args.Background:
		return commandResult{}, errors.New("restart needs background: true")
	case !args.Background:
		return runCommand(ctx, p, berth.Command{
			Text: args.Command, Workdir: args.Workdir, Env: args.Env, User: args.user, Timeout: convertSeconds(args.Timeout),
		})
	}
	job, err := p.StartJob(ctx, berth.JobSpec{
		Text: args.Command, Shell: p.shell, Workdir: args.Workdir, Env: args.Env, User: args.user, PTY: args.PTY, Restart: args.Restart,
	})
	res := commandResult{Output: "Background process started", SessionID: job.ID, PID: job.PID, Cwd: p.MaskJob(job).Cwd}
	res.Hint = p.project.explainHostPath(args.Command)
	if args.Notify != nil || args.NotifyOnComplete != nil || args.WatchPatterns != nil || args.Heartbeat != nil {
		res.Hint += `No notification will come. Call process with action "wait", and a pattern if you are waiting for output.`
	}
	res.Hint = strings.TrimSpace(res.Hint)
	return res, err
}

func runCommand(ctx context.Context, p sandboxContext, c berth.Command) (commandResult, error) {
	c.Shell = p.shell
	c.MergeStderr = true
	c.Mask = true
	c.MaxOutput = maxOutput
	result, err := p.Exec(ctx, c)
	result = p.MaskResult(result)
	res := commandResult{
		resultNotices: resultNotices{result.Notices}, Output: result.Stdout.Text, ExitCode: &result.ExitCode, Cwd: result.Cwd,
		TimedOut: result.TimedOut,
	}
	res.Hint = p.project.explainHostPath(c.Text)
	if out := fitOutput(ctx, p, result.Stdout); out.Truncated {
		res.Output = out.Text
		res.Truncated = true
		res.TotalBytes = out.Size
		res.FullOutputPath = out.Path
		if out.Path != "" {
			res.Hint += "Page through full_output_path with read_file, or search it with search_files. "
		}
	}
	if result.TimedOut {
		res.Hint += fmt.Sprintf("Killed after %v. Raise timeout, or use terminal with background.", result.Duration.Round(100*time.Millisecond))
	}
	res.Hint = strings.TrimSpace(res.Hint)
	return res, err
}

// fitOutput truncates output, which was captured with a limit of maxOutput, to that many bytes of JSON.
func fitOutput(ctx context.Context, p sandboxContext, out berth.Output) berth.Output {
	if len(out.Text) < maxOutput/len(`"\u0000"`) || measureJSON(out.Text) <= maxOutput {
		return out
	}
	if !out.Truncated { // The guest has saved no file.
		out.Path = saveOutput(ctx, p.Files(berth.FileOptions{}), out.Text)
	}
	captured := out.Text
	// Ends of this size exclude the marker in a truncated capture, whose own ends each lack less than a character.
	maxEnds := min(len(captured), maxOutput-4*utf8.UTFMax)
	findLargest(maxEnds, maxOutput, func(size int) any {
		out.Text = joinEnds(captured, size, out.Size, out.Path)
		return out.Text
	})
	out.Truncated = true
	return out
}

type codeArgs struct {
	Code     string  `json:"code" jsonschema:"Source code."`
	Language string  `json:"language,omitempty" enum:"python,node,shell" jsonschema:"Default python."`
	Timeout  float64 `json:"timeout,omitempty" min:"0" jsonschema:"Seconds; default 300."`
	Context  string  `json:"context,omitempty" jsonschema:"Any name. Calls with one name share a python or node interpreter."`
	Reset    bool    `json:"reset,omitempty" jsonschema:"With context: discard its variables first."`
}

type codeResult struct {
	commandResult
	Status   string  `json:"status"`
	Duration float64 `json:"duration_seconds"`
	// The following are those of a call in a context.
	Result    string `json:"result,omitempty"`
	Error     string `json:"error,omitempty"`
	StateLost bool   `json:"state_lost,omitempty"`
	images    []imageResult
}

func (s *session) newCodeTool() Tool {
	tool := newSandboxTool(s, "execute_code", "Run Python, Node or shell source in the sandbox, in the shell's directory and environment, "+
		"and return what it prints. Each run is a new process, unless it names a context. A context works like a notebook: variables "+
		"persist, and the last expression and plots are returned.", EffectExecute, executeCode)
	tool.spec.OutputSchema = nil // a result with images has no structured content
	return tool
}

func executeCode(ctx context.Context, p sandboxContext, args codeArgs) (codeResult, error) {
	if strings.TrimSpace(args.Code) == "" {
		return codeResult{}, errors.New("code is empty; give the source to run")
	}
	if args.Context != "" {
		return runInContext(ctx, p, args)
	}
	startTime := time.Now()
	result, err := runCommand(ctx, p,
		berth.Command{Text: buildProgramCommand(args.Language, args.Code), Timeout: convertSeconds(cmp.Or(args.Timeout, codeTimeout))})
	res := codeResult{commandResult: result, Status: "success", Duration: float64(time.Since(startTime).Milliseconds()) / 1000}
	if result.TimedOut {
		res.Status = "timeout"
	} else if *result.ExitCode != 0 {
		res.Status = "error"
	}
	return res, err
}

// moduleSyntaxPattern finds what Node accepts only in an ES module.
var moduleSyntaxPattern = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?m)^(import\s*[\w{*'"]|export\s|(for )?await\s|(const|let|var)\s[^=]*=\s*\(?await\s)`)
})

// multiprocessingPattern finds Python whose worker processes read the program again, and so need it in a file.
var multiprocessingPattern = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`multiprocessing|ProcessPool`) })

// buildProgramCommand returns shell text that runs source. An interpreter reads it from stdin, so
// no file is left behind and imports start at the working directory.
func buildProgramCommand(language, source string) string {
	interpreter := "python3 -u -"
	switch {
	case language == "shell":
		return `(\eval ` + shellword.Quote(source) + ")"
	case language != "node" && multiprocessingPattern().MatchString(source):
		interpreter = `(d=$(mktemp -d) || exit; trap 'rm -rf "$d"' EXIT; cat >"$d/main.py" && PYTHONPATH=$PWD${PYTHONPATH:+:$PYTHONPATH} python3 -u "$d/main.py")`
	case language == "node" && moduleSyntaxPattern().MatchString(source):
		// A module has no require of its own, which code with a top-level await often needs.
		interpreter = `node --input-type=module --import 'data:text/javascript,import m from "node:module";globalThis.require=m.createRequire(process.cwd()+"/")' -`
	case language == "node":
		interpreter = "node -"
	}
	end := "END_" + rand.Text()[:12]
	return interpreter + " <<'" + end + "'\n" + source + "\n" + end
}

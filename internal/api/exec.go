package api

import (
	"bytes"
	"cmp"
	"errors"
	"time"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/manager"
	"github.com/berth/berth/internal/wire"
)

func listExecRoutes() []route {
	return []route{
		newRoute("POST /sandboxes/{task}/exec", "exec", "Run a command in a shell that keeps its state; hanging up ends it",
			withSandbox(execCommand)).
			streamsOutput(map[string]any{"stdout": output{}, "stderr": output{}, "exit": manager.ExecResult{}}),
	}
}

type command struct {
	Command        string   `json:"command" required:"true" doc:"Shell text, of at most 8 MiB."`
	Shell          string   `json:"shell" doc:"Names the shell. Each has a state of its own."`
	Workdir        string   `json:"workdir" doc:"The directory of this command alone."`
	User           string   `json:"user" doc:"NAME or UID, with an optional :GROUP, in place of the sandbox's own user."`
	TimeoutSeconds *float64 `json:"timeout_seconds" doc:"0 is no limit. It defaults to terminal.timeout."`
	Stdin          string   `json:"stdin"`
	MergeStderr    bool     `json:"merge_stderr" doc:"Send stderr to stdout, in the order written."`
	MaxOutput      int      `json:"max_output" doc:"Bytes of each stream to return, as its head and tail: 1 MiB by default, 4 MiB at most."`
	Mask           bool     `json:"mask" doc:"Hide the values of forwarded variables."`
	Encoding       encoding `json:"encoding" enum:"utf-8,base64" doc:"Of stdin and the output. In utf-8, stray bytes become U+FFFD."`
	Stream         bool     `json:"stream" doc:"Answer with server-sent events, which hold all of the output."`

	Env map[string]string `json:"env" doc:"Variables for this command alone."`
}

func (in command) isMasked() bool { return in.Mask }

func (in command) buildCommand() (c berth.Command, err error) {
	c = berth.Command{
		Text: in.Command, Shell: in.Shell, Workdir: in.Workdir, User: in.User, Env: in.Env,
		MergeStderr: in.MergeStderr, MaxOutput: in.MaxOutput, Mask: in.Mask,
	}
	if in.Command == "" {
		return c, newInvalidError("the field command is required")
	}
	if err := checkMaxOutput(in.MaxOutput); err != nil {
		return c, err
	}
	stdin, err := in.Encoding.decode(in.Stdin)
	if err != nil {
		return c, err
	}
	if len(stdin) > 0 {
		c.Stdin = bytes.NewReader(stdin)
	}
	c.Timeout, err = parseCallTimeout(in.TimeoutSeconds)
	return c, err
}

func checkMaxOutput(maxOutput int) error {
	if maxOutput < 0 || maxOutput > wire.MaxCapture {
		return newInvalidError("max_output must be from 0 to %d, not %d; set stream for all of the output", wire.MaxCapture, maxOutput)
	}
	return nil
}

// parseCallTimeout converts timeout_seconds to berth.Command.Timeout: nil is the default, and 0 is no limit.
func parseCallTimeout(seconds *float64) (time.Duration, error) {
	if seconds == nil {
		return 0, nil
	}
	timeout, err := parseSeconds("timeout_seconds", *seconds)
	return cmp.Or(timeout, -1), err
}

func execCommand(c *call, s *berth.Sandbox, in command) (manager.ExecResult, error) {
	cmd, err := in.buildCommand()
	if err != nil {
		return manager.ExecResult{}, err
	}
	mask := getMasker(s, in)
	if !in.Stream {
		res, err := s.Exec(c.ctx, cmd)
		return encodeResult(mask.MaskResult(res), in.Encoding), err
	}
	events := c.newOutputStream()
	stdout := events.newOutputWriter("stdout", in.Encoding)
	stderr := events.newOutputWriter("stderr", in.Encoding)
	cmd.Stdout = stdout
	cmd.Stderr = stderr
	res, err := s.Exec(c.ctx, cmd)
	flushErr := errors.Join(stdout.Flush(), stderr.Flush())
	err = cmp.Or(err, flushErr)
	if err == nil {
		res.Stdout.Size = stdout.Size
		res.Stderr.Size = stderr.Size
		err = events.send("exit", -1, encodeResult(mask.MaskResult(res), in.Encoding))
	}
	return manager.ExecResult{}, events.end(maskFailure(mask, err))
}

func encodeResult(result berth.Result, e encoding) manager.ExecResult {
	result.Stdout.Text = e.encode(result.Stdout.Text)
	result.Stderr.Text = e.encode(result.Stderr.Text)
	return manager.NewExecResult(result)
}

package api

import (
	"errors"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/manager"
)

func listCodeRoutes() []route {
	const contexts = "/sandboxes/{task}/contexts"
	return []route{
		newRoute("POST /sandboxes/{task}/code", "runCode", "Run code in a context that keeps its variables; hanging up interrupts it",
			withSandbox(runCode)).
			withEvents(map[string]any{"stdout": output{}, "stderr": output{}, "result": berth.CodeDisplay{}, "exit": manager.CodeResult{}}),
		newRoute("GET "+contexts, "listContexts", "List a user's code contexts, the oldest first", withSandbox(listContexts)),
		newRoute("POST "+contexts, "createContext", "Create a code context, and start its interpreter",
			withSandbox(createContext)).withCreatedStatus(),
		newRoute("POST "+contexts+"/{context}/restart", "restartContext", "Discard a code context's variables", withSandbox(restartContext)),
		newRoute("POST "+contexts+"/{context}/interrupt", "interruptContext", "Interrupt a context's code", withSandbox(interruptContext)),
		newRoute("DELETE "+contexts+"/{context}", "deleteContext", "Delete a code context, and end its interpreter", withSandbox(deleteContext)),
	}
}

type codeRequest struct {
	Code           string            `json:"code" required:"true" doc:"Source code, of at most 8 MiB."`
	Language       string            `json:"language" enum:"python,node,typescript" doc:"It defaults to the context's, else to python."`
	Context        string            `json:"context" doc:"It defaults to the language's name. Any other must exist, unless language is set."`
	User           string            `json:"user" doc:"NAME or UID, with an optional :GROUP. Each user has contexts of its own."`
	Env            map[string]string `json:"env" doc:"Variables for this call alone."`
	TimeoutSeconds *float64          `json:"timeout_seconds" doc:"0 is no limit. It defaults to terminal.timeout."`
	MaxOutput      int               `json:"max_output" doc:"Bytes of each stream to return: 1 MiB by default, 4 MiB at most."`
	Mask           bool              `json:"mask" doc:"Hide the values of forwarded variables."`
	Stream         bool              `json:"stream" doc:"Answer with server-sent events, which hold all of the output and the results."`
}

func (in codeRequest) isMasked() bool { return in.Mask }

func (in codeRequest) buildCode() (code berth.Code, err error) {
	code = berth.Code{
		Text: in.Code, Language: in.Language, Context: in.Context, User: in.User, Env: in.Env, MaxOutput: in.MaxOutput, Mask: in.Mask,
	}
	if in.Code == "" {
		return code, newInvalidError("the field code is required")
	}
	if err := checkMaxOutput(in.MaxOutput); err != nil {
		return code, err
	}
	code.Timeout, err = parseCallTimeout(in.TimeoutSeconds)
	return code, err
}

func runCode(c *call, s *berth.Sandbox, in codeRequest) (manager.CodeResult, error) {
	code, err := in.buildCode()
	if err != nil {
		return manager.CodeResult{}, err
	}
	mask := getMasker(s, in)
	if !in.Stream {
		result, err := s.RunCode(c.ctx, code)
		result.Notices = mask.MaskTexts(result.Notices)
		return manager.NewCodeResult(result), err
	}
	events := c.newStream()
	stdout := events.newOutputWriter("stdout", utf8Encoding)
	stderr := events.newOutputWriter("stderr", utf8Encoding)
	code.Stdout = stdout
	code.Stderr = stderr
	code.OnResult = func(display berth.CodeDisplay) error { return events.send("result", -1, display) }
	result, err := s.RunCode(c.ctx, code)
	if err == nil {
		err = errors.Join(stdout.Flush(), stderr.Flush())
	}
	if err == nil {
		result.Stdout.Size = stdout.Size
		result.Stderr.Size = stderr.Size
		result.Notices = mask.MaskTexts(result.Notices)
		err = events.send("exit", -1, manager.NewCodeResult(result))
	}
	return manager.CodeResult{}, events.end(maskFailure(mask, err))
}

type contextUser struct {
	User string `query:"user" doc:"The user whose contexts these are. It defaults to the sandbox's own."`
}

func (in contextUser) buildRef(c *call) berth.CodeContextRef {
	return berth.CodeContextRef{Name: c.r.PathValue("context"), User: in.User}
}

type contextList struct {
	Contexts []berth.CodeContext `json:"contexts"`
}

func listContexts(c *call, s *berth.Sandbox, in contextUser) (contextList, error) {
	contexts, err := s.ListContexts(c.ctx, in.User)
	return contextList{contexts}, err
}

type newContext struct {
	Name     string `json:"name" doc:"At most 64 letters, digits, dots, hyphens and underscores. By default one is generated."`
	Language string `json:"language" enum:"python,node,typescript" doc:"It defaults to python."`
	Cwd      string `json:"cwd" doc:"The directory in which the interpreter starts. It defaults to the shell's."`
	Shell    string `json:"shell" doc:"The shell whose exported variables the interpreter starts with."`
	User     string `json:"user" doc:"NAME or UID, with an optional :GROUP, in place of the sandbox's own user."`
}

func createContext(c *call, s *berth.Sandbox, in newContext) (berth.CodeContext, error) {
	return s.CreateContext(c.ctx, berth.CodeContextSpec(in))
}

func restartContext(c *call, s *berth.Sandbox, in contextUser) (berth.CodeContext, error) {
	return s.RestartContext(c.ctx, in.buildRef(c))
}

func interruptContext(c *call, s *berth.Sandbox, in contextUser) (none, error) {
	return none{}, s.InterruptContext(c.ctx, in.buildRef(c))
}

func deleteContext(c *call, s *berth.Sandbox, in contextUser) (none, error) {
	return none{}, s.DeleteContext(c.ctx, in.buildRef(c))
}

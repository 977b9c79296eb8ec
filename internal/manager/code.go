package manager

import "github.com/berth/berth"

// CodeResult is the JSON of a call in a code context, in `berth code run --json` and over HTTP.
type CodeResult struct {
	Context        string              `json:"context"`
	Stdout         string              `json:"stdout"`
	Stderr         string              `json:"stderr"`
	Results        []berth.CodeDisplay `json:"results" doc:"The last expression, plots and displayed values, in the order produced."`
	Error          *berth.CodeError    `json:"error,omitempty" doc:"Absent if the code ran to its end."`
	ExecutionCount int                 `json:"execution_count"`
	Interrupted    bool                `json:"interrupted"`
	StateLost      bool                `json:"state_lost" doc:"The variables of earlier calls are gone."`
	CallSummary
}

// NewCodeResult converts the library's result.
func NewCodeResult(result berth.CodeResult) CodeResult {
	return CodeResult{
		Context:        result.Context,
		Stdout:         result.Stdout.Text,
		Stderr:         result.Stderr.Text,
		Results:        append([]berth.CodeDisplay{}, result.Results...),
		Error:          result.Error,
		ExecutionCount: result.ExecutionCount,
		Interrupted:    result.Interrupted,
		StateLost:      result.StateLost,
		CallSummary:    newCallSummary(result.Stdout, result.Stderr, result.Duration, result.TimedOut, result.Notices),
	}
}

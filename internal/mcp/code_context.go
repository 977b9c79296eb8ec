package mcp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/berth/berth"
)

const (
	// maxImageCount bounds the images of one result, each of which stays in the model's conversation.
	maxImageCount = 8
	// maxContextText bounds a context's result and its traceback, in bytes of JSON. Its two streams share the rest of maxOutput.
	maxContextText = 7_000
)

// runInContext is execute_code in an interpreter that keeps its variables.
func runInContext(ctx context.Context, p sandboxContext, args codeArgs) (codeResult, error) {
	if args.Language == "shell" {
		return codeResult{}, errors.New("a context runs python or node; the terminal tool keeps a shell's state")
	}
	if args.Reset {
		if err := p.DeleteContext(ctx, berth.CodeContextRef{Name: args.Context}); err != nil && !errors.Is(err, berth.ErrNotFound) {
			return codeResult{}, err
		}
	}
	const maxStream = (maxOutput - 2*maxContextText) / 2
	code := berth.Code{
		Text: args.Code, Language: args.Language, Context: args.Context, Shell: p.shell,
		Timeout: convertSeconds(cmp.Or(args.Timeout, codeTimeout)), MaxOutput: maxStream, Mask: true,
	}
	execResult, err := p.RunCode(ctx, code)
	if errors.Is(err, berth.ErrNotFound) && code.Language == "" {
		code.Language = "python"
		execResult, err = p.RunCode(ctx, code)
	}
	if err != nil {
		return codeResult{}, err
	}
	result := codeResult{
		Status: "success", Duration: float64(execResult.Duration.Milliseconds()) / 1000, StateLost: execResult.StateLost,
		Output: execResult.Stdout.Text + execResult.Stderr.Text, ExitCode: new(execResult.ExitCode()), TimedOut: execResult.TimedOut,
		Hint: strings.TrimSpace(p.project.explainHostPath(args.Code)), list: p.MaskTexts(execResult.Notices),
	}
	if execResult.Stdout.Truncated || execResult.Stderr.Truncated {
		result.Truncated = true
		result.TotalBytes = execResult.Stdout.Size + execResult.Stderr.Size
		result.FullOutputPath = cmp.Or(execResult.Stdout.Path, execResult.Stderr.Path)
	}
	if execResult.Error != nil {
		result.Status = "error"
		result.Error = truncateMiddle(execResult.Error.Traceback, maxContextText)
	}
	if execResult.TimedOut {
		result.Status = "timeout"
	}
	result.addDisplays(execResult.Results)
	return result, nil
}

// addDisplays sets the texts and the images of the result.
func (r *codeResult) addDisplays(displays []berth.CodeDisplay) {
	var texts []string
	for index, display := range displays {
		texts = append(texts, display.Text)
		image := imageResult{data: display.PNG, mediaType: "image/png", path: fmt.Sprintf("result %d", index+1)}
		if len(image.data) == 0 {
			image.data = display.JPEG
			image.mediaType = "image/jpeg"
		}
		switch {
		case len(image.data) == 0:
		case len(r.images) == maxImageCount:
			r.list = append(r.list, fmt.Sprintf("%s is omitted; a call returns at most %d images", image.path, maxImageCount))
		default:
			if err := image.check(); err != nil {
				r.list = append(r.list, err.Error())
			} else {
				r.images = append(r.images, image)
			}
		}
	}
	r.Result = truncateMiddle(strings.Join(texts, "\n"), maxContextText)
}

func (r codeResult) listImages() []imageResult { return r.images }

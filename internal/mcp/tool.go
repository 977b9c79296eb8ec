package mcp

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/berth/berth/internal/gostack"
)

// progressInterval is how often progress is sent to a client that requested it.
const progressInterval = time.Second

// Effect is what a tool may do, by which a client decides whether to ask the user first.
type Effect int

// The effects, from the widest.
const (
	// EffectExecute may do anything, the network included.
	EffectExecute Effect = iota
	// EffectModify may overwrite or delete.
	EffectModify
	// EffectAdd destroys nothing.
	EffectAdd
	// EffectRead changes nothing.
	EffectRead
)

// Tool is something that a model may call.
type Tool struct {
	spec *sdk.Tool
	run  func(ctx context.Context, arguments json.RawMessage) (any, error)
}

// NewTool creates a tool whose parameters are the JSON fields of the struct In. A
// field is required unless it is omitempty. Its jsonschema tag describes it, an
// enum tag lists its values between commas, and a min tag bounds it. Out must encode as a
// JSON object. An error reaches the model as text, so it should say how to fix the call.
func NewTool[In, Out any](name, description string, effect Effect, run func(context.Context, In) (Out, error)) Tool {
	schema := buildInputSchema[In]()
	return Tool{
		spec: &sdk.Tool{Name: name, Description: description, InputSchema: schema, Annotations: &sdk.ToolAnnotations{
			ReadOnlyHint: effect == EffectRead, IdempotentHint: effect == EffectRead,
			DestructiveHint: new(effect <= EffectModify), OpenWorldHint: new(effect == EffectExecute),
		}, Meta: sdk.Meta{
			// Claude Code otherwise hides the tool behind its tool search, and rejects a result of over 25,000 tokens.
			"anthropic/alwaysLoad": true, "anthropic/maxResultSizeChars": maxResult,
		}},
		run: func(ctx context.Context, arguments json.RawMessage) (any, error) {
			var in In
			if err := decodeArguments(schema, arguments, &in); err != nil {
				return nil, err
			}
			return run(ctx, in)
		},
	}
}

// newSandboxTool is NewTool for one that works in the sandbox.
func newSandboxTool[In, Out any](
	s *session, name, description string, effect Effect, run func(context.Context, sandboxContext, In) (Out, error),
) Tool {
	tool := NewTool(name, description, effect, func(ctx context.Context, in In) (out Out, err error) {
		p, err := s.openSandbox(ctx)
		if err != nil {
			return out, fmt.Errorf("the sandbox cannot be opened: %w", err)
		}
		out, err = run(ctx, p, in)
		return out, p.MaskError(err)
	})
	if schema := buildOutputSchema[Out](); schema != nil {
		tool.spec.OutputSchema = schema
	}
	return tool
}

// resultNotices is part of a result that has notices of its own.
type resultNotices struct{ list []string }

func (n resultNotices) drainNotices() []string { return n.list }

func (s *session) newToolHandler(tool Tool) sdk.ToolHandler {
	return func(ctx context.Context, req *sdk.CallToolRequest) (result *sdk.CallToolResult, _ error) {
		defer func() {
			if p := recover(); p != nil {
				result = buildToolResult(nil, fmt.Errorf("internal error in Berth: %v", p), nil)
			}
		}()
		gostack.Grow() // the library starts a goroutine for each call
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(s.lifetime, cancel)()
		if token := req.Params.GetProgressToken(); token != nil {
			defer s.reportProgress(ctx, req.Session, token)()
		}
		out, err := tool.run(ctx, req.Params.Arguments)
		if ctx.Err() != nil { // the client ignores this result, so the notices wait for the next
			return buildToolResult(nil, ctx.Err(), nil), nil
		}
		return buildToolResult(out, err, s.drainNotices()), nil
	}
}

// reportProgress tells the client that a call is running, which also resets its timeout.
func (s *session) reportProgress(ctx context.Context, client *sdk.ServerSession, token any) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	startTime := time.Now()
	ended := make(chan struct{})
	first := time.AfterFunc(progressInterval, func() {
		defer close(ended)
		for tick := time.Tick(progressInterval); ctx.Err() == nil; {
			s.mu.Lock()
			message := cmp.Or(s.status, "running for "+time.Since(startTime).Round(time.Second).String())
			s.mu.Unlock()
			_ = client.NotifyProgress(ctx,
				&sdk.ProgressNotificationParams{ProgressToken: token, Progress: time.Since(startTime).Seconds(), Message: message})
			select {
			case <-tick:
			case <-ctx.Done():
			}
		}
	})
	return func() {
		cancel()
		if !first.Stop() {
			<-ended // no progress may follow the result
		}
	}
}

// buildToolResult gives a result both as structured content and as its JSON text, since
// clients show a model either one.
func buildToolResult(out any, err error, notices []string) *sdk.CallToolResult {
	if n, ok := out.(interface{ drainNotices() []string }); ok {
		notices = append(notices, n.drainNotices()...)
	}
	newTextContent := func(first string) sdk.Content {
		return &sdk.TextContent{Text: strings.Join(append([]string{first}, fitNotices(notices)...), "\nNotice: ")}
	}
	if p, ok := out.(imageResult); ok && err == nil {
		// With structured content beside it, some clients would drop the image.
		return &sdk.CallToolResult{Content: []sdk.Content{&sdk.ImageContent{Data: p.data, MIMEType: p.mediaType}, newTextContent(p.path)}}
	}
	var object []byte
	if err == nil {
		object, err = encodeJSON(out)
	}
	if err == nil && len(object) > maxFields {
		var notice string
		if object, notice, err = fitObject(object); err == nil {
			notices = append(notices, notice)
		}
	}
	if err != nil {
		return &sdk.CallToolResult{IsError: true, Content: []sdk.Content{newTextContent(truncateMiddle(err.Error(), maxError))}}
	}
	if fields, ok := bytes.CutSuffix(object, []byte("}")); ok && len(notices) > 0 {
		list, _ := encodeJSON(fitNotices(notices)) // strings always encode
		if len(fields) > 1 {
			fields = append(fields, ',')
		}
		object = fmt.Appendf(fields, `"notices":%s}`, list)
	}
	result := &sdk.CallToolResult{StructuredContent: json.RawMessage(object), Content: []sdk.Content{&sdk.TextContent{Text: string(object)}}}
	if source, ok := out.(interface{ listImages() []imageResult }); ok {
		for _, p := range source.listImages() {
			result.Content = append(result.Content, &sdk.ImageContent{Data: p.data, MIMEType: p.mediaType})
			result.StructuredContent = nil // as for an image alone
		}
	}
	return result
}

// encodeJSON leaves <, > and & as they are, for the model to read.
func encodeJSON(v any) ([]byte, error) {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(v)
	return bytes.TrimSpace(text.Bytes()), err
}

// Package scriptedmodel stands in for a model behind Anthropic's Messages API and OpenAI's Responses API.
package scriptedmodel

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
)

// Call is a call of a tool. Server names the MCP server, and is empty for one of the agent's own tools.
type Call struct {
	Server, Name string
	Arguments    map[string]any
}

// Transcript is the last request that offered tools, which has the whole conversation.
type Transcript struct {
	Header http.Header
	Body   string
	// ToolNames are the tools that it offered, and Results are the results of calls that it had.
	ToolNames, Results []string
}

// Model is an http.Handler that makes Calls in order, and records what it is sent.
type Model struct {
	Calls []Call

	mu         sync.Mutex
	transcript Transcript
}

// GetTranscript returns what the model has been sent.
func (m *Model) GetTranscript() Transcript {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.transcript
}

// SetCalls replaces Calls while the model is serving.
func (m *Model) SetCalls(calls []Call) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.Calls = calls
}

type args = map[string]any

// modelRequest has the fields of both APIs that Model reads.
type modelRequest struct {
	Tools    []offeredTool
	Messages []struct{ Content json.RawMessage }
	Input    []struct {
		Type   string
		Output json.RawMessage
		Tools  []offeredTool
	}
}

type offeredTool struct {
	Name, Type   string
	DeferLoading bool `json:"defer_loading"`
	// Tools are the members of a namespace.
	Tools []offeredTool
}

func listToolNames(prefix string, tools []offeredTool) (names []string) {
	for _, tool := range tools {
		if tool.Type == "namespace" {
			names = append(names, listToolNames(tool.Name+"__", tool.Tools)...)
		} else if !tool.DeferLoading {
			names = append(names, prefix+tool.Name)
		}
	}
	return names
}

// extractText returns content, which is a string or a list of blocks, as text.
func extractText(content json.RawMessage) string {
	var text string
	var blocks []struct{ Text string }
	if json.Unmarshal(content, &text) != nil && json.Unmarshal(content, &blocks) == nil {
		for _, block := range blocks {
			text += block.Text
		}
	}
	return text
}

func (r modelRequest) listResults() (results []string) {
	for _, message := range r.Messages {
		var blocks []struct {
			Type    string
			Content json.RawMessage
		}
		_ = json.Unmarshal(message.Content, &blocks) // Content that is a string has no results.
		for _, block := range blocks {
			if block.Type == "tool_result" {
				results = append(results, extractText(block.Content))
			}
		}
	}
	for _, item := range r.Input {
		if item.Type == "function_call_output" {
			results = append(results, extractText(item.Output))
		}
	}
	return results
}

func (m *Model) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	writeResponse := map[string]func(io.Writer, int, *Call){
		"/v1/messages": writeAnthropicResponse, "/v1/responses": writeOpenAIResponse,
	}[r.URL.Path]
	body, err := io.ReadAll(r.Body)
	var request modelRequest
	if writeResponse == nil || err != nil || json.Unmarshal(body, &request) != nil {
		http.NotFound(w, r)
		return
	}
	for _, item := range request.Input {
		request.Tools = append(request.Tools, item.Tools...)
	}
	results := request.listResults()
	var next *Call
	if len(request.Tools) > 0 {
		m.mu.Lock()
		m.transcript = Transcript{Header: r.Header, Body: string(body), ToolNames: listToolNames("", request.Tools), Results: results}
		if len(results) < len(m.Calls) {
			next = &m.Calls[len(results)]
		}
		m.mu.Unlock()
	}
	w.Header().Set("Content-Type", "text/event-stream")
	writeResponse(w, len(results), next)
}

func encodeJSON(value any) string {
	var text strings.Builder
	if err := json.NewEncoder(&text).Encode(value); err != nil {
		panic(err)
	}
	return strings.TrimSpace(text.String())
}

func writeEvent(w io.Writer, eventType string, fields args) {
	fields["type"] = eventType
	_, _ = fmt.Fprintf(w, "event: %s\ndata: %s\n\n", eventType, encodeJSON(fields))
}

// writeAnthropicResponse streams a call, or the final text if call is nil.
func writeAnthropicResponse(w io.Writer, index int, call *Call) {
	block := args{"type": "text", "text": ""}
	delta := args{"type": "text_delta", "text": "done"}
	stopReason := "end_turn"
	if call != nil {
		name := call.Name
		if call.Server != "" {
			name = "mcp__" + call.Server + "__" + name
		}
		block = args{"type": "tool_use", "id": fmt.Sprint("toolu_", index), "name": name, "input": args{}}
		delta = args{"type": "input_json_delta", "partial_json": encodeJSON(call.Arguments)}
		stopReason = "tool_use"
	}
	usage := args{"input_tokens": 1, "output_tokens": 1}
	writeEvent(w, "message_start", args{"message": args{
		"id": fmt.Sprint("msg_", index), "type": "message", "role": "assistant", "model": "scripted", "content": []any{}, "usage": usage,
	}})
	writeEvent(w, "content_block_start", args{"index": 0, "content_block": block})
	writeEvent(w, "content_block_delta", args{"index": 0, "delta": delta})
	writeEvent(w, "content_block_stop", args{"index": 0})
	writeEvent(w, "message_delta", args{"delta": args{"stop_reason": stopReason}, "usage": usage})
	writeEvent(w, "message_stop", args{})
}

// writeOpenAIResponse streams a call, or the final text if call is nil.
func writeOpenAIResponse(w io.Writer, index int, call *Call) {
	item := args{"type": "message", "role": "assistant", "content": []args{{"type": "output_text", "text": "done"}}}
	if call != nil {
		item = args{"type": "function_call", "call_id": fmt.Sprint("call_", index), "name": call.Name, "arguments": encodeJSON(call.Arguments)}
		if call.Server != "" {
			item["namespace"] = "mcp__" + call.Server
		}
	}
	response := args{"id": fmt.Sprint("resp_", index)}
	writeEvent(w, "response.created", args{"response": response})
	writeEvent(w, "response.output_item.done", args{"item": item})
	writeEvent(w, "response.completed", args{"response": response})
}

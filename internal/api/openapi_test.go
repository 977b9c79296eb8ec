package api

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/gateway"
	"github.com/berth/berth/internal/kanban"
	"github.com/berth/berth/internal/kanban/dispatch"
	"github.com/berth/berth/internal/manager"
	"github.com/berth/berth/internal/preview"
	"github.com/berth/berth/internal/profile"
	"github.com/berth/berth/internal/service"
	"github.com/berth/berth/internal/service/logs"
	"github.com/berth/berth/internal/testbed"
)

var update = flag.Bool("update", false, "write openapi.json from the routes")

const (
	apiDescription = "One profile's sandboxes, with their commands, jobs and files, and the task boards. " +
		"A request is rejected if it has an unknown field or parameter, an empty selector such as task, " +
		"or two values for a single-valued parameter. " +
		"A /bulk route responds with 200, and with an error and a code for each sandbox that failed. " +
		"A download that fails midway aborts the connection."
	framesDescription = " For large or binary output, accept " + outputFramesType + ". The response is then a sequence of frames: " +
		"a one-byte kind, a four-byte big-endian length, and the payload. Kinds 1 and 2 are the raw bytes of stdout and stderr. " +
		`Kind 0 is any other event, as {"event": "exit", "data": ...}, or an empty keepalive.`
	sessionDescription = "A dashboard session, or the private server's key. Other servers respond to these routes with 404."

	taskInQueryDescription = "Replaces the id in the path, for one such as .. that a path cannot hold. The path then has - as the id."
)

type object = map[string]any

// describer makes the OpenAPI document from the routes' types.
type describer struct {
	schemas object
	named   map[string]reflect.Type
}

// schemaNames replace those of types that say too little outside their package.
var schemaNames = map[reflect.Type]string{
	reflect.TypeFor[berth.Info](): "Sandbox", reflect.TypeFor[berth.AuditEvent](): "AuditEvent", reflect.TypeFor[errorResponse](): "Error",
	reflect.TypeFor[kanban.Draft](): "NewTask", reflect.TypeFor[kanban.Detail](): "TaskDetail", reflect.TypeFor[kanban.Event](): "TaskEvent",
	reflect.TypeFor[kanban.Stats]():       "BoardStats",
	reflect.TypeFor[manager.ExecResult](): "Result", reflect.TypeFor[manager.SandboxRequest](): "NewSandbox",
	reflect.TypeFor[preview.Link](): "Preview",
	reflect.TypeFor[profile.Info](): "Profile", reflect.TypeFor[service.Status](): "GatewayStatus",
	reflect.TypeFor[gateway.Platform](): "GatewayPart", reflect.TypeFor[logs.Entry](): "LogEntry",
	reflect.TypeFor[dispatch.Report](): "DispatchReport", reflect.TypeFor[dispatch.Reason](): "DispatchReason",
}

func (d describer) describeType(t reflect.Type, request bool) object {
	switch t {
	case reflect.TypeFor[time.Time]():
		return object{"type": "string", "format": "date-time"}
	case reflect.TypeFor[[]byte]():
		return object{"type": "string", "contentEncoding": "base64"}
	case reflect.TypeFor[json.RawMessage]():
		return object{"type": "object"}
	case reflect.TypeFor[kanban.Status]():
		return object{"type": "string", "enum": kanban.Statuses}
	}
	switch t.Kind() {
	case reflect.Pointer:
		return makeNullable(d.describeType(t.Elem(), request))
	case reflect.String:
		return object{"type": "string"}
	case reflect.Bool:
		return object{"type": "boolean"}
	case reflect.Float64:
		return object{"type": "number"}
	case reflect.Int, reflect.Int64, reflect.Uint64:
		return object{"type": "integer"}
	case reflect.Slice:
		return object{"type": "array", "items": d.describeType(t.Elem(), request)}
	case reflect.Map:
		return object{"type": "object", "additionalProperties": d.describeType(t.Elem(), request)}
	}
	name := schemaNames[t]
	if name == "" {
		name = strings.ToUpper(t.Name()[:1]) + t.Name()[1:]
	}
	if other, known := d.named[name]; !known {
		d.named[name] = t
		d.schemas[name] = d.describeStruct(t, request)
	} else if other != t {
		panic(fmt.Sprintf("%v and %v are both %s", other, t, name))
	}
	return object{"$ref": "#/components/schemas/" + name}
}

func makeNullable(schema object) object {
	if kind, plain := schema["type"].(string); plain && schema["enum"] == nil {
		schema["type"] = []string{kind, "null"}
	} else if plain || schema["$ref"] != nil {
		return object{"anyOf": []object{schema, {"type": "null"}}}
	}
	return schema
}

func (d describer) describeStruct(t reflect.Type, request bool) object {
	// The board's records show what is unset as null.
	showsNull := t.Implements(reflect.TypeFor[json.Marshaler]())
	properties, required := object{}, []string{}
	for _, f := range (route{in: t}).listTaggedFields("json") {
		name, options, _ := strings.Cut(f.Tag.Get("json"), ",")
		property := d.describeField(f, request)
		if showsNull && f.Tag.Get("zero") == "" && name != "id" {
			property = makeNullable(property)
		}
		if properties[name] = property; f.Tag.Get("required") != "" || options == "" && (!request || t == reflect.TypeFor[kanban.Draft]()) {
			required = append(required, name)
		}
	}
	schema := object{"type": "object", "properties": properties}
	if len(required) > 0 {
		schema["required"] = required
	}
	if request {
		schema["additionalProperties"] = false
	}
	return schema
}

func (d describer) describeField(f reflect.StructField, request bool) object {
	schema := d.describeType(f.Type, request)
	if values := f.Tag.Get("enum"); values != "" {
		schema["enum"] = strings.Split(values, ",")
	}
	if doc := f.Tag.Get("doc"); doc != "" {
		schema["description"] = doc
	}
	return schema
}

func (d describer) describeParameters(r route) (parameters []object) {
	for _, match := range regexp.MustCompile(`\{(\w+)\}`).FindAllStringSubmatch(r.path, -1) {
		if match[1] == "task" {
			for _, name := range []string{"task", "taskInQuery", "mount"} {
				parameters = append(parameters, object{"$ref": "#/components/parameters/" + name})
			}
		} else {
			parameters = append(parameters, object{"name": match[1], "in": "path", "required": true, "schema": object{"type": "string"}})
		}
	}
	for _, f := range r.listTaggedFields("query") {
		parameter := object{"name": f.Tag.Get("query"), "in": "query", "schema": d.describeField(f, true)}
		if f.Tag.Get("required") != "" {
			parameter["required"] = true
		}
		parameters = append(parameters, parameter)
	}
	return parameters
}

func (d describer) describeOperation(r route) object {
	content, description := object{}, "Success"
	if r.responseType != "" {
		content[r.responseType] = object{}
	} else if r.out != reflect.TypeFor[none]() && r.out != reflect.TypeFor[writtenResponse]() {
		content["application/json"] = object{"schema": d.describeType(r.out, false)}
	}
	if r.events != nil {
		events := object{"error": d.describeType(reflect.TypeFor[errorResponse](), false)}
		for name, data := range r.events {
			events[name] = d.describeType(reflect.TypeOf(data), false)
		}
		content["text/event-stream"] = object{"schema": object{"type": "string"}, "x-events": events}
		description += ". x-events gives the JSON data of each server-sent event."
		if r.offersFrames {
			content[outputFramesType] = object{}
			description += framesDescription
		}
	}
	success := object{"description": description}
	if len(content) > 0 {
		success["content"] = content
	}
	responses := object{strconv.Itoa(r.status): success, "default": object{"$ref": "#/components/responses/Error"}}
	if r.id == "createSandbox" {
		responses["200"] = object{"description": "It was there", "content": content}
	}
	if r.id == "restoreSnapshot" {
		responses["204"] = object{"description": "Success, and the sandbox has no mounts"}
	}
	tag := "server"
	for _, part := range []string{"sandboxes", "snapshots", "exec", "jobs", "files", "boards"} {
		if strings.Contains(r.path, "/"+part) {
			tag = part
		}
	}
	op := object{"operationId": r.id, "summary": r.summary, "tags": []string{tag}, "responses": responses}
	if r.description != "" {
		op["description"] = r.description
	}
	if r.needsSession {
		op["security"] = []object{{"session": []string{}}}
	}
	if parameters := d.describeParameters(r); parameters != nil {
		op["parameters"] = parameters
	}
	if r.requestType != "" {
		op["requestBody"] = object{"content": object{r.requestType: object{"schema": object{"type": "string", "format": "binary"}}}}
	} else if len(r.listTaggedFields("json")) > 0 {
		op["requestBody"] = object{"content": object{"application/json": object{"schema": d.describeType(r.in, true)}}}
	}
	return op
}

func buildOpenAPI() object {
	d := describer{object{}, map[string]reflect.Type{}}
	check := d.describeOperation(newRoute("GET /health", "getHealth", "Check that the server is up; it needs no key",
		func(*call, none) (health, error) { return health{}, nil }))
	check["security"] = []object{}
	paths := map[string]object{Prefix + "/health": {"get": check}}
	for _, r := range listRoutes() {
		if paths[Prefix+r.path] == nil {
			paths[Prefix+r.path] = object{}
		}
		paths[Prefix+r.path][strings.ToLower(r.method)] = d.describeOperation(r)
	}
	text := object{"type": "string"}
	failed := object{
		"description": "Failure",
		"content":     object{"application/json": object{"schema": d.describeType(reflect.TypeFor[errorResponse](), false)}},
	}
	return object{
		"openapi":  "3.1.0",
		"info":     object{"title": "Berth", "version": "1", "description": apiDescription},
		"servers":  []object{{"url": "/"}},
		"security": []object{{"key": []string{}}},
		"paths":    paths,
		"components": object{
			"schemas":   d.schemas,
			"responses": object{"Error": failed},
			"securitySchemes": object{
				"key":     object{"type": "http", "scheme": "bearer", "description": "The profile's API_SERVER_KEY."},
				"session": object{"type": "http", "scheme": "bearer", "description": sessionDescription},
			},
			"parameters": object{
				"task":        object{"name": "task", "in": "path", "required": true, "schema": text, "description": "The sandbox's task id, percent-encoded."},
				"taskInQuery": object{"name": "task", "in": "query", "schema": text, "description": taskInQueryDescription},
				"mount":       object{"name": "mount", "in": "query", "schema": text, "description": "The mount of an existing sandbox that has one, as listed."},
			},
		},
	}
}

func TestOpenAPIDescribesTheRoutes(t *testing.T) {
	var expected bytes.Buffer
	encoder := json.NewEncoder(&expected)
	encoder.SetIndent("", " ")
	encoder.SetEscapeHTML(false)
	testbed.Must(t, encoder.Encode(buildOpenAPI()))
	if *update {
		testbed.Must(t, os.WriteFile("openapi.json", expected.Bytes(), 0o644))
	} else if !bytes.Equal(expected.Bytes(), openAPI) {
		t.Error("openapi.json is out of date; run `go test ./internal/api -run OpenAPI -update`")
	}
	var ids []string
	for _, r := range listRoutes() {
		if slices.Contains(ids, r.id) {
			t.Errorf("two routes are called %s", r.id)
		}
		ids = append(ids, r.id)
	}
}

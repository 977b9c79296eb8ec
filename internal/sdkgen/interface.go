package main

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// sdkInterface is what the renderer of each language writes.
type sdkInterface struct {
	resources []resource
	// options are the optional parameters of hand-written methods.
	options []structure
	// models are the types of responses, by name.
	models map[string]structure
}

type structure struct {
	name   string
	fields []field
}

type resource struct {
	name, description string
	methods           []method
}

type responseKind int

const (
	responseNone responseKind = iota
	responseJSON
	responseBytes
	responseEvents
)

// method is a generated method, which makes one request.
type method struct {
	name, summary, operationID string
	// httpMethod and path name the route. The path starts after the resource's own.
	httpMethod, path string
	// positional are its arguments, and optional its keyword arguments or options.
	positional, optional []field
	response             responseKind
	// result is the type of the value that it returns or yields, which is resultField of the response if that is set.
	result      *valueType
	resultField string
}

// listSentParameters returns the parameters that are not in the path.
func (m method) listSentParameters() []field {
	return slices.DeleteFunc(slices.Concat(m.positional, m.optional), func(f field) bool { return f.location == "path" })
}

// listQueryNames returns the quoted names of the query parameters of a method whose other parameters are a JSON body.
func (m method) listQueryNames() []string {
	var names []string
	for _, f := range m.listSentParameters() {
		if f.location == "query" && (m.httpMethod == "POST" || m.httpMethod == "PATCH") {
			names = append(names, `"`+f.name+`"`)
		}
	}
	return names
}

func buildInterface(s *spec, bindings []resourceBinding) (*sdkInterface, error) {
	api := &sdkInterface{models: map[string]structure{}}
	for _, r := range bindings {
		built := resource{name: r.name, description: r.description}
		for _, b := range r.methods {
			op := s.operations[b.operationID]
			if op == nil || !strings.HasPrefix(op.path, r.path) {
				return nil, fmt.Errorf("%s has no operation %s below %q", openAPIPath, b.operationID, r.path)
			}
			m, err := api.buildMethod(s, op, b, r.path)
			if err != nil {
				return nil, fmt.Errorf("operation %s: %w", b.operationID, err)
			}
			if b.name != "" {
				built.methods = append(built.methods, m)
			}
			if b.optionsName != "" {
				api.options = append(api.options, structure{b.optionsName, m.optional})
			}
		}
		if len(built.methods) > 0 {
			api.resources = append(api.resources, built)
		}
	}
	return api, nil
}

// buildMethod also adds the models of the operation's responses to api.
func (api *sdkInterface) buildMethod(s *spec, op *operation, b methodBinding, resourcePath string) (method, error) {
	m := method{
		name: b.name, summary: op.Summary + ".", operationID: op.OperationID,
		httpMethod: op.method, path: strings.TrimPrefix(op.path, resourcePath), resultField: b.resultField,
	}
	for _, f := range s.listParameters(op) {
		f.valueType.isNullable = false
		switch {
		case f.valueType.needsDecoding():
			return m, fmt.Errorf("the parameter %s has a type that the SDKs do not encode", f.name)
		case slices.Contains(b.omitted, f.name), f.location == "path" && strings.Contains(resourcePath, "{"+f.name+"}"):
		case f.isRequired, f.name == b.positional:
			m.positional = append(m.positional, f)
		default:
			m.optional = append(m.optional, f)
		}
	}
	success := op.Responses[slices.Min(slices.Collect(maps.Keys(op.Responses)))].Content
	for name, data := range success["text/event-stream"].Events {
		if name != "error" && len(s.Components.Schemas[data.resolveType().schemaName].Properties) > 0 {
			m.response = responseEvents
			m.result = data.resolveType()
			api.addModels(s, m.result)
		}
	}
	if body := success["application/json"].Schema; body != nil {
		m.response = responseJSON
		m.result = body.resolveType()
		if b.resultField != "" {
			m.result = s.Components.Schemas[m.result.schemaName].Properties[b.resultField].resolveType()
		}
		api.addModels(s, m.result)
	}
	if _, isPatch := success["text/x-diff"]; isPatch { // its files can have any encoding
		m.response = responseBytes
	}
	return m, nil
}

// addModels adds every model that a value of valueType can contain.
func (api *sdkInterface) addModels(s *spec, valueType *valueType) {
	schemaName := valueType.getInnermost().schemaName
	name := getModelName(schemaName)
	if _, isAdded := api.models[name]; isAdded || schemaName == "" {
		return
	}
	api.models[name] = structure{name, s.Components.Schemas[schemaName].listFields()}
	for _, f := range api.models[name].fields {
		api.addModels(s, f.valueType)
	}
}

func (api *sdkInterface) listModels() []structure {
	return slices.SortedFunc(maps.Values(api.models), func(a, b structure) int { return cmp.Compare(a.name, b.name) })
}

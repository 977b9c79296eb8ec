package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
)

const apiPrefix = "/api/v1"

// spec is the part of the OpenAPI file that the SDKs use.
type spec struct {
	Paths      map[string]map[string]*operation
	Components struct{ Schemas map[string]*schema }
	// operations are indexed by their ID.
	operations map[string]*operation
}

type operation struct {
	OperationID string
	Summary     string
	Parameters  []struct {
		Name, In string
		Required bool
		Schema   *schema
	}
	Security    []map[string]any
	RequestBody content
	Responses   map[string]content
	// method is in upper case, and path has no apiPrefix.
	method, path string
}

type content struct {
	Content map[string]struct {
		Schema *schema
		Events map[string]*schema `json:"x-events"`
	}
}

type schema struct {
	Ref                  string `json:"$ref"`
	Type                 any    // a name, or a list of a name and "null"
	Format, Description  string
	ContentEncoding      string
	Enum, Required       []string
	Items                *schema
	AnyOf                []*schema
	Properties           map[string]*schema
	AdditionalProperties json.RawMessage // a schema, or false
}

func loadSpec(specPath string) (*spec, error) {
	data, err := os.ReadFile(specPath)
	if err != nil {
		return nil, err
	}
	loaded := &spec{operations: map[string]*operation{}}
	if err := json.Unmarshal(data, loaded); err != nil {
		return nil, fmt.Errorf("parse %s: %w", specPath, err)
	}
	for routePath, methods := range loaded.Paths {
		for method, op := range methods {
			op.method = strings.ToUpper(method)
			op.path = strings.TrimPrefix(routePath, apiPrefix)
			loaded.operations[op.OperationID] = op
		}
	}
	return loaded, nil
}

// The kinds of valueType beyond JSON Schema's string, integer, number and boolean.
const (
	kindTime   = "date-time"
	kindBytes  = "base64"
	kindList   = "array"
	kindMap    = "map"
	kindObject = "object" // with no schema
	kindModel  = "model"
)

// valueType is a schema in the terms that both languages share.
type valueType struct {
	kind       string
	isNullable bool
	enum       []string
	// element is the type of a list's or a map's values.
	element *valueType
	// schemaName is set for kindModel.
	schemaName string
}

func (s *schema) resolveType() *valueType {
	if s.Ref != "" {
		return &valueType{kind: kindModel, schemaName: path.Base(s.Ref)}
	}
	if len(s.AnyOf) > 0 {
		resolved := s.AnyOf[0].resolveType()
		resolved.isNullable = true
		return resolved
	}
	resolved := &valueType{kind: fmt.Sprint(s.Type), enum: s.Enum}
	if names, isList := s.Type.([]any); isList {
		resolved.kind = fmt.Sprint(names[0])
		resolved.isNullable = true
	}
	var values schema
	switch {
	case s.Format == kindTime:
		resolved.kind = kindTime
	case s.ContentEncoding == kindBytes:
		resolved.kind = kindBytes
	case s.Items != nil:
		resolved.element = s.Items.resolveType()
	case json.Unmarshal(s.AdditionalProperties, &values) == nil:
		resolved.kind = kindMap
		resolved.element = values.resolveType()
	}
	return resolved
}

// getInnermost returns the type of the values inside any lists and maps.
func (t *valueType) getInnermost() *valueType {
	if t.element != nil {
		return t.element.getInnermost()
	}
	return t
}

// needsDecoding reports whether a value differs from its parsed JSON.
func (t *valueType) needsDecoding() bool {
	kind := t.getInnermost().kind
	return kind == kindModel || kind == kindTime || kind == kindBytes
}

// field is a property of a model, or a parameter of an operation.
type field struct {
	name, description string
	valueType         *valueType
	isRequired        bool
	// location is a parameter's: path, query or body.
	location string
}

// listFields returns the required properties in their declared order, and then the others by name.
func (s *schema) listFields() []field {
	names := slices.Clone(s.Required)
	for _, name := range slices.Sorted(maps.Keys(s.Properties)) {
		if !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	fields := make([]field, len(names))
	for index, name := range names {
		property := s.Properties[name]
		if property.ContentEncoding != "" {
			property.Description = "" // which names the encoding that the SDKs remove
		}
		fields[index] = field{name, property.Description, property.resolveType(), index < len(s.Required), "body"}
	}
	return fields
}

// listParameters omits the sandbox's address, which the OpenAPI file gives as references.
func (s *spec) listParameters(op *operation) []field {
	var fields []field
	for _, p := range op.Parameters {
		if p.Schema != nil {
			fields = append(fields, field{p.Name, p.Schema.Description, p.Schema.resolveType(), p.Required, p.In})
		}
	}
	if body := op.RequestBody.Content["application/json"].Schema; body != nil {
		fields = append(fields, s.Components.Schemas[path.Base(body.Ref)].listFields()...)
	}
	return fields
}

// getModelName returns the SDKs' name for a schema.
func getModelName(schemaName string) string { return cmp.Or(modelNames[schemaName], schemaName) }

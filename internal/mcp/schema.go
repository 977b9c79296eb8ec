package mcp

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/google/jsonschema-go/jsonschema"
)

// schemas holds what has been derived from each type, since an HTTP server creates
// its tools for each session.
var schemas sync.Map

func buildSchema[T any](adjust func(*jsonschema.Schema)) *jsonschema.Schema {
	if known, ok := schemas.Load(reflect.TypeFor[T]()); ok {
		return known.(*jsonschema.Schema)
	}
	schema, err := jsonschema.For[T](nil)
	if err != nil {
		panic(err) // a fault in the program, which any test of the tool finds
	}
	adjust(schema)
	schemas.Store(reflect.TypeFor[T](), schema)
	return schema
}

func buildInputSchema[T any]() *jsonschema.Schema {
	return buildSchema[T](func(schema *jsonschema.Schema) {
		for _, field := range reflect.VisibleFields(reflect.TypeFor[T]()) {
			name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			property := schema.Properties[name]
			if property == nil {
				continue
			}
			if len(property.Types) == 2 { // null and a type, which some models' APIs refuse
				property.Type = property.Types[1]
				property.Types = nil
			}
			for value := range strings.FieldsFuncSeq(field.Tag.Get("enum"), func(c rune) bool { return c == ',' }) {
				property.Enum = append(property.Enum, value)
			}
			if minimum, err := strconv.ParseFloat(field.Tag.Get("min"), 64); err == nil {
				property.Minimum = &minimum
			}
			if _, unlisted := field.Tag.Lookup("unlisted"); unlisted {
				delete(schema.Properties, name)
				schema.PropertyOrder = slices.DeleteFunc(schema.PropertyOrder, func(listed string) bool { return listed == name })
			}
		}
	})
}

// buildOutputSchema is nil for results that have no one form.
func buildOutputSchema[T any]() *jsonschema.Schema {
	if reflect.TypeFor[T]().Kind() != reflect.Struct {
		return nil
	}
	return buildSchema[T](func(schema *jsonschema.Schema) {
		schema.Properties["notices"] = &jsonschema.Schema{Type: "array", Items: &jsonschema.Schema{Type: "string"}}
	})
}

// coerceValue reads a value that has one meaning in the wrong type, such as "true" or
// "5" or 5.0. An empty string, where it cannot be a value, counts as null.
func coerceValue(property *jsonschema.Schema, value json.RawMessage) json.RawMessage {
	if property == nil || property.Type == "string" && property.Enum == nil {
		return value
	}
	text := string(value)
	if json.Unmarshal(value, &text) == nil && text == "" {
		return json.RawMessage("null")
	}
	number, err := strconv.ParseFloat(text, 64)
	switch lower := strings.ToLower(text); {
	case property.Type == "boolean" && (lower == "true" || lower == "false"):
		return json.RawMessage(lower)
	case (property.Type == "integer" || property.Type == "number") && err == nil && math.Abs(number) < 1<<53:
		return strconv.AppendFloat(nil, number, 'f', -1, 64)
	}
	return value
}

// decodeArguments checks a call's arguments, and says how to correct them. Null counts as left out.
func decodeArguments(schema *jsonschema.Schema, arguments json.RawMessage, into any) error {
	var provided map[string]json.RawMessage
	if len(arguments) > 0 && json.Unmarshal(arguments, &provided) != nil {
		return errors.New("the arguments must be a JSON object; " + formatUsage(schema))
	}
	isRepaired := false
	for _, name := range slices.Sorted(maps.Keys(provided)) {
		property := schema.Properties[name]
		if value := coerceValue(property, provided[name]); !bytes.Equal(value, provided[name]) {
			provided[name] = value
			isRepaired = true
		}
		switch {
		case string(provided[name]) == "null":
			delete(provided, name)
		case property != nil:
			if err := checkValue(name, property, provided[name]); err != nil {
				return err
			}
		case !hasField(into, name):
			return fmt.Errorf("there is no parameter %.80q; %s", name, formatUsage(schema))
		}
	}
	for _, name := range schema.Required {
		if provided[name] == nil {
			return fmt.Errorf("%s is missing; %s", name, formatUsage(schema))
		}
	}
	if len(provided) == 0 {
		return nil
	}
	if isRepaired {
		arguments, _ = json.Marshal(provided) // each value is valid JSON
	}
	err := json.Unmarshal(arguments, into)
	if typeErr, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && schema.Properties[typeErr.Field] != nil {
		return fmt.Errorf("%s must be a JSON %s, and %.80s is not", typeErr.Field, schema.Properties[typeErr.Field].Type, provided[typeErr.Field])
	}
	return err
}

func checkValue(name string, property *jsonschema.Schema, value json.RawMessage) error {
	var choice string
	if property.Enum != nil && (json.Unmarshal(value, &choice) != nil || !slices.Contains(property.Enum, any(choice))) {
		choices, _ := json.Marshal(property.Enum) // strings always encode
		return fmt.Errorf("%s must be one of %s, and %.80s is not", name, choices, value)
	}
	var number float64
	if property.Minimum != nil && json.Unmarshal(value, &number) == nil && number < *property.Minimum {
		return fmt.Errorf("%s must be at least %v, or left out, and %.80s is not", name, *property.Minimum, value)
	}
	return nil
}

// hasField finds the parameters that are accepted without being listed.
func hasField(into any, name string) bool {
	return slices.ContainsFunc(reflect.VisibleFields(reflect.TypeOf(into).Elem()), func(field reflect.StructField) bool {
		return strings.HasPrefix(field.Tag.Get("json"), name+",")
	})
}

func formatUsage(schema *jsonschema.Schema) string {
	if len(schema.PropertyOrder) == 0 {
		return "the tool takes no parameters"
	}
	names := slices.Clone(schema.PropertyOrder)
	for i, name := range names {
		if slices.Contains(schema.Required, name) {
			names[i] += " (required)"
		}
	}
	return "the parameters are " + strings.Join(names, ", ")
}

package main

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

const pythonIndent = "    "

var (
	pythonScalars = map[string]string{
		"string": "str", "integer": "int", "number": "float", "boolean": "bool",
		kindTime: "datetime", kindBytes: "bytes", kindObject: "dict[str, Any]",
	}
	// pythonZeroValues are the values of optional fields that a response omits.
	pythonZeroValues = map[string]string{"str": `""`, "int": "0", "float": "0.0", "bool": "False"}
	pythonKeywords   = []string{"as", "async", "class", "from", "global", "import", "in", "is", "lambda", "pass", "with"}
	pathParameter    = regexp.MustCompile(`\{\w+\}`)
)

// pythonStyle names the collections and the module of the models in one context.
type pythonStyle struct{ list, mapping, modelPrefix string }

var (
	pythonModelStyle     = pythonStyle{"list", "dict", ""}
	pythonResultStyle    = pythonStyle{"builtins.list", "dict", "models."} // a method may be named list
	pythonParameterStyle = pythonStyle{"Sequence", "Mapping", ""}
)

func (style pythonStyle) formatType(t *valueType) string {
	text := pythonScalars[t.kind]
	switch {
	case t.kind == kindModel:
		text = style.modelPrefix + getModelName(t.schemaName)
	case t.kind == kindList:
		text = style.list + "[" + style.formatType(t.element) + "]"
	case t.kind == kindMap:
		text = style.mapping + "[str, " + style.formatType(t.element) + "]"
	case t.enum != nil:
		text = "Literal[" + joinQuoted(t.enum, ", ") + "]"
	}
	if t.isNullable {
		text += " | None"
	}
	return text
}

// formatDecoder returns an expression that converts the parsed JSON in value. A null list or map becomes an empty one.
func (style pythonStyle) formatDecoder(t *valueType, value string) string {
	switch {
	case t.kind == kindList && t.needsDecoding():
		return fmt.Sprintf("[%s for item in %s or ()]", style.formatDecoder(t.element, "item"), value)
	case t.kind == kindMap && t.needsDecoding():
		return fmt.Sprintf("{key: %s for key, item in (%s or {}).items()}", style.formatDecoder(t.element, "item"), value)
	case t.kind == kindList:
		return "list(" + value + " or ())"
	case t.kind == kindMap:
		return "dict(" + value + " or {})"
	case t.kind == kindModel:
		return style.modelPrefix + getModelName(t.schemaName) + "(" + value + ")"
	case t.kind == kindBytes:
		return "a2b_base64(" + value + ")"
	case t.kind == kindTime:
		return "datetime.fromisoformat(" + value + ")"
	}
	return value
}

func formatPythonName(name string) string {
	if slices.Contains(pythonKeywords, name) {
		return name + "_"
	}
	return name
}

func escapeDocstring(text string) string {
	return strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(text)
}

func (s *source) writeAttributeDocstring(text string) {
	if text != "" {
		s.writeWrapped(pythonIndent, pythonIndent, `"""`+escapeDocstring(text)+`"""`)
	}
}

func renderPythonModels(api *sdkInterface) string {
	out := newSource("#", `"""The responses of Berth's API."""

from __future__ import annotations

from binascii import a2b_base64
from datetime import datetime
from typing import Any, Literal

from berth._model import Model
`)
	for _, model := range api.listModels() {
		out.writeLine("\n\nclass %s(Model):", model.name)
		var assignments []string
		for _, f := range model.fields {
			if assignment := out.writePythonField(f); assignment != "" {
				assignments = append(assignments, assignment)
			}
		}
		if len(assignments) > 0 {
			out.writeLine("\n    def __init__(self, data: dict[str, Any]) -> None:\n        super().__init__(data)")
			out.writeLine("        %s", strings.Join(assignments, "\n        "))
		}
	}
	return out.String()
}

// writePythonField declares a model's attribute. It returns the statement that sets it, or "" if Model does.
func (s *source) writePythonField(f field) string {
	name := formatPythonName(f.name)
	fieldType := *f.valueType
	zeroValue, hasZeroValue := pythonZeroValues[pythonModelStyle.formatType(&fieldType)]
	defaultValue := ""
	switch {
	case f.isRequired, fieldType.element != nil:
	case hasZeroValue:
		defaultValue = " = " + zeroValue
	default:
		fieldType.isNullable = true
		defaultValue = " = None"
	}
	s.writeLine("    %s: %s%s", name, pythonModelStyle.formatType(&fieldType), defaultValue)
	s.writeAttributeDocstring(f.description)

	if fieldType.element != nil {
		return fmt.Sprintf("self.%s = %s", name, pythonModelStyle.formatDecoder(&fieldType, fmt.Sprintf("data.get(%q)", f.name)))
	}
	if !fieldType.needsDecoding() && name == f.name {
		return ""
	}
	assignment := fmt.Sprintf("self.%s = %s", name, pythonModelStyle.formatDecoder(&fieldType, fmt.Sprintf("data[%q]", f.name)))
	if f.isRequired && !fieldType.isNullable {
		return assignment
	}
	return fmt.Sprintf("if data.get(%q) is not None:\n            %s", f.name, assignment)
}

func renderPythonOptions(api *sdkInterface) string {
	out := newSource("#", `"""The keyword arguments of the SDK's methods. One that is None has the server's default."""

from collections.abc import Mapping, Sequence
from typing import Literal, TypedDict
`)
	for _, options := range api.options {
		out.writeLine("\n\nclass %s(TypedDict, total=False):", options.name)
		for _, f := range options.fields {
			out.writeLine("    %s: %s | None", f.name, pythonParameterStyle.formatType(f.valueType))
			out.writeAttributeDocstring(f.description)
		}
	}
	return out.String()
}

func renderPythonRoutes(api *sdkInterface) string {
	out := newSource("#", `"""The methods that make one request, and return its response."""

from __future__ import annotations

import builtins
from collections.abc import AsyncGenerator, Mapping, Sequence
from typing import Any, Literal

from berth import models
from berth._encoding import quote_segment

from .resource import AsyncResource
`)
	for _, r := range api.resources {
		out.writeLine("\n\nclass Async%s(AsyncResource):", r.name)
		out.writeAttributeDocstring(r.description)
		for _, m := range r.methods {
			out.writePythonSignature(m)
			out.writePythonBody(m)
		}
	}
	return out.String()
}

func (s *source) writePythonSignature(m method) {
	parameters := []string{"self"}
	for index, f := range slices.Concat(m.positional, m.optional) {
		if index == len(m.positional) {
			parameters = append(parameters, "*")
		}
		parameter := formatPythonName(f.name) + ": " + pythonParameterStyle.formatType(f.valueType)
		if !f.isRequired {
			parameter += " | None = None"
		}
		parameters = append(parameters, parameter)
	}
	var result string
	switch m.response {
	case responseNone:
		result = "None"
	case responseBytes:
		result = "bytes"
	case responseJSON:
		result = pythonResultStyle.formatType(m.result)
	case responseEvents:
		result = "AsyncGenerator[" + pythonResultStyle.formatType(m.result) + ", None]"
	}
	s.writeLine("")
	s.writeList(pythonIndent, pythonIndent, "async def "+m.name+"(", parameters, ") -> "+result+":")

	indent := pythonIndent + pythonIndent
	described := slices.DeleteFunc(m.listSentParameters(), func(f field) bool { return f.description == "" })
	if len(described) == 0 {
		s.writeWrapped(indent, indent, `"""`+escapeDocstring(m.summary)+`"""`)
		return
	}
	s.writeWrapped(indent, indent, `"""`+escapeDocstring(m.summary))
	s.writeLine("\n%sArgs:", indent)
	for _, f := range described {
		s.writeWrapped(indent+pythonIndent, indent+indent, formatPythonName(f.name)+": "+escapeDocstring(f.description))
	}
	s.writeLine(`%s"""`, indent)
}

func (s *source) writePythonBody(m method) {
	indent := pythonIndent + pythonIndent
	path := `"` + m.path + `"`
	if pathParameter.MatchString(path) {
		path = "f" + strings.NewReplacer("{", "{quote_segment(", "}", ")}").Replace(path)
	}
	arguments := fmt.Sprintf("%q, %s", m.httpMethod, path)
	var entries []string
	for _, f := range m.listSentParameters() {
		entries = append(entries, fmt.Sprintf("%q: %s", f.name, formatPythonName(f.name)))
	}
	if len(entries) > 0 {
		s.writeList(indent, pythonIndent, "parameters = {", entries, "}")
		arguments += ", parameters"
	}
	if names := m.listQueryNames(); len(names) > 0 {
		arguments += ", [" + strings.Join(names, ", ") + "]"
	}
	switch m.response {
	case responseNone:
		s.writeLine("%sawait self._fetch_bytes(%s)", indent, arguments)
	case responseBytes:
		s.writeLine("%sreturn await self._fetch_bytes(%s)", indent, arguments)
	case responseEvents:
		s.writeLine("%swith await self._send(%s) as response:", indent, arguments)
		s.writeLine("%s    while event := await response.read_event():", indent)
		s.writeLine("%s        yield %s", indent, pythonResultStyle.formatDecoder(m.result, "event.data"))
	case responseJSON:
		value := "await self._fetch_json(" + arguments + ")"
		if m.resultField != "" {
			s.writeLine("%sdata = %s", indent, value)
			value = fmt.Sprintf("data[%q]", m.resultField)
		}
		if m.result.element == nil && !m.result.needsDecoding() {
			value = pythonResultStyle.formatType(m.result) + "(" + value + ")"
		}
		s.writeLine("%sreturn %s", indent, pythonResultStyle.formatDecoder(m.result, value))
	}
}

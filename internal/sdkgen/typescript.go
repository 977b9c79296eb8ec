package main

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

const typeScriptIndent = "  "

var (
	typeScriptScalars = map[string]string{
		"string": "string", "integer": "number", "number": "number", "boolean": "boolean",
		kindTime: "Date", kindBytes: "Buffer", kindObject: "Record<string, unknown>",
	}
	snakeCaseBoundary = regexp.MustCompile(`_[a-z]`)
)

func formatCamelCase(name string) string {
	return snakeCaseBoundary.ReplaceAllStringFunc(name, func(boundary string) string { return strings.ToUpper(boundary[1:]) })
}

// formatArgumentName avoids the reserved word new, and the name of the AbortSignal in options.
func formatArgumentName(name string) string {
	return cmp.Or(map[string]string{"new": "replacement", "signal": "signalName"}[name], formatCamelCase(name))
}

func formatTypeScriptType(t *valueType, modelPrefix string) string {
	text := typeScriptScalars[t.kind]
	switch {
	case t.kind == kindModel:
		text = modelPrefix + getModelName(t.schemaName)
	case t.kind == kindList && (t.element.enum != nil || t.element.isNullable):
		text = "(" + formatTypeScriptType(t.element, modelPrefix) + ")[]"
	case t.kind == kindList:
		text = formatTypeScriptType(t.element, modelPrefix) + "[]"
	case t.kind == kindMap:
		text = "Record<string, " + formatTypeScriptType(t.element, modelPrefix) + ">"
	case t.enum != nil:
		text = joinQuoted(t.enum, " | ")
	}
	if t.isNullable {
		text += " | null"
	}
	return text
}

func formatParameterType(t *valueType) string {
	if t.kind == kindList {
		return "readonly " + formatTypeScriptType(t, "")
	}
	return formatTypeScriptType(t, "")
}

// formatTypeScriptDecoder returns an expression that converts the parsed JSON in value. A null list or map becomes an empty one.
func formatTypeScriptDecoder(t *valueType, value, functionPrefix string) string {
	switch {
	case t.kind == kindList && t.needsDecoding():
		return fmt.Sprintf("(%s ?? []).map((item: Json) => %s)", value, formatTypeScriptDecoder(t.element, "item", functionPrefix))
	case t.kind == kindMap && t.needsDecoding():
		item := formatTypeScriptDecoder(t.element, "item", functionPrefix)
		return fmt.Sprintf("Object.fromEntries(Object.entries<Json>(%s ?? {}).map(([key, item]) => [key, %s]))", value, item)
	case t.kind == kindList:
		return value + " ?? []"
	case t.kind == kindMap:
		return value + " ?? {}"
	case t.kind == kindModel:
		return functionPrefix + "decode" + getModelName(t.schemaName) + "(" + value + ")"
	case t.kind == kindBytes:
		return "Buffer.from(" + value + `, "base64")`
	case t.kind == kindTime:
		return "new Date(" + value + ")"
	}
	return value
}

// writeDocComment writes one comment, in which each non-empty paragraph starts a line.
func (s *source) writeDocComment(indent string, paragraphs ...string) {
	paragraphs = slices.DeleteFunc(paragraphs, func(text string) bool { return text == "" })
	for index, text := range paragraphs {
		paragraphs[index] = strings.ReplaceAll(text, "*/", `*\/`)
	}
	switch {
	case len(paragraphs) == 0:
	case len(paragraphs) == 1 && len(indent+paragraphs[0]+"/**  */") <= maxLineLength:
		s.writeLine("%s/** %s */", indent, paragraphs[0])
	default:
		s.writeLine("%s/**", indent)
		for _, text := range paragraphs {
			s.writeWrapped(indent+" * ", indent+" * ", text)
		}
		s.writeLine("%s */", indent)
	}
}

func renderTypeScriptModels(api *sdkInterface) string {
	out := newSource("//", "")
	for _, model := range api.listModels() {
		out.writeLine("\nexport interface %s {", model.name)
		for _, f := range model.fields {
			marker := "?"
			if f.isRequired || f.valueType.element != nil {
				marker = ""
			}
			out.writeDocComment(typeScriptIndent, f.description)
			out.writeLine("  %s%s: %s;", formatCamelCase(f.name), marker, formatTypeScriptType(f.valueType, ""))
		}
		out.writeLine("}")
	}
	return out.String()
}

func renderTypeScriptDecoders(api *sdkInterface) string {
	out := newSource("//", `
import { type Json, toCamelCaseKeys } from "../encoding.ts";
import type * as models from "./models.ts";
`)
	for _, model := range api.listModels() {
		out.writeLine("\nexport function decode%s(data: Json): models.%[1]s {\n  const model = toCamelCaseKeys(data);", model.name)
		for _, f := range model.fields {
			property := "model." + formatCamelCase(f.name)
			decoder := formatTypeScriptDecoder(f.valueType, property, "")
			if f.valueType.element != nil {
				out.writeLine("  %s = %s;", property, decoder)
			} else if decoder != property {
				out.writeLine("  %s &&= %s;", property, decoder)
			}
		}
		out.writeLine("  return model;\n}")
	}
	return out.String()
}

func getOptionsName(m method) string {
	if len(m.optional) == 0 {
		return "RequestOptions"
	}
	return strings.ToUpper(m.operationID[:1]) + m.operationID[1:] + "Options"
}

func renderTypeScriptOptions(api *sdkInterface) string {
	out := newSource("//", `
export interface RequestOptions {
  /** Aborts the request, which then rejects with the signal's reason. */
  signal?: AbortSignal | undefined;
}
`)
	allOptions := slices.Clone(api.options)
	for _, r := range api.resources {
		for _, m := range r.methods {
			if len(m.optional) > 0 {
				allOptions = append(allOptions, structure{getOptionsName(m), m.optional})
			}
		}
	}
	for _, options := range allOptions {
		out.writeLine("\nexport interface %s extends RequestOptions {", options.name)
		for _, f := range options.fields {
			out.writeDocComment(typeScriptIndent, f.description)
			out.writeLine("  %s?: %s | undefined;", formatCamelCase(f.name), formatParameterType(f.valueType))
		}
		out.writeLine("}")
	}
	return out.String()
}

func renderTypeScriptRoutes(api *sdkInterface) string {
	out := newSource("//", `
import type { Json } from "../encoding.ts";
import { Resource } from "../resource.ts";
import * as decoders from "./decoders.ts";
import type * as models from "./models.ts";
import type * as types from "./options.ts";
`)
	for _, r := range api.resources {
		out.writeLine("")
		out.writeDocComment("", r.description)
		out.writeLine("export class %s extends Resource {", r.name)
		for index, m := range r.methods {
			if index > 0 {
				out.writeLine("")
			}
			out.writeTypeScriptSignature(m)
			out.writeTypeScriptBody(m)
			out.writeLine("  }")
		}
		out.writeLine("}")
	}
	return out.String()
}

func (s *source) writeTypeScriptSignature(m method) {
	comment := []string{m.summary}
	var parameters []string
	for _, f := range m.positional {
		name := formatArgumentName(f.name)
		if f.description != "" {
			comment = append(comment, "@param "+name+" "+f.description)
		}
		if !f.isRequired {
			name += "?"
		}
		parameters = append(parameters, name+": "+formatParameterType(f.valueType))
	}
	parameters = append(parameters, "options: types."+getOptionsName(m)+" = {}")
	name := formatCamelCase(m.name)
	var result string
	switch m.response {
	case responseNone:
		result = "Promise<void>"
	case responseBytes:
		result = "Promise<Buffer>"
	case responseJSON:
		result = "Promise<" + formatTypeScriptType(m.result, "models.") + ">"
	case responseEvents:
		name = "*" + name
		result = "AsyncGenerator<" + formatTypeScriptType(m.result, "models.") + ", void>"
	}
	s.writeDocComment(typeScriptIndent, comment...)
	s.writeList(typeScriptIndent, typeScriptIndent, "async "+name+"(", parameters, "): "+result+" {")
}

func (s *source) writeTypeScriptBody(m method) {
	path := `"` + m.path + `"`
	if pathParameter.MatchString(path) {
		path = "`" + strings.NewReplacer("{", "${encodeURIComponent(", "}", ")}").Replace(formatCamelCase(m.path)) + "`"
	}
	parameters := "options"
	entries := []string{"...options"}
	for _, f := range m.positional {
		if f.location != "path" {
			entries = append(entries, formatArgumentName(f.name))
			parameters = "{ " + strings.Join(entries, ", ") + " }"
		}
	}
	arguments := fmt.Sprintf("%q, %s, %s", m.httpMethod, path, parameters)
	if names := m.listQueryNames(); len(names) > 0 {
		arguments += ", [" + strings.Join(names, ", ") + "]"
	}
	switch m.response {
	case responseNone:
		s.writeLine("    await this.fetchBytes(%s);", arguments)
	case responseBytes:
		s.writeLine("    return await this.fetchBytes(%s);", arguments)
	case responseEvents:
		s.writeLine("    for await (const event of this.fetchEvents(%s)) {", arguments)
		s.writeLine("      yield %s;\n    }", formatTypeScriptDecoder(m.result, "event.data", "decoders."))
	case responseJSON:
		value := "data"
		if m.resultField != "" {
			value += "." + m.resultField
		}
		s.writeLine("    const data = await this.fetchJson(%s);", arguments)
		s.writeLine("    return %s;", formatTypeScriptDecoder(m.result, value, "decoders."))
	}
}

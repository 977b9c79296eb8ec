// Writes openapi.d.ts, the types of the HTTP API's schemas and operations. `make lint-javascript` runs it before tsc.
import { readFileSync, writeFileSync } from "node:fs";

const description = JSON.parse(readFileSync(new URL("../../api/openapi.json", import.meta.url), "utf8"));

/** @type {(reference: string) => string} */
const getReferenceName = (reference) => reference.slice(reference.lastIndexOf("/") + 1);

/** @type {(name: string, isRequired: boolean, type: string) => string} */
const formatProperty = (name, isRequired, type) => `${JSON.stringify(name)}${isRequired ? "" : "?"}: ${type};`;

/** @type {(schema: any) => string} */
function formatType(schema) {
  if (schema.$ref) return `Schemas["${getReferenceName(schema.$ref)}"]`;
  if (schema.anyOf) return schema.anyOf.map(formatType).join(" | ");
  if (schema.enum) return schema.enum.map((value) => JSON.stringify(value)).join(" | ");
  if (Array.isArray(schema.type)) return schema.type.map((type) => formatType({ ...schema, type })).join(" | ");
  if (schema.type === "array") return `Array<${formatType(schema.items)}>`;
  if (schema.type === "integer") return "number";
  if (schema.type !== "object") return schema.type ?? "unknown";
  if (!schema.properties) return `Record<string, ${formatType(schema.additionalProperties ?? {})}>`;
  const properties = Object.entries(schema.properties);
  return `{ ${properties.map(([name, value]) => formatProperty(name, schema.required?.includes(name), formatType(value))).join(" ")} }`;
}

/** @type {(operation: any) => string} */
function formatOperation({ parameters = [], requestBody, responses }) {
  const resolved = parameters.map((item) => (item.$ref ? description.components.parameters[getReferenceName(item.$ref)] : item));
  const unique = resolved.filter((item, index) => resolved.findIndex(({ name }) => name === item.name) === index);
  const params = unique.map(({ name, required, schema }) => formatProperty(name, required, formatType(schema))).join(" ");
  const getJSONType = (message) => message?.content?.["application/json"]?.schema && formatType(message.content["application/json"].schema);
  const result = getJSONType(responses[200] ?? responses[201] ?? responses[202]) ?? "null";
  return `{ params: { profile?: string; ${params} }; body: ${getJSONType(requestBody) ?? "undefined"}; result: ${result} }`;
}

const schemas = Object.entries(description.components.schemas).map(([name, schema]) => formatProperty(name, true, formatType(schema)));
const operations = Object.entries(description.paths).flatMap(([path, methods]) =>
  Object.entries(methods).map(([method, operation]) =>
    formatProperty(`${method.toUpperCase()} ${path.replace("/api/v1", "")}`, true, formatOperation(operation))));
writeFileSync(new URL("openapi.d.ts", import.meta.url),
  `interface Schemas {\n${schemas.join("\n")}\n}\ninterface Operations {\n${operations.join("\n")}\n}\n`);

// Schemas and Operations are in openapi.d.ts, which generate.js writes.

/** A schema of the HTTP API, such as Schema<"Task">. */
type Schema<Name extends keyof Schemas> = Schemas[Name];

type Children = import("preact").ComponentChildren;

/** What useLive and useRequest return. Both fields are undefined until the first response. */
interface ResourceState<Data> {
  data?: Data;
  error?: import("../web/lib/api.js").ApiError;
}

/** Identifies a sandbox within a profile. */
interface SandboxAddress {
  task: string;
  mount?: string;
}

type Tone = "neutral" | "green" | "amber" | "red" | "blue" | "purple";

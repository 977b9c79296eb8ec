package main

// resourceBinding is a class of both SDKs. One whose name ends in Routes is the base of a hand-written class.
type resourceBinding struct {
	name, description string
	// path is the prefix of its routes. An instance holds the values of the parameters in it.
	path    string
	methods []methodBinding
}

// methodBinding gives an operation of the OpenAPI file its place in the SDKs.
type methodBinding struct {
	operationID string
	// name is that of the generated method, in snake case. It is empty if the method is hand-written.
	name string
	// positional is an optional parameter that is positional, as the required ones are.
	positional string
	// resultField is the only field of the response that the method returns.
	resultField string
	// optionsName names the generated type of a hand-written method's optional parameters.
	optionsName string
	// omitted are parameters that the SDK sets itself.
	omitted []string
}

// modelNames replace the schema names that the SDKs use for their own classes.
var modelNames = map[string]string{
	"Sandbox": "SandboxInfo", "Job": "JobInfo", "Result": "ResultFields", "CodeResult": "CodeResultFields",
}

// unboundOperations are those that the SDKs do not offer, apart from the ones that need a dashboard session.
var unboundOperations = []string{"getHealth", "getOpenAPI"}

const sandboxPath = "/sandboxes/{task}"

var resourceBindings = []resourceBinding{
	{name: "ClientRoutes", description: "The generated methods of a client.", methods: []methodBinding{
		{operationID: "createSandbox", optionsName: "OpenOptions", omitted: []string{"reuse", "ephemeral"}},
		{operationID: "listSandboxes"},
		{operationID: "stopSandboxes", name: "stop_sandboxes", resultField: "results"},
		{operationID: "pauseSandboxes", name: "pause_sandboxes", resultField: "results"},
		{operationID: "resumeSandboxes", name: "resume_sandboxes", resultField: "results"},
		{operationID: "removeSandboxes", name: "remove_sandboxes", resultField: "results"},
		{operationID: "listBoards", name: "list_boards", resultField: "boards"},
	}},
	{name: "SandboxRoutes", description: "The generated methods of a sandbox.", path: sandboxPath, methods: []methodBinding{
		{operationID: "getSandbox", name: "inspect"},
		{operationID: "stopSandbox", name: "stop"},
		{operationID: "updateSandbox", name: "update"},
		{operationID: "pauseSandbox", name: "pause"},
		{operationID: "resumeSandbox", name: "resume"},
		{operationID: "resetSandbox", name: "reset"},
		{operationID: "deleteSandbox", name: "remove"},
		{operationID: "getUsage", name: "get_usage"},
		{operationID: "getDiskUsage", name: "get_disk_usage", resultField: "bytes"},
		{operationID: "getMetrics", name: "get_metrics", resultField: "samples"},
		{operationID: "getAudit", name: "get_audit"},
		{operationID: "exec", optionsName: "CommandOptions", omitted: []string{"stdin", "encoding", "stream"}},
		{operationID: "runCode", optionsName: "CodeOptions", omitted: []string{"stream"}},
		{operationID: "forkSandbox", optionsName: "ForkOptions", omitted: []string{"ephemeral"}},
		{operationID: "forkSandboxMany"},
		{operationID: "openTerminal", optionsName: "TerminalOptions", omitted: []string{"env"}},
	}},
	{name: "FileRoutes", description: "The generated methods for files.", path: sandboxPath, methods: []methodBinding{
		{operationID: "readFile", optionsName: "ReadOptions"},
		{operationID: "writeFile", optionsName: "WriteOptions"},
		{operationID: "readTree", optionsName: "TransferOptions"},
		{operationID: "writeTree"},
		{operationID: "uploadHostTree"},
		{operationID: "downloadHostTree"},
		{operationID: "readLines", name: "read_lines"},
		{operationID: "statFile", name: "stat"},
		{operationID: "listFiles", name: "list", positional: "path"},
		{operationID: "searchFiles", name: "search", positional: "pattern"},
		{operationID: "describeFile", name: "describe"},
		{operationID: "listEntries", name: "list_tree", positional: "path", resultField: "entries"},
		{operationID: "makeDirectory", name: "mkdir"},
		{operationID: "moveFile", name: "move"},
		{operationID: "removeFile", name: "remove"},
		{operationID: "setFileAttributes", name: "set_attributes"},
		{operationID: "watchFiles", optionsName: "WatchOptions", omitted: []string{"path"}},
		{operationID: "editFile", name: "edit"},
		{operationID: "patchFiles", name: "apply_patch"},
	}},
	{path: sandboxPath + "/jobs", methods: []methodBinding{
		{operationID: "startJob", optionsName: "JobOptions", omitted: []string{"command", "args"}},
		{operationID: "listJobs"},
	}},
	{name: "JobRoutes", description: "The generated methods of a job.", path: sandboxPath + "/jobs/{job}", methods: []methodBinding{
		{operationID: "getJob", name: "inspect"},
		{operationID: "getJobLog", name: "read_log", omitted: []string{"encoding"}},
		{operationID: "waitJob", name: "wait"},
		{operationID: "killJob", name: "kill"},
		{operationID: "signalJob", name: "send_signal"},
		{operationID: "resizeJob", name: "resize"},
		{operationID: "followJob"},
		{operationID: "streamJob"},
		{operationID: "attachJob"},
		{operationID: "writeJob"},
	}},
	{name: "Contexts", description: "A sandbox's code contexts.", path: sandboxPath, methods: []methodBinding{
		{operationID: "createContext", name: "create"},
		{operationID: "listContexts", name: "list", resultField: "contexts"},
		{operationID: "restartContext", name: "restart"},
		{operationID: "interruptContext", name: "interrupt"},
		{operationID: "deleteContext", name: "remove"},
	}},
	{name: "PortRoutes", description: "The generated methods for ports.", path: sandboxPath, methods: []methodBinding{
		{operationID: "listPorts", name: "list", resultField: "ports"},
		{operationID: "createPreview", name: "create_preview"},
		{operationID: "revokePreviews", name: "revoke_previews"},
		{operationID: "openTunnel"},
	}},
	{name: "Snapshots", description: "A sandbox's snapshots.", path: sandboxPath, methods: []methodBinding{
		{operationID: "saveSnapshot", name: "save"},
		{operationID: "listSnapshots", name: "list", resultField: "snapshots"},
		{operationID: "restoreSnapshot", name: "restore"},
		{operationID: "deleteSnapshot", name: "remove"},
		{operationID: "exportSnapshot", name: "export"},
	}},
	{name: "Project", description: "A sandbox's copy of a project on the host.", path: sandboxPath, methods: []methodBinding{
		{operationID: "listProjectChanges", name: "list_changes", resultField: "changes"},
		{operationID: "getProjectPatch", name: "diff"},
		{operationID: "applyProject", name: "apply"},
		{operationID: "syncProject", name: "sync"},
	}},
	{name: "Network", description: "A sandbox's network policy.", path: sandboxPath, methods: []methodBinding{
		{operationID: "getNetwork", name: "inspect"},
		{operationID: "allowEntries", name: "allow"},
		{operationID: "denyEntries", name: "deny"},
	}},
	{name: "ImageRoutes", description: "The generated methods for images.", methods: []methodBinding{
		{operationID: "listImages", name: "list", resultField: "images"},
		{operationID: "inspectImage", name: "inspect"},
		{operationID: "pullImage", name: "pull"},
		{operationID: "pushImage", name: "push"},
		{operationID: "tagImage", name: "tag"},
		{operationID: "removeImage", name: "remove", resultField: "images"},
		{operationID: "pruneImages", name: "prune"},
		{operationID: "buildImage", optionsName: "BuildOptions", omitted: []string{"args", "stream", "context_dir"}},
		{operationID: "importHostImage", name: "import_from_host"},
		{operationID: "importImage"},
		{operationID: "saveImage"},
	}},
	{name: "Board", description: "A task board.", path: "/boards/{board}", methods: []methodBinding{
		{operationID: "getBoard", name: "get_stats"},
		{operationID: "followBoard", name: "follow_events"},
		{operationID: "explainWaiting", name: "explain_waiting"},
		{operationID: "listTasks", name: "list_tasks"},
		{operationID: "createTask", name: "create_task"},
		{operationID: "getTask", name: "get_task"},
		{operationID: "editTask", name: "edit_task"},
		{operationID: "moveTask", name: "move_task"},
		{operationID: "commentOnTask", name: "add_comment"},
		{operationID: "linkTask", name: "link_task"},
		{operationID: "unlinkTask", name: "unlink_task"},
		{operationID: "getTaskLog", name: "read_task_log", resultField: "text"},
		{operationID: "listTaskLogLines", name: "search_task_log"},
		{operationID: "getTaskGraph", name: "get_task_graph"},
		{operationID: "requestTaskChanges", name: "request_changes"},
		{operationID: "listTaskChanges", name: "list_task_changes"},
		{operationID: "getTaskPatch", name: "diff_task"},
		{operationID: "mergeTask", name: "merge_task"},
	}},
}

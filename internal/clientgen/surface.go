package main

// operations are those that the clients call. Only their types are generated, and each client's tests must call them all.
var operations = []string{
	"create-sandbox", "get-sandbox", "list-sandboxes", "get-sandbox-metrics", "remove-sandbox",
	"pause-sandbox", "resume-sandbox", "stop-sandbox", "start-sandbox", "extend-sandbox",
	"fork-sandbox", "snapshot-sandbox", "list-templates", "remove-template",
	"exec", "exec-events", "start-process", "list-processes", "get-process-output", "signal-process", "kill-process",
	"read-file", "write-file", "stat-file", "list-files", "make-directory", "move-file", "remove-file",
	"list-changes", "read-diff", "save-sandbox", "list-remains", "read-bundle", "read-remains", "discard-remains",
	"create-preview", "list-previews", "revoke-preview", "get-egress", "get-egress-log", "allow-egress", "revoke-egress",
}

// optionSet is a request's body, less the fields that a method takes by position.
type optionSet struct {
	name, schema string
	positional   []string
}

var optionSets = []optionSet{
	{"CreateOptions", "CreateRequest", nil},
	{"ExecOptions", "ExecRequest", []string{"cmd", "argv"}},
	{"SpawnOptions", "StartRequest", []string{"cmd", "argv"}},
	{"ForkOptions", "ForkRequest", nil},
	{"SnapshotOptions", "SnapshotRequest", []string{"name"}},
	{"PreviewOptions", "PreviewRequest", []string{"port"}},
}

// renamed are the schemas whose names the clients give to classes.
var renamed = map[string]string{"Sandbox": "SandboxInfo", "Process": "ProcessInfo"}

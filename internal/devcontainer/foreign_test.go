package devcontainer

import (
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/services"
)

func TestMergingWithALabel(t *testing.T) {
	f := withImage(t, `"remoteUser": "own", "containerEnv": {"A": "${containerEnv:PATH}:/a"}, "remoteEnv": {"GONE": null, "R": "${containerEnv:A}${containerEnv:NO:!}"},
		"hostRequirements": {"cpus": 2, "memory": "1gb"}, "mounts": ["source=own,target=/v"], "postCreateCommand": "echo ${containerEnv:B} ${B}"`)
	label, findings, err := f.ReadLabel(`[{"id": "go", "postCreateCommand": "first", "entrypoint": "/init", "customizations": {"vscode": {}}, "mounts": ["source=label,target=/v"]},
		{"remoteUser": "label", "containerUser": "label", "overrideCommand": false, "containerEnv": {"A": "label", "B": "${containerWorkspaceFolder}"},
		 "remoteEnv": {"GONE": "x"}, "hostRequirements": {"cpus": 1, "memory": "2gb"}}]`)
	if err != nil || len(findings) > 0 {
		t.Fatal(findings, err)
	}
	m := Merge(label, f.Metadata)
	env, err := m.Environment(map[string]string{"PATH": "/bin"})
	equal(t, "error", err, nil)
	equal(t, "variables", env, map[string]string{"PATH": "/bin", "A": "/bin:/a", "B": "/workspaces/app"})
	equal(t, "remote variables", m.RemoteEnv, map[string]*string{"GONE": nil, "R": new("/bin:/a!")})
	equal(t, "users", m.RemoteUser+" "+m.ContainerUser, "own label")
	equal(t, "overrideCommand", m.OverrideCommand, new(false))
	equal(t, "needs", m.Needs, sandbox.Limits{CPUs: 2, Memory: 2 * sandbox.GiB})
	equal(t, "volume", m.Volumes[1:], []services.Volume{{Kind: services.NamedVolume, Source: "own", Target: "/v"}})
	equal(t, "hooks", []string{m.Entrypoints[0].Name, m.PostCreate[0].Name, m.PostCreate[1].Parts[0].Argv[2]},
		[]string{"entrypoint of Feature go", "postCreateCommand of Feature go", "echo /workspaces/app ${B}"})
}

func TestOnlyTheFileCanLoosenTheBoundary(t *testing.T) {
	const asks = `{"privileged": true, "entrypoint": "/dockerd", "capAdd": ["ALL"], "initializeCommand": "touch x",
		"mounts": [{"type": "bind", "source": "/etc", "target": "/e"}], "onCreateCommand": "echo ${localEnv:TOKEN}"}`
	f := withImage(t, `"remoteEnv": {"T": "${localEnv:TOKEN}"}`)
	for name, read := range map[string]func() (Metadata, []services.Finding, error){
		Label:        func() (Metadata, []services.Finding, error) { return f.ReadLabel(asks) },
		"features.f": func() (Metadata, []services.Finding, error) { return f.ReadFeature("f", []byte(asks)) },
	} {
		m, findings, err := read()
		equal(t, name, err, nil)
		equal(t, name, strings.ReplaceAll(brief(findings), name+".", ""),
			"onCreateCommand unsupported; privileged unsupported; entrypoint unsupported; capAdd[0] unsupported; mounts[0] unsupported")
		equal(t, name, len(m.Volumes)+len(m.Entrypoints), 0)
		equal(t, name, m.OnCreate[0].Parts[0].Argv[2], "echo ")
	}
}

func TestFeatures(t *testing.T) {
	f := withImage(t, `"features": {"./f": {"on": true, "n": 3}, "r.example/go": "1.26", "git": true}`,
		".devcontainer/f/"+featureFile, `{"id": "f", "capAdd": ["SYS_PTRACE"]}`, ".devcontainer/f/install.sh", "")
	equal(t, "features", f.Features, []Feature{
		{"./f", map[string]string{"on": "true", "n": "3"}}, {"r.example/go", map[string]string{"version": "1.26"}}, {"git", map[string]string{}},
	})
	equal(t, "findings", brief(f.Findings), "features../f.capAdd[0] unsupported")
}

func TestFeatureIDs(t *testing.T) {
	for id, want := range map[string]string{
		"Registry.Example/A/b": "registry.example/a/b:latest", "localhost:5000/a/b:V1": "localhost:5000/a/b:V1", "r.example/b:1@sha256:0": "r.example/b@sha256:0",
		"golang": official + "go:1", "node": official + "node:1", "maven": official + "java:1", "../tools/x": "tools/x",
		"owner/repo/x@v1": "", "fish": "", "/abs": "", "../../x": "", "http://r.example/x.tgz": "", "": "",
	} {
		if ref, err := ParseFeatureID(id, ".devcontainer"); ref.Resource+ref.Version != want || (err != nil) != (want == "") {
			t.Errorf("%s: got %+v, %v", id, ref, err)
		}
	}
}

package devcontainer

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/services"
)

const usual = ".devcontainer/devcontainer.json"

// source is code at /home/me/app, given as pairs of a name and its content.
func source(pairs ...string) Source {
	files := fstest.MapFS{}
	for pair := range slices.Chunk(pairs, 2) {
		files[pair[0]] = &fstest.MapFile{Data: []byte(pair[1])}
	}
	return Source{
		LocalFolder: "/home/me/app",
		Read:        func(name string, _ int64) ([]byte, error) { return fs.ReadFile(files, name) },
		List: func(dir string) (names []string, _ error) {
			entries, err := fs.ReadDir(files, dir)
			for _, e := range entries {
				if names = append(names, e.Name()); e.IsDir() {
					names[len(names)-1] += "/"
				}
			}
			return names, err
		},
		LookupEnv: func(name string) (string, bool) {
			value, set := map[string]string{"HOME": "/home/me", "TOKEN": "t0ken", "EMPTY": "", "NESTED": "${localEnv:TOKEN}"}[name]
			return value, set
		},
		Compose: func(context.Context, services.Request) (services.Project, error) {
			return services.Project{}, errors.New("no daemon")
		},
	}
}

func load(t *testing.T, src Source) *File {
	t.Helper()
	f, err := Load(t.Context(), src, ".")
	if err != nil {
		t.Fatal(err)
	}
	return f
}

// withImage loads a file that has an image and these properties.
func withImage(t *testing.T, properties string, others ...string) *File {
	t.Helper()
	return load(t, source(append(others, usual, `{"image": "i", `+properties+"}")...))
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s:\n got %+v\nwant %+v", what, got, want)
	}
}

// brief writes each finding as its property and then its grant or its kind, with ! if it is fatal.
func brief(findings []services.Finding) string {
	var all []string
	for _, f := range findings {
		text := f.Property + " " + f.Kind
		if f.Kind == services.NeedsApproval {
			text = f.Property + " " + f.Grant
		}
		if f.Fatal {
			text += "!"
		}
		all = append(all, text)
	}
	return strings.Join(all, "; ")
}

func TestLocations(t *testing.T) {
	const a, b = ".devcontainer/a/devcontainer.json", ".devcontainer/b/devcontainer.json"
	for _, c := range []struct {
		files      []string
		name, want string
	}{
		{[]string{a, ".devcontainer.json", usual}, ".", usual},
		{[]string{a, b, ".devcontainer.json"}, ".", ".devcontainer.json"},
		{[]string{a}, ".", a},
		{[]string{a, b}, ".", "name one of " + a + ", " + b},
		{[]string{a, b}, ".devcontainer/b/", b},
		{[]string{a, usual}, ".devcontainer", usual},
		{[]string{"web/" + usual}, "web", "web/" + usual},
		{[]string{"ci/box.json"}, "ci/box.json", "ci/box.json"},
		{[]string{"README"}, ".", "there is no " + usual},
		{[]string{usual}, "other.json", "the code has no other.json"},
	} {
		var pairs []string
		for _, name := range c.files {
			pairs = append(pairs, name, "{}")
		}
		if f, err := Load(t.Context(), source(pairs...), c.name); err == nil {
			equal(t, c.name, f.Path, c.want)
		} else if !strings.Contains(c.want, " ") || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s in %v: %v", c.name, c.files, err)
		}
	}
}

func TestFindings(t *testing.T) {
	for properties, want := range map[string]string{
		`"name": "n", "init": true, "waitFor": "onCreateCommand", "updateRemoteUserUID": true, "privileged": false, "remoteUser": null`: "",
		`"mounts": ["source=c,target=/c"], "forwardPorts": [80, 81.0, "82"], "customizations": {}, "hostRequirements": {"gpu": false}`:  "",
		`"privileged": true, "capAdd": ["SYS_PTRACE"], "securityOpt": ["seccomp=unconfined"]`:                                           "privileged privileged; capAdd[0] capAdd:SYS_PTRACE; securityOpt[0] securityOpt:seccomp=unconfined",

		`"remoteEnv": {"A": "${localEnv:TOKEN}${localEnv:TOKEN}${env:UNSET:x}"}`:        "remoteEnv.A env:TOKEN; remoteEnv.A env:UNSET",
		`"name": "${localEnv:TOKEN}", "customizations": {"a": "${localEnv:TOKEN}"}`:     "customizations unsupported",
		`"workspaceFolder": "/${localEnv:TOKEN}"`:                                       "workspaceFolder env:TOKEN; workspaceFolder unsupported",
		`"mounts": ["type=bind,src=${localEnv:HOME}/.ssh,dst=/s,readonly"]`:             "mounts[0] env:HOME; mounts[0] mount:/home/me/.ssh:/s:ro",
		`"mounts": [{"type": "bind", "source": "/home/me/app/../x", "target": "/x"}]`:   "mounts[0] mount:/home/me/x:/x:rw",
		`"mounts": ["type=bind,source=/home/me/application,target=/x"]`:                 "mounts[0] mount:/home/me/application:/x:rw",
		`"mounts": ["type=bind,source=/var/run/docker.sock,target=/d"]`:                 "mounts[0] engine-socket",
		`"mounts": ["type=bind,source=x,target=/x"]`:                                    "mounts[0] mount:x:/x:rw; mounts[0] unsupported!",
		`"mounts": ["type=npipe,target=/x", "target=x", "target=/x,volume-opt=o=bind"]`: "mounts[0] unsupported!; mounts[1] unsupported!; mounts[2] unsupported",
		`"workspaceMount": "type=bind,source=/etc,target=/w"`:                           "workspaceMount mount:/etc:/w:rw",

		`"runArgs": ["--privileged", "--cap-add", "ALL", "--net=host", "--pid host", "--network", "none"]`: "runArgs[0] privileged; runArgs[1] capAdd:ALL; runArgs[3] network:host; runArgs[4] pid:host; runArgs[5] unsupported",
		`"runArgs": ["-v/a:/b:ro", "--volume", "/dev:/dev", "--device=/dev/kvm", "-e", "TOKEN", "--init"]`: "runArgs[0] mount:/a:/b:ro; runArgs[1] device:/dev; runArgs[3] device:/dev/kvm; runArgs[4] env:TOKEN",
		`"runArgs": ["--env-file", "a.env", "--env-file", "/etc/passwd"]`:                                  "runArgs[0] missing_file!; runArgs[2] missing_file!",

		`"features": [], "runArgs": {}, "workspaceFolder": "/workspaces"`: "",
		`"features": {"fish": {}, "http://r.example/f.tgz": {}}`:          "features.fish unsupported!; features.http://r.example/f.tgz unsupported!",
		`"mounts": ["type=bind,source=/a,target=/b:/c"]`:                  "mounts[0] unsupported!",

		`"forwardPorts": [0, "db:5432"], "appPort": "53/udp"`:                         "forwardPorts unsupported; forwardPorts[0] unsupported; appPort unsupported",
		`"portsAttributes": {"80": {"protocol": "https"}, ".+/server.js": {}}`:        "portsAttributes.80.protocol unsupported; portsAttributes..+/server.js unsupported",
		`"remote_user": "x", "secrets": {"A": {}}, "hostRequirements": {"gpu": true}`: "remote_user unsupported; secrets unsupported; hostRequirements.gpu unsupported",
		`"image": "${templateOption:v}", "service": "s", "extends": "a.json"`:         "image unsupported; image unsupported; service unsupported; extends unsupported",
		`"build": {"dockerfile": "D", "context": "../no", "cacheFrom": "c"}`:          "image unsupported; build.dockerfile missing_file!; build.context missing_file!; build.cacheFrom unsupported",
		`"dockerFile": "../../D"`: "image unsupported; dockerFile missing_file!",
		`"dockerComposeFile": ["c.yml"], "service": "s", "runArgs": ["--init"]`: "image unsupported; dockerComposeFile[0] missing_file!; runArgs unsupported",
		`"features": {"./f": {}, "owner/repo/f": {}, "r.example/f:1": false}`:   "features../f missing_file!; features.owner/repo/f unsupported!; features.r.example/f:1 unsupported",
	} {
		equal(t, properties, brief(withImage(t, properties).Findings), want)
	}
	equal(t, "no image", brief(load(t, source(usual, "{}")).Findings), "image unsupported!")
	equal(t, "misspelled", brief(load(t, source(usual, `{"build": {"dockerFile": "D"}}`)).Findings), "image unsupported!; build.dockerFile unsupported")
}

func TestAFindingHasItsPlace(t *testing.T) {
	f := withImage(t, "\n  /* é */ \"RemoteUser\": \"x\"")
	equal(t, "finding", Describe(f.Findings[0]), usual+":2:11: RemoteUser: is not a property that Paddock knows, and has no effect; write remoteUser")
}

func TestVariables(t *testing.T) {
	src := source("web/"+usual, `{"image": "i", "settings": {"a": 1, "b": 1}, "extensions": ["old"], "devPort": 1, "x": [
		"${localWorkspaceFolder} ${localWorkspaceFolderBasename} ${containerWorkspaceFolder} ${containerWorkspaceFolderBasename}",
		"${localEnv:TOKEN} ${env:EMPTY:no} ${localEnv:UNSET} ${localEnv:UNSET:http://h:1} ${localEnv:NESTED}",
		"${HOME} ${containerEnv:PATH} ${devcontainerId} ${localEnv:\nTOKEN} ${", 1.50],
		"customizations": {"vscode": {"settings": {"b": 2}, "extensions": ["new"]}}, "containerEnv": {"ID": "${devcontainerId}"}}`)
	f, err := Load(t.Context(), src, "web")
	if err != nil {
		t.Fatal(err)
	}
	equal(t, "configuration", string(f.Configuration), `{"image":"i","x":["/home/me/app/web web /workspaces/app/web web","t0ken   http://h:1 ${localEnv:TOKEN}",`+
		`"${HOME} ${containerEnv:PATH} ${devcontainerId} ${localEnv:\nTOKEN} ${",1.50],`+
		`"customizations":{"vscode":{"settings":{"a":1,"b":2},"extensions":["new","old"],"devPort":1}},"containerEnv":{"ID":"${devcontainerId}"}}`)
	equal(t, "id", f.Metadata.ContainerEnv["ID"], "1eh08gi8qkbkd28qdgukej27am8hu2543h289676d7dekpodnlao")
}

func TestWhereTheCodeLies(t *testing.T) {
	const bind = `"workspaceMount": "type=bind,source=${localWorkspaceFolder}`
	for _, c := range []struct{ dir, properties, workspace, workdir string }{
		{".", `"name": ""`, "/workspaces/app", "/workspaces/app"},
		{"web", `"name": ""`, "/workspaces/app", "/workspaces/app/web"},
		{".", `"workspaceFolder": "/srv/"`, "/workspaces/app", "/srv"},
		{".", bind + `,target=/src", "workspaceFolder": "/src/cmd"`, "/src", "/src/cmd"},
		{".", bind + `/..,target=/all", "workspaceFolder": "/all/app"`, "/all/app", "/all/app"},
		{"web", bind + `,target=/src/web", "workspaceFolder": "/src/web"`, "/src", "/src/web"},
		{"web", bind + `,target=/web", "workspaceFolder": "/web"`, "/workspaces/app", "/web"},
		{"web", bind + `,target=/workspaces", "workspaceFolder": "/workspaces"`, "/code/app", "/workspaces"},
		{".", `"workspaceMount": "source=v,target=/v", "workspaceFolder": "/v"`, "/v", "/v"},
		{".", `"workspaceMount": "", "workspaceFolder": "/w"`, "/w", "/w"},
	} {
		f, err := Load(t.Context(), source(strings.TrimPrefix(c.dir+"/"+usual, "./"), `{"image": "i", `+c.properties+"}"), c.dir)
		if err != nil {
			t.Fatal(err)
		}
		equal(t, c.properties, [2]string{f.Workspace, f.Workdir}, [2]string{c.workspace, c.workdir})
	}
}

func TestBuilds(t *testing.T) {
	for text, want := range map[string]services.Build{
		`{"build": {"dockerfile": "../ci/D", "args": {"A": 1, "B": "b"}, "options": ["--target", "dev", "--build-arg=B=c"]}}`: {Dockerfile: "ci/D", Context: "ci", Target: "dev", Args: map[string]string{"A": "1", "B": "c"}},
		`{"dockerFile": "..\\ci\\D", "context": "..", "build": {"target": "t"}}`:                                              {Dockerfile: "ci/D", Context: ".", Target: "t", Args: map[string]string{}},
		`{"build": {"dockerfile": "${localWorkspaceFolder}/ci/D", "context": "."}}`:                                           {Dockerfile: "ci/D", Context: ".devcontainer", Args: map[string]string{}},
	} {
		f := load(t, source(usual, text, "ci/D", "FROM scratch"))
		equal(t, text, f.Build, &want)
		equal(t, text, brief(f.Findings), "")
	}
}

func TestRunArgs(t *testing.T) {
	m := withImage(t, `"runArgs": ["-e", "A=arg", "--env-file=a.env", "-u", "app", "-p", "127.0.0.1:1:80-81/tcp", "-v", "cache:/c", "--env", "TOKEN"],
		"containerUser": "root", "containerEnv": {"A": "own", "C": true}`, "a.env", "\ufeff# note\r\n\r\n A=file\rB=\"x y\"\r\nC=file\nUNSET").Metadata
	equal(t, "user", m.ContainerUser, "app")
	equal(t, "variables", m.ContainerEnv, map[string]string{"A": "arg", "B": `"x y"`, "C": "true", "TOKEN": "t0ken"})
	equal(t, "ports", m.Ports, []sandbox.ForwardedPort{{Port: 80}, {Port: 81}})
	equal(t, "volume", m.Volumes[1:], []services.Volume{{Kind: services.NamedVolume, Source: "cache", Target: "/c"}})
	if err := withImage(t, `"runArgs": ["--env-file=a.env"]`, "a.env", "A=1\nexport B=2").Refusal(); err == nil || !strings.Contains(err.Error(), "a.env:2:1: ") {
		t.Errorf("got %v", err)
	}
	often := source(usual, `{"image": "i", "runArgs": [`+strings.Repeat(`"--env-file=a.env",`, 20)+"]}", "a.env", strings.Repeat("#", maxBytes))
	if _, err := Load(t.Context(), often, "."); err == nil || !strings.Contains(err.Error(), "add up to more") {
		t.Errorf("got %v", err)
	}
}

func TestHooksInAllThreeForms(t *testing.T) {
	m := withImage(t, `"onCreateCommand": "a && b", "updateContentCommand": ["a", "$b c"], "postStartCommand": " ", "postAttachCommand": [],
		"postCreateCommand": {"z": "one", "a": ["two"], "off": ""}`).Metadata
	equal(t, "hooks", fmt.Sprintf("%q", slices.Concat(m.OnCreate, m.UpdateContent, m.PostCreate, m.PostStart, m.PostAttach)),
		`[{"onCreateCommand" [{"" ["/bin/sh" "-c" "a && b"]}]} {"updateContentCommand" [{"" ["a" "$b c"]}]} {"postCreateCommand" [{"z" ["/bin/sh" "-c" "one"]} {"a" ["two"]}]}]`)
}

func TestAHostCommandsGrantBindsWhatRuns(t *testing.T) {
	grants := func(folder, command string) []string {
		return withImage(t, fmt.Sprintf(`"workspaceFolder": %q, "initializeCommand": %s`, folder, command)).Grants()
	}
	first := grants("/a", `["ls", "${containerWorkspaceFolder}"]`)
	equal(t, "respaced", grants("/a", `[ "ls", /* it */ "/a", ]`), first)
	equal(t, "empty", grants("/a", `""`), nil)
	if len(first) != 1 || slices.Equal(first, grants("/b", `["ls", "${containerWorkspaceFolder}"]`)) {
		t.Errorf("%v outlasts a change to the command", first)
	}
}

func TestCompose(t *testing.T) {
	src := source(usual, `{"dockerComposeFile": ["../c.yml"], "service": "app", "runServices": ["db"], "workspaceFolder": "/w",
		"forwardPorts": [80, "localhost:80", "APP:81", "pg:5432"], "portsAttributes": {"80-81": {"label": "web"}}}`, "c.yml", "")
	equal(t, "a failure", brief(load(t, src).Findings), "dockerComposeFile unsupported!")
	service := func(name string, hosts ...string) services.Service {
		return services.Service{Service: sandbox.Service{Name: name, Hosts: append(hosts, name)}, Volumes: []services.Volume{{Kind: services.CodeVolume, Source: ".", Target: "/w"}}}
	}
	src.Compose = func(_ context.Context, r services.Request) (services.Project, error) {
		if home, _ := r.LookupEnv("HOME"); home != "/home/me" {
			return services.Project{}, errors.New("not a path")
		}
		equal(t, "files", r.Files, []string{"c.yml"})
		return services.Project{Services: []services.Service{service("db", "pg"), service("idle"), service("app")}, Findings: []services.Finding{
			{Kind: services.NeedsApproval, Grant: "privileged", Service: "idle"}, {Kind: services.NeedsApproval, Grant: "pid:host", Service: "db"},
		}}, nil
	}
	f := load(t, src)
	equal(t, "grants", f.Grants(), []string{"pid:host"})
	equal(t, "workspace", f.Workspace, "/w")
	ports, _ := f.Forwarded(f.Metadata)
	equal(t, "ports", ports, []sandbox.ForwardedPort{{Port: 80, Label: "web"}, {Port: 81, Label: "web"}, {Service: "db", Port: 5432}})
	src.LookupEnv = func(string) (string, bool) { return "withheld", true }
	equal(t, "for want of a value", load(t, src).Grants(), []string{"env:HOME"})
}

func TestAnEmptyListOfComposeFiles(t *testing.T) {
	for env, want := range map[string]string{"": "docker-compose.yml docker-compose.override.yml", "A=1\r\nCOMPOSE_FILE=ci/a.yml:docker-compose.yml\r\n": "ci/a.yml docker-compose.yml"} {
		src := source(usual, `{"dockerComposeFile": [], "service": "app"}`, ".env", env, "docker-compose.yml", "", "docker-compose.override.yml", "", "ci/a.yml", "")
		src.Compose = func(_ context.Context, r services.Request) (services.Project, error) {
			equal(t, "files", strings.Join(r.Files, " "), want)
			return services.Project{Services: []services.Service{{Service: sandbox.Service{Name: "app"}, Build: &services.Build{Context: "absent"}}}}, nil
		}
		equal(t, "findings", brief(load(t, src).Findings), "services.app.build missing_file!; service unsupported")
	}
}

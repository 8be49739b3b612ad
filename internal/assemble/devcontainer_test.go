package assemble

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/paddock-sandbox/paddock/internal/buildfiles"
	"github.com/paddock-sandbox/paddock/internal/devcontainer"
	"github.com/paddock-sandbox/paddock/internal/dockerfile"
	"github.com/paddock-sandbox/paddock/internal/image"
	"github.com/paddock-sandbox/paddock/internal/image/tree"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/testenv/registry"
)

const devcontainerFile = ".devcontainer/devcontainer.json"

// workshop is a registry, a store and some code. Its builds' commands are recorded, and not run.
type workshop struct {
	t        *testing.T
	registry *registry.Registry
	lease    *image.Lease
	code     string
	jobs     []dockerfile.Job
	// elsewhere is that of its image.Remote.
	elsewhere bool
}

func newWorkshop(t *testing.T) *workshop {
	w := &workshop{t: t, registry: registry.Start(t), code: t.TempDir()}
	store, err := image.Open(t.TempDir())
	w.must(err)
	w.lease = store.Lease("web")
	t.Cleanup(w.lease.Release)
	return w
}

func (w *workshop) must(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

func (w *workshop) push(name string, edit func(*v1.Config)) {
	w.registry.Push(w.t, name, registry.With(w.t, registry.Scratch(w.t), edit,
		registry.File{Name: "bin/sh", Mode: 0o755}, registry.File{Name: "etc/conf/old"},
		registry.File{Name: "etc/passwd", Text: "root:x:0:0::/root:/bin/sh\napp:x:1234:1234::/home/app:/bin/bash\n"}))
}

// write takes pairs of a name and its content, in which REGISTRY stands for the workshop's.
func (w *workshop) write(pairs ...string) {
	for pair := range slices.Chunk(pairs, 2) {
		name := filepath.Join(w.code, pair[0])
		w.must(os.MkdirAll(filepath.Dir(name), 0o755))
		w.must(os.WriteFile(name, []byte(strings.ReplaceAll(pair[1], "REGISTRY", w.registry.Host)), 0o644))
	}
}

func (w *workshop) assemble(env map[string]string, approved ...string) (Plan, error) {
	files, err := buildfiles.FromDir(w.code)
	w.must(err)
	b := &dockerfile.Builder{Lease: w.lease, Scratch: w.t.TempDir(), Sandbox: w.record, Remote: image.Remote{
		Transport: w.registry.Transport(), Elsewhere: w.elsewhere,
		Login: func(string) (sandbox.Login, bool) {
			return sandbox.Login{Username: w.registry.User, Password: w.registry.Password}, true
		},
	}}
	plan, err := Devcontainer(w.t.Context(), b, files, sandbox.Recipe{Devcontainer: ".", LocalFolder: "/home/me/app", LocalEnv: env, Approved: approved})
	w.must(b.Close())
	w.must(files.Close())
	return plan, err
}

func (w *workshop) record(_ context.Context, job dockerfile.Job) error {
	if w.jobs = append(w.jobs, job); job.Changes != nil {
		return job.Changes(bytes.NewReader(registry.Tar(w.t, registry.File{Name: "installed"})))
	}
	_, err := fmt.Fprintf(job.Stdout, "%[1]sA=1\x00%[1]sWelcome\n%[1]sA=1\x00PROBED=1\x00BEATEN=1\x00GONE=1\x00%[1]s", probeMark)
	return err
}

func (w *workshop) tree(boot sandbox.Boot) *tree.Tree {
	img, err := w.lease.Get(boot.Image)
	w.must(err)
	files, err := w.lease.Tree(w.t.Context(), img)
	w.must(err)
	return files
}

func same[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s:\n got %+v\nwant %+v", what, got, want)
	}
}

func noticesAre(t *testing.T, plan Plan, parts ...string) {
	t.Helper()
	if !slices.EqualFunc(plan.Notices, parts, strings.Contains) {
		t.Errorf("got the notices %q, want %q", plan.Notices, parts)
	}
}

func hookNames(hooks []sandbox.Hook) (names []string) {
	for _, hook := range hooks {
		names = append(names, hook.Name)
	}
	return names
}

func TestADockerfileWithALabelAndAFeature(t *testing.T) {
	t.Parallel()
	w := newWorkshop(t)
	w.push("base", func(c *v1.Config) {
		c.Env, c.Cmd = []string{"PATH=/bin"}, []string{"serve"}
		c.Labels = map[string]string{devcontainer.Label: `{"remoteUser": "app", "postCreateCommand": "label", "mounts": ["type=bind,source=/etc,target=/e"]}`}
	})
	w.write(".devcontainer/Dockerfile", "FROM REGISTRY/base\nARG V\nENV BUILT=$V", "conf/new", "", ".devcontainer/f/install.sh", "",
		".devcontainer/f/devcontainer-feature.json", `{"id": "f", "version": "1.0.0", "options": {"tone": {"type": "string", "default": "low"}},
			"containerEnv": {"PATH": "/f:${PATH}"}, "capAdd": ["ALL"], "postCreateCommand": "feature"}`,
		devcontainerFile, `{"build": {"dockerfile": "Dockerfile", "args": {"V": "7"}}, "features": {"./f": {"tone": "high"}},
			"containerEnv": {"C": "c"}, "remoteEnv": {"BEATEN": "${containerEnv:PATH}", "GONE": null}, "hostRequirements": {"memory": "8gb"},
			"onCreateCommand": "a", "updateContentCommand": "b", "postCreateCommand": "c", "postStartCommand": "d", "postAttachCommand": "e", "forwardPorts": [80],
			"mounts": ["source=v,target=/var/v", "source=n,target=${containerWorkspaceFolder}/node_modules", "type=bind,source=${localWorkspaceFolder}/conf,target=/etc/conf"]}`)
	plan, err := w.assemble(nil)
	w.must(err)
	boot, files := plan.Boot, w.tree(plan.Boot)
	same(t, "places and users", []string{boot.Workspace, boot.Workdir, boot.User, boot.MainUser}, []string{"/workspaces/app", "/workspaces/app", "app", "root"})
	same(t, "variables", boot.Env, map[string]string{"PATH": "/f:/bin", "BUILT": "7", "C": "c"})
	same(t, "remote variables", boot.RemoteEnv, map[string]string{"PROBED": "1", "BEATEN": "/f:/bin"})
	same(t, "unset", boot.Unset, []string{"GONE"})
	same(t, "prepare", hookNames(boot.Prepare), []string{"mkdir for the volumes", "onCreateCommand", "updateContentCommand"})
	same(t, "create", hookNames(boot.Create), []string{"postCreateCommand of the image", "postCreateCommand of Feature ./f", "postCreateCommand"})
	same(t, "start", hookNames(slices.Concat(boot.Start, boot.Attach)), []string{"postStartCommand", "postAttachCommand"})
	same(t, "command", boot.Main, nil)
	same(t, "ports", boot.Forward, []sandbox.ForwardedPort{{Port: 80}})
	same(t, "needs", plan.Needs.Memory, 8*sandbox.GiB)
	same(t, "mounts", plan.Mounts, nil)
	same(t, "the volume's owner", files.Lookup("/var/v").UID, 1234)
	same(t, "what the Feature left", files.Lookup("/installed") != nil, true)
	same(t, "the bind", files.Lookup("/etc/conf").Link, "/workspaces/app/conf")
	same(t, "the Feature's options", w.jobs[0].Env["TONE"]+" "+w.jobs[0].Env["_REMOTE_USER"], "high app")
	same(t, "the probe", append([]string{w.jobs[1].User}, w.jobs[1].Argv[4:6]...), []string{"app", "/bin/bash", "-lic"})
	noticesAre(t, plan, "features../f.capAdd[0]: asks for", "mounts[2]: leads to", devcontainer.Label+".mounts[0]: shows it the host's /etc")

	again, err := w.assemble(nil)
	w.must(err)
	same(t, "again", again, plan)
	same(t, "commands run in all", len(w.jobs), 2)
}

func TestTheDaemonAsksForEveryGrant(t *testing.T) {
	t.Parallel()
	w := newWorkshop(t)
	w.push("base", func(c *v1.Config) { c.Entrypoint, c.Cmd, c.StopSignal = []string{"init"}, []string{"serve"}, "SIGINT" })
	w.write(devcontainerFile, `{"image": "REGISTRY/base", "privileged": true, "userEnvProbe": "none", "overrideCommand": false, "containerEnv": {"P": "${localEnv:PATH}"},
		"mounts": ["type=bind,source=/opt/${localEnv:DIR},target=/d,ro", "type=bind,source=/run/docker.sock,target=/s"]}`)
	env, all := map[string]string{"DIR": "data"}, []string{"privileged", "env:PATH", "env:DIR", "mount:/opt/data:/d:ro", "engine-socket"}
	for i, grant := range all {
		if _, err := w.assemble(env, slices.Delete(slices.Clone(all), i, i+1)...); sandbox.CodeOf(err) != sandbox.Refused || !strings.Contains(err.Error(), grant) {
			t.Errorf("without %s: %v", grant, err)
		}
	}
	same(t, "downloads before approval", w.registry.BlobGets(), 0)
	plan, err := w.assemble(env, all...)
	w.must(err)
	same(t, "a variable that only the daemon has", plan.Boot.Env["P"], "")
	same(t, "mounts", plan.Mounts, []sandbox.Mount{{Source: "/opt/data", Target: "/d"}})
	same(t, "command", fmt.Sprint(plan.Boot.Main, plan.Boot.StopSignal, len(w.jobs)), "[init serve] 2 0")
	noticesAre(t, plan, "privileged: asks for", "mounts[1]: asks for a container engine's socket")

	for text, says := range map[string]string{`{"dockerFile": "D"}`: ".devcontainer/D was not found", `{"image": "REGISTRY/base", "remoteUser": "nobody"}`: "nobody",
		`{"image": "REGISTRY/base", "appPort": [` + strings.Repeat(`"1-100",`, 50) + "]}": "more than 4096"} {
		w.write(devcontainerFile, text)
		if _, err := w.assemble(nil); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("%s: %v", text, err)
		}
	}
}

func TestTheProbeScript(t *testing.T) {
	home := t.TempDir()
	if err := os.WriteFile(filepath.Join(home, ".profile"), []byte("echo Welcome; read answer; export ADDED='a\nb' PATH=/mine:/usr/bin:/bin:/late; cd /\n"), 0o644); err != nil {
		t.Fatal(err)
	}
	cmd := exec.CommandContext(t.Context(), "/bin/sh", "-c", probeScript, "sh", "/no/such/shell", "-lc", printEnv)
	cmd.Env = []string{"HOME=" + home, "PATH=/image/bin:/usr/bin:/bin", "KEPT=1"}
	out, err := cmd.Output()
	found, ok := readProbe(string(out))
	if err != nil || !ok {
		t.Fatalf("%q, %v", out, err)
	}
	same(t, "variables", []string{found["ADDED"], found["PATH"], found["KEPT"], found["PWD"]}, []string{"a\nb", "/mine:/image/bin:/usr/bin:/bin:/late", "", ""})
	if _, ok := readProbe(string(out[:len(out)-1])); ok {
		t.Error("a shell that was killed gave variables")
	}
}

package assemble

import (
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/testenv/registry"
)

func TestReadOnly(t *testing.T) {
	t.Parallel()
	type files = []registry.File
	w := newWorkshop(t)
	volume := func(dir string) v1.Config { return v1.Config{User: "7", Volumes: map[string]struct{}{dir: {}}} }
	for name, c := range map[string]struct {
		config                 v1.Config
		files                  files
		user, workdir, scratch string
		notice, refusal        string
	}{
		"root":            {user: "1000:1000", notice: "runs as user 1000"},
		"root by name":    {config: v1.Config{User: "admin"}, user: "1000:1000", notice: "runs as user 1000"},
		"named user":      {config: v1.Config{User: "app", WorkingDir: "/app"}, files: files{{Name: "app/", Mode: 0o700, UID: 7}}, user: "app", workdir: "/app"},
		"missing workdir": {config: v1.Config{User: "7", WorkingDir: "/app"}, user: "7", workdir: "/app", scratch: "/app"},
		"shut workdir":    {config: v1.Config{User: "7", WorkingDir: "/root/app"}, files: files{{Name: "root/", Mode: 0o700}, {Name: "root/app/"}}, user: "7", notice: "cannot enter /root/app"},
		"volume":          {config: volume("data/"), user: "7", scratch: "/data"},
		"full volume":     {config: volume("/data"), files: files{{Name: "data/seed"}}, user: "7", scratch: "/data", notice: "/data starts empty"},
		"volume on agent": {config: volume("/.paddock/agent"), refusal: "which the boundary needs"},
		"volume on all":   {config: volume("/"), refusal: "which the boundary needs"},
		"link for agent":  {files: files{{Name: ".paddock", Link: "/proc/self/cwd/own"}}, refusal: "a link at /.paddock"},
		"link over code":  {config: volume("/data"), files: files{{Name: "data", Link: "/workspace"}}, refusal: "which the boundary needs"},
		"link to agent":   {files: files{{Name: "tmp", Link: "/.paddock"}}, refusal: "which the boundary needs"},
		"plain links":     {config: volume("/var/run/db"), files: files{{Name: "var/run", Link: "../run"}, {Name: "var/tmp", Link: "/tmp"}, {Name: "home", Link: "var/home"}}, user: "7", scratch: "/var/run/db"},
		"volume in code":  {config: volume("/workspace/a/b"), user: "7", scratch: "/workspace/a/b"},
		"home in code":    {files: files{{Name: "home/user", Link: "/workspace/a/b"}}, refusal: "by way of another mount"},
		"home past code":  {files: files{{Name: "home/user", Link: "/workspace/a/../../h"}}, refusal: "by way of another mount"},
		"home past proc":  {files: files{{Name: "home/user", Link: "/proc/self/../../h"}}, refusal: "by way of another mount"},
		"hidden link":     {files: files{{Name: "tmp/x", Link: "/a/b/c"}, {Name: "home/user", Link: "/tmp/x/../../.paddock"}}, refusal: "by way of another mount"},
		"volume with ..":  {config: volume("a/../b"), refusal: "without .."},
		"file for home":   {files: files{{Name: "home/user"}}, refusal: "has a file at"},
	} {
		source := registry.With(t, registry.Scratch(t), func(own *v1.Config) { *own = c.config },
			append(c.files, registry.File{Name: "etc/passwd", Text: "admin:x:0:0:::\napp:x:7:7:::\n"})...)
		img, _, err := w.lease.Import(t.Context(), registry.Save(t, "app", source), "")
		w.must(err)
		facts, err := w.lease.Facts(t.Context(), img)
		w.must(err)
		boot, err := Image(img, facts)
		w.must(err)
		boot, notices, err := ReadOnly(t.Context(), w.lease, boot)
		if c.refusal != "" || err != nil {
			if sandbox.CodeOf(err) != sandbox.Unsupported || c.refusal == "" || !strings.Contains(err.Error(), c.refusal) {
				t.Errorf("%s: got %v", name, err)
			}
			continue
		}
		same(t, name, []string{boot.User, boot.Workdir, strings.Join(boot.Scratch, " ")}, []string{c.user, c.workdir, c.scratch})
		if more := strings.Join(notices[1:], "\n"); !strings.Contains(more, c.notice) || (more == "") != (c.notice == "") {
			t.Errorf("%s: got the notices %q", name, notices)
		}
	}
}

func TestADevcontainerThatAnotherMachinePulls(t *testing.T) {
	t.Parallel()
	w := newWorkshop(t)
	w.elsewhere = true
	w.push("base", nil)
	w.write(".devcontainer/Dockerfile", "FROM REGISTRY/base", ".devcontainer/compose.yaml", "services: {app: {image: REGISTRY/base}}", "conf/own", "")
	for settings, refusal := range map[string]string{
		`"build": {"dockerfile": "Dockerfile"}`:                                                               "push the result",
		`"image": "REGISTRY/base", "features": {"REGISTRY/f/go:1": {}}`:                                       "has Features",
		`"dockerComposeFile": "compose.yaml", "service": "app", "workspaceFolder": "/w"`:                      "Compose services",
		`"image": "REGISTRY/base", "mounts": ["type=bind,source=${localWorkspaceFolder}/conf,target=/etc/c"]`: `mounts files at "/etc/c"`,
	} {
		w.write(devcontainerFile, "{"+settings+"}")
		if _, err := w.assemble(nil); sandbox.CodeOf(err) != sandbox.Unsupported || !strings.Contains(err.Error(), refusal) {
			t.Errorf("%s: got %v", settings, err)
		}
	}
	w.write(devcontainerFile, `{"image": "REGISTRY/base", "remoteUser": "app", "mounts": ["type=volume,source=cache,target=/cache"]}`)
	plan, err := w.assemble(nil)
	w.must(err)
	same(t, "the volumes", plan.Boot.Scratch, []string{"/cache"})
	noticesAre(t, plan, "userEnvProbe: is not run")
	if !strings.HasPrefix(plan.Boot.Reference, w.registry.Host+"/base@sha256:") || len(w.jobs) > 0 {
		t.Errorf("it has the reference %q, after %d jobs", plan.Boot.Reference, len(w.jobs))
	}
}

package cli

import (
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/testenv"
)

// withDevcontainer is a directory that has one, and no paddock.yaml.
func withDevcontainer(t *testing.T, text string) *configured {
	c := newConfigured(t, "")
	var err error
	c.code, err = locateCode(t.Context(), &client.CreateRequest{Repo: testenv.NewRepo(t, map[string]string{".devcontainer.json": text}).Dir})
	c.must(err)
	return c
}

// admit returns the request, and all that the caller is told.
func (c *configured) admit(grants ...string) (r client.CreateRequest, told string, err error) {
	log, err := os.Create(filepath.Join(c.t.TempDir(), "log"))
	c.must(err)
	defer log.Close()
	defer func(was *os.File) { os.Stderr = was }(os.Stderr)
	flags := c.flags("")
	os.Stderr, flags.grants, r.Devcontainer = log, grants, "."
	if err = c.app.admitDevcontainer(c.t.Context(), c.code, flags, &r); err != nil {
		notice("%v", err)
	}
	data, _ := os.ReadFile(log.Name())
	return r, string(data), err
}

func (c *configured) refusesDevcontainer(says string, grants ...string) string {
	c.t.Helper()
	_, told, err := c.admit(grants...)
	if err == nil || !strings.Contains(told, says) {
		c.t.Errorf("got %v and %q; want %q", err, told, says)
	}
	return told
}

func TestADevcontainersApproval(t *testing.T) {
	t.Setenv("DC_TOKEN", "t0ken")
	t.Setenv("DC_EDITOR", "not sent")
	const text = `{"image": "i", "mounts": ["type=bind,source=/opt/${localEnv:DC_TOKEN},target=/t"], "customizations": {"e": "${localEnv:DC_EDITOR}"}}`
	c := withDevcontainer(t, text)
	if told := c.refusesDevcontainer("allow them with paddock approve, or"); strings.Contains(told, "t0ken") || !strings.Contains(told, "--grant env:DC_TOKEN") {
		t.Errorf("was told %s", told)
	}
	c.refusesDevcontainer("--grant mount:/opt/t0ken:/t:rw", "env:DC_TOKEN")
	c.approve("")
	want := client.Recipe{
		Devcontainer: ".devcontainer.json", LocalFolder: c.code.repo,
		Approved: []string{"env:DC_TOKEN", "mount:/opt/t0ken:/t:rw"}, LocalEnv: map[string]string{"DC_TOKEN": "t0ken"},
	}
	if r, _, err := c.admit(); err != nil || !reflect.DeepEqual(r.Recipe, want) {
		t.Errorf("got %+v, %v", r.Recipe, err)
	}

	c.code.pullRequest = true
	c.refusesDevcontainer("no approval extends to a pull request")
	if r, told, err := c.admit(append(want.Approved, "privileged")...); err != nil || !reflect.DeepEqual(r.Recipe, want) || !strings.Contains(told, "does not ask for --grant privileged") {
		t.Errorf("by flags: got %+v, %s", r.Recipe, told)
	}
	c.code.pullRequest, c.code.isURL = false, true
	c.refusesDevcontainer("only a checkout can be approved")
	c.code.isURL = false
	c.must(os.WriteFile(filepath.Join(c.code.repo, ".devcontainer.json"), []byte(strings.Replace(text, "/opt", "/etc", 1)), 0o644))
	c.refusesDevcontainer("are not those that you approved")
}

func TestInitializeCommand(t *testing.T) {
	for _, command := range []string{`"echo > Dockerfile"`, `["touch", "Dockerfile"]`, `{"reader": "mkfifo p; echo > q; cat p > Dockerfile", "writer": "until [ -e q ]; do :; done; echo > p"}`} {
		c := withDevcontainer(t, `{"dockerFile": "Dockerfile", "initializeCommand": `+command+`}`)
		c.refusesDevcontainer("runs on the host")
		c.approve("")
		if _, err := os.Stat(filepath.Join(c.code.repo, "Dockerfile")); err == nil {
			t.Errorf("%s ran too soon", command)
		} else if _, told, err := c.admit(); err != nil {
			t.Errorf("%s: %s", command, told)
		}
	}
	c := withDevcontainer(t, `{"image": "i", "initializeCommand": {"good": "true", "bad": "exit 3"}}`)
	c.approve("")
	c.refusesDevcontainer("initializeCommand bad failed on the host (exit status 3)")
}

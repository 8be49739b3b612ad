package cli

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/config"
	"github.com/paddock-sandbox/paddock/internal/testenv"
)

// configured is a checkout with a paddock.yaml, and a user who has approved nothing.
type configured struct {
	t    *testing.T
	app  *app
	code code
}

func newConfigured(t *testing.T, text string) *configured {
	t.Setenv("PADDOCK_HOME", t.TempDir())
	c := &configured{t: t, code: code{repo: testenv.Dir(t), read: func(name string, _ int64) ([]byte, error) {
		if name != config.FileName {
			return nil, fs.ErrNotExist
		}
		return []byte(text), nil
	}}}
	c.code.list = func(dir string) ([]string, error) { return listWithin(c.code.repo, dir) }
	c.aimAt("")
	return c
}

func (c *configured) must(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}

func (c *configured) aimAt(url string) {
	c.t.Setenv("PADDOCK_URL", url)
	connection, err := client.New(client.Config{Key: "unused"})
	c.must(err)
	c.app = &app{Client: connection}
}

func (c *configured) flags(line string) (flags createFlags) {
	cmd := new(cobra.Command)
	flags.add(cmd)
	c.must(cmd.ParseFlags(strings.Fields(line)))
	return flags
}

func (c *configured) approve(line string) {
	store, err := c.app.approvalOf(c.code)
	c.must(err)
	c.must(c.app.grant(context.Background(), c.code, c.flags(line), store, false))
}

func (c *configured) gives(line string, want client.CreateRequest) {
	c.t.Helper()
	if got, err := c.app.configure(c.code, c.flags(line)); !reflect.DeepEqual(got, want) || err != nil {
		c.t.Errorf("%q: got %+v, %v", line, got, err)
	}
}

func (c *configured) refuses(line, says string) {
	c.t.Helper()
	if _, err := c.app.configure(c.code, c.flags(line)); err == nil || !strings.Contains(err.Error(), says) {
		c.t.Errorf("%q: got %v; want %q", line, err, says)
	}
}

func TestApprovalStopsAtStrangers(t *testing.T) {
	c := newConfigured(t, "{carry: .env, setup: make}")
	want := client.CreateRequest{Carry: []string{".env"}, Prepare: []string{"make"}}
	c.refuses("", "allow them with paddock approve,")
	c.approve("--trusted")
	c.gives("--trusted=false", want)
	c.gives("--no-config", client.CreateRequest{})
	c.gives("--code none", client.CreateRequest{Code: "none"})
	c.gives("", client.CreateRequest{Trusted: true, Carry: want.Carry, Prepare: want.Prepare})
	c.gives("--ref main", client.CreateRequest{Ref: "main", Carry: want.Carry, Prepare: want.Prepare})

	c.code.pullRequest = true
	c.refuses("--trusted", "no approval extends to a pull request")
	c.gives("--carry .env", want)
	c.code.pullRequest, c.code.isURL = false, true
	c.refuses("", "only a checkout can be approved")
	c.gives("--carry .env", want)
}

func TestHostCommandsNeedAnApprovalOfTheirOwn(t *testing.T) {
	c := newConfigured(t, "setup: make")
	c.approve("")
	c.refuses("--trusted --boundary host", "paddock approve --boundary host")
	c.approve("--boundary host")
	c.gives("--trusted --boundary host", client.CreateRequest{Trusted: true, Boundary: "host", Prepare: []string{"make"}})
}

func TestProfilesAreApprovedApart(t *testing.T) {
	c := newConfigured(t, "profiles: {a: {carry: x}, b: {carry: x}, live: {code: mount, hide: '!.env'}, empty: {code: none, carry: x}}")
	c.approve("--profile A")
	c.gives("--profile a", client.CreateRequest{Carry: []string{"x"}})
	c.refuses("--profile b", "paddock approve --profile b")
	c.gives("--profile b --code none", client.CreateRequest{Code: "none"})
	c.gives("--profile empty --repo .", client.CreateRequest{Code: "none"})
	c.approve("--profile live")
	c.gives("--profile a", client.CreateRequest{Carry: []string{"x"}})
	c.refuses("--profile live", "only by flag")
	c.gives("--profile live --code mount", client.CreateRequest{Code: "mount", Hide: []string{"!.env"}})
	c.gives("--profile live --trusted", client.CreateRequest{Trusted: true, Code: "mount", Hide: []string{"!.env"}})
}

func TestALinkCannotReaimAMount(t *testing.T) {
	c := newConfigured(t, "mounts: link/data:/opt/data")
	aim := func() string {
		dir, link := testenv.Dir(t), filepath.Join(c.code.repo, "link")
		c.must(os.Mkdir(filepath.Join(dir, "data"), 0o755))
		c.must(os.RemoveAll(link))
		c.must(os.Symlink(dir, link))
		return filepath.Join(dir, "data")
	}
	c.approve("") // while it leads nowhere
	first := aim()
	c.refuses("", "not those that you approved")
	c.approve("")
	c.gives("", client.CreateRequest{Mounts: []client.Mount{{Source: first, Target: "/opt/data"}}})
	aim()
	c.refuses("", "not those that you approved")
}

func TestARemoteDaemonHasItsOwnPathsAndApprovals(t *testing.T) {
	c := newConfigured(t, "{mounts: /opt/tools, profiles: {near: {mounts: data:/opt/data}, home: {mounts: ~/go}}}")
	c.approve("--trusted")
	c.aimAt("https://paddock.example.com")
	c.refuses("", "are not approved")
	c.approve("")
	c.gives("", client.CreateRequest{Mounts: []client.Mount{{Source: "/opt/tools", Target: "/opt/tools"}}})
	c.refuses("--profile near", "needs absolute paths")
	c.refuses("--profile home", "needs absolute paths")
}

func TestASecretWaitsForApproval(t *testing.T) {
	t.Setenv("TOKEN", "mine")
	c := newConfigured(t, "{allow: '@npm', secrets: TOKEN@a.com}")
	want := client.CreateRequest{Allow: []string{"@npm"}, Secrets: []client.SecretRequest{{Name: "TOKEN", Host: "a.com", Value: "mine"}}}
	c.refuses("--allow @npm --secret TOKEN@b.com", "are not approved")
	c.approve("")
	c.gives("", want)
	c.refuses("--secret TOKEN@a.com --env TOKEN", "both --secret and --env")
	c.code.pullRequest = true
	c.refuses("--allow @npm", "no approval extends to a pull request")
	c.gives("--allow @npm --secret TOKEN@A.com", want)
}

func TestASnapshotGetsNeitherRecordedTrustNorCarriedFiles(t *testing.T) {
	c := newConfigured(t, "{carry: .env, profiles: {seeded: {template: seeded}}}")
	c.refuses("--profile seeded --carry .env", "are not approved")
	c.approve("--trusted")
	c.gives("--profile seeded", client.CreateRequest{Template: "seeded"})
	c.gives("--template other", client.CreateRequest{Template: "other"})
	c.gives("--template other --trusted", client.CreateRequest{Template: "other", Trusted: true})
	c.gives("--template other --code clone", client.CreateRequest{Template: "other", Code: "clone", Trusted: true, Carry: []string{".env"}})
}

func TestInputsGoWithTheirCommands(t *testing.T) {
	c := newConfigured(t, "{setup: make, setup_inputs: '*.c', profiles: {bare: {setup: null}}}")
	c.gives("--setup date --rebuild", client.CreateRequest{Prepare: []string{"make"}, PrepareInputs: []string{"*.c"}, Setup: []string{"date"}, Rebuild: true})
	c.gives("--profile bare", client.CreateRequest{})
}

package manager

import (
	"log/slog"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/access"
	"github.com/paddock-sandbox/paddock/internal/driver"
	"github.com/paddock-sandbox/paddock/internal/driver/host"
	"github.com/paddock-sandbox/paddock/internal/egress"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/store"
	"github.com/paddock-sandbox/paddock/internal/testenv"
)

func TestACeilingLastsUntilItIsLiftedAndBindsOlderSandboxes(t *testing.T) {
	ctx := access.With(t.Context(), access.HostUser("test"))
	config := Config{Dir: testenv.Dir(t), Drivers: []driver.Driver{host.Driver{Agent: testenv.Program(t, "paddock-agent")}}, Log: slog.New(slog.DiscardHandler)}
	m, err := Open(ctx, config)
	must(t, err)
	_, err = m.Create(ctx, sandbox.Request{Name: "old", Boundary: "host", Trusted: true})
	must(t, err)
	for _, c := range []struct {
		flags EgressConfig
		want  string
	}{
		{EgressConfig{Ceiling: egress.NewCeiling(nil)}, "none"}, {EgressConfig{}, "none"},
		{EgressConfig{Ceiling: ceilingOf([]string{"@npm", "GET,HEAD a.test/*"})}, "@npm, GET,HEAD a.test/*"}, {EgressConfig{}, "@npm, GET,HEAD a.test/*"},
		{EgressConfig{LiftCeiling: true}, "off"}, {EgressConfig{}, "off"},
	} {
		must(t, m.Close())
		config.Egress = c.flags
		m, err = Open(ctx, config)
		must(t, err)
		if _, err := m.Start(ctx, "old"); m.Egress.Ceiling.String() != c.want || (err == nil) != (c.want == "off") {
			t.Errorf("under %s, in place of %s, starting it gave %v", m.Egress.Ceiling, c.want, err)
		}
	}
	_, err = m.Remove(ctx, "old", true)
	must(t, err, m.Close())
}

func TestASecretIsConfinedToTheRepositoryOfItsHost(t *testing.T) {
	for _, c := range []struct{ repo, host, want string }{
		{"https://github.com/acme/app", "github.com", "github.com/acme/app.git"},
		{"https://me@WWW.GitHub.com/acme/app.git/", "github.com", "github.com/acme/app.git"},
		{"git@git.test:acme/app.git", "git.test:8443", "git.test:8443/acme/app.git"},
		{"ssh://git@git.test:2222/a/b/c", "git.test", "git.test/a/b/c.git"},
		{"https://git.test/acme/app", "git.test/*", "git.test/*"},
		{"https://git.test/acme/app", "git.test/acme/lib", "git.test/acme/lib.git"},
		{"https://git.test/acme/app", "other.test", "other.test"},
		{"/home/me/git.test", "git.test", "git.test"},
		{"https://git.test/My%20Project/app", "git.test", "refused"},
		{"https://git.test/équipe/app", "git.test", "refused"},
		{"https://git.test", "git.test", "refused"},
	} {
		place, err := egress.ParsePlace(c.host)
		must(t, err)
		place, err = guardRepo(&store.Record{Sandbox: sandbox.Sandbox{Request: sandbox.Request{Repo: c.repo}}}, "TOKEN", place)
		if (err != nil) != (c.want == "refused") || err == nil && place.String() != c.want {
			t.Errorf("%s with %s: got %s, %v", c.repo, c.host, place, err)
		}
	}
}

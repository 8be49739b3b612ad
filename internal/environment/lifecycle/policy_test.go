package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/access"
	"github.com/paddock-sandbox/paddock/internal/environment"
	"github.com/paddock-sandbox/paddock/internal/environment/settings"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

type request = environment.Request

func TestWhatARequestMayNotHave(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	secret := func(name string) edit { return func(q *request) { q.Spec.Secrets = []string{name} } }
	allow := func(text string) edit { return func(q *request) { q.Spec.Allow = []string{text} } }
	provider := func(name string) edit { return func(q *request) { q.Spec.Provider = name } }
	for _, c := range []struct {
		code  sandbox.Code
		words string
		edits []edit
	}{
		{sandbox.Refused, "spec.secrets untrusted", []edit{untrusted, secret("stripe")}},
		{sandbox.Refused, "spec.allow untrusted", []edit{untrusted, allow("10.2.0.1:443")}},
		{sandbox.Refused, "spec.provider untrusted", []edit{untrusted, provider("own")}},
		{sandbox.Refused, "spec.baseline untrusted", []edit{untrusted, func(q *request) { q.Spec.Baseline = "a" }}},
		{sandbox.Refused, "spec.database.template untrusted", []edit{untrusted, func(q *request) { q.Place, q.Spec.Database = environment.Local, &environment.Seed{Template: "t"} }}},
		{sandbox.Refused, "it has stripe", []edit{secret("theirs")}},
		{sandbox.Refused, "cluster.allow", []edit{allow("10.2.0.0/15:443")}},
		{sandbox.Refused, "cluster.allow", []edit{allow("10.2.0.0/16:80")}},
		{sandbox.Refused, "it has own", []edit{provider("theirs")}},
		{sandbox.Refused, "limits.ttl", []edit{ttl(31 * 24 * 3600)}},
		{sandbox.Refused, "max_quota.pods", []edit{func(q *request) { q.Spec.Quota.Pods = 101 }}},
		{sandbox.Unsupported, "no PostgreSQL", []edit{func(q *request) { q.Spec.Database = new(environment.Seed) }}},
		{sandbox.Invalid, "never trusted", []edit{func(q *request) { q.Fork = true }}},
		{sandbox.Invalid, "run or compose", []edit{func(q *request) { q.Place, q.Spec.Run = environment.Local, "" }}},
		{sandbox.Invalid, "sandbox.code", []edit{func(q *request) { q.Sandbox.Code = sandbox.PlaceMount }}},
		{sandbox.NotFound, "absent", []edit{func(q *request) { q.Sandbox.Repo, q.Sandbox.Upload = "", "absent" }}},
	} {
		r.refuses(r.try(r.host, "a", c.edits...), c.code, c.words)
		_, _, err := r.s.Render(r.host, r.request("a", c.edits...))
		r.refuses(err, c.code, c.words)
	}
	r.awaitNothing()
	r.up("a", secret("stripe"), allow("10.2.3.0/24:443"), provider("own"), ttl(30*24*3600))
	r.up("b", untrusted)
}

func TestThePlace(t *testing.T) {
	t.Parallel()
	noRuntime := newRig(t, func(f *settings.File) { f.Cluster.Runtime.Class = "" })
	noRuntime.refuses(noRuntime.try(noRuntime.host, "a", untrusted), sandbox.Unsupported, "cluster.runtime.class")

	r := newRig(t, func(f *settings.File) { f.Cluster = nil })
	if e := r.up("a", untrusted, func(q *request) { q.Spec.Secrets = []string{"stripe"} }); e.Place != environment.Local || e.Spec.Secrets != nil || !strings.Contains(e.Notices[0], "secrets") {
		t.Errorf("got %+v", e)
	}
	r.refuses(r.try(r.host, "b", func(q *request) { q.Spec.Run = "" }), sandbox.Unsupported, "no cluster")
	if e := r.up("b", func(q *request) { q.Spec.Provider = "own" }); e.Place != environment.Cluster {
		t.Errorf("got %+v", e)
	}
}

func TestWhatNoUpdateCanChange(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.up("served")
	for i, change := range []edit{untrusted, func(q *request) { q.Place = environment.Local }, func(q *request) { q.Spec.Provider = "own" }, func(q *request) { q.Fork, q.Sandbox.Trusted = true, false }} {
		r.refuses(r.try(r.host, "served", change), sandbox.Conflict, "env down "+nameOf("served"))
		failed := fmt.Sprint("failed", i)
		r.failOnce("rollout", errRollout)
		before, _ := r.s.Up(r.host, r.request(failed))
		if after := r.up(failed, change); !after.CreatedAt.After(before.CreatedAt) || before.Name == "" {
			t.Errorf("%+v did not replace %+v", after, before)
		}
	}
}

func TestAForkIsStripped(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	e := r.up("a", untrusted, func(q *request) {
		q.Fork, q.Spec.Secrets, q.Spec.Allow, q.Spec.Baseline = true, []string{"stripe"}, []string{"10.2.0.1:443"}, "main"
		q.Sandbox.Carry, q.Sandbox.Allow, q.Sandbox.Secrets = []string{".env"}, []string{"example.com"}, []sandbox.Secret{{Name: "TOKEN"}}
		q.Sandbox.Volumes = []sandbox.VolumeMount{{Name: "cache", Path: "/mnt/cache"}}
	})
	got := r.last()
	if len(clusterKeys(got.Spec))+len(got.Sandbox.Carry)+len(got.Sandbox.Allow)+len(got.Sandbox.Secrets)+len(got.Sandbox.Volumes) > 0 || got.Baseline != "" || got.Trusted ||
		!strings.Contains(e.Notices[0], "allow, secrets, baseline, the sandbox's secrets, the sandbox's egress, volumes, carry") {
		t.Errorf("deployed %+v", got)
	}
}

func TestKeys(t *testing.T) {
	t.Parallel()
	r, all := newRig(t), access.Scopes()
	without := func(s access.Scope) context.Context {
		return r.key("web", slices.DeleteFunc(access.Scopes(), func(other access.Scope) bool { return other == s }), access.Trusted)
	}
	maker, plain, stranger := r.key("web", all, access.Trusted), r.key("web", all), r.key("other", all, access.Trusted)
	own := func(q *request) { q.Spec.Provider, q.Spec.Values = "own", map[string]any{"password": "private"} }
	e, err := r.s.Up(maker, r.request("a", own))
	r.must(err)
	r.failOnce("rollout", errRollout)
	r.refuses(r.try(maker, "a", own), sandbox.Invalid, "crashed")

	calls := map[string]func(context.Context) error{
		"up": func(ctx context.Context) error { return r.try(ctx, "a", own, func(q *request) { q.Project = "web" }) },
		"render": func(ctx context.Context) error {
			_, _, err := r.s.Render(ctx, r.request("a", own, func(q *request) { q.Project = "web" }))
			return err
		},
		"get":        func(ctx context.Context) error { _, err := r.s.Get(ctx, e.Name); return err },
		"kubeconfig": func(ctx context.Context) error { _, err := r.s.Kubeconfig(ctx, e.Name); return err },
		"down":       func(ctx context.Context) error { return r.s.Down(ctx, e.Name) },
	}
	for name, call := range calls {
		r.refuses(call(stranger), sandbox.NotFound, "there is no")
		r.refuses(call(t.Context()), sandbox.Refused, "scope")
		if name == "get" {
			r.refuses(call(without(access.Read)), sandbox.Refused, "scope read")
			continue
		}
		r.refuses(call(without(access.Manage)), sandbox.Refused, "scope manage")
		if r.refuses(call(plain), sandbox.Refused, "--grant trusted"); name != "down" {
			r.refuses(call(without(access.Exec)), sandbox.Refused, "scope exec")
		}
	}
	r.refuses(r.try(plain, "a", untrusted), sandbox.Refused, "made for trusted code")
	r.refuses(r.try(maker, "b", func(q *request) { q.Sandbox.Repo = "https://example.com/shop" }), sandbox.Refused, "fetch a URL")
	_, err = r.s.Reap(maker, true)
	r.refuses(err, sandbox.Refused, "no key")

	for ctx, want := range map[context.Context]int{maker: 3, r.host: 3, plain: 0, without(access.Exec): 0} {
		if list, err := r.s.List(ctx, Filter{}); len(list) != 1 || strings.Count(fmt.Sprint(list), "private") != want {
			t.Errorf("%+v sees %+v, %v", access.From(ctx), list, err)
		}
	}
	if list, err := r.s.List(stranger, Filter{Project: "web"}); len(list) != 0 || err != nil {
		t.Errorf("another project sees %+v, %v", list, err)
	}
	theirs, err := r.s.Up(stranger, r.request("a"))
	if r.must(err); theirs.Name == e.Name {
		t.Error("two projects share a name")
	}
	_, err = r.s.Kubeconfig(stranger, theirs.Name)
	r.refuses(err, sandbox.Unsupported, "no API server of its own")
	for _, name := range []string{"up", "render", "get", "kubeconfig", "down"} {
		r.must(calls[name](maker))
	}
}

func TestAKeyIsNotToldOfTheHost(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	key := r.key("web", access.Scopes())
	r.failOnce("deploy", errors.New("open /the/host"))
	e, err := r.s.Up(key, r.request("a", untrusted))
	if err == nil || e.Reason == "" || strings.Contains(e.Reason, "/the/host") || !strings.Contains(r.get(e.Name).Reason, "/the/host") {
		t.Errorf("got %+v, %v", e, err)
	}
}

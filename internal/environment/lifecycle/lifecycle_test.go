package lifecycle

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/internal/environment"
	"github.com/paddock-sandbox/paddock/internal/environment/settings"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/store"
	"github.com/paddock-sandbox/paddock/internal/testenv"
)

var errRollout = sandbox.Errorf(sandbox.Invalid, "Deployment web crashed:%s", sandbox.Quote("private log"))

func TestAnEnvironmentIsMadeUpdatedAndRemoved(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.repo.Git("checkout", "-qb", "feat/Ü")
	first := r.up("")
	if first.Branch != "feat/Ü" || first.Owner != "owner" || first.Place != environment.Cluster || first.Spec.Quota != environment.DefaultQuota() ||
		first.ExpiresAt.Sub(first.UpdatedAt) != environment.DefaultTTL || r.page(first.Name) != "one" {
		t.Fatalf("got %+v", first)
	}
	commit := r.push()
	r.repo.Write("page", "uncommitted")
	if second := r.up(""); second.Name != first.Name || second.Commit != commit || !second.CreatedAt.Equal(first.CreatedAt) || !second.ExpiresAt.After(first.ExpiresAt) || r.page(first.Name) != "uncommitted" {
		t.Errorf("got %+v", second)
	}
	if r.up("", func(q *environment.Request) { q.Sandbox.Ref = "feat/Ü" }); r.page(first.Name) != "two" {
		t.Errorf("a ref gave %q", r.page(first.Name))
	}
	r.must(r.s.Down(r.host, first.Name))
	r.awaitNothing()
	r.refuses(r.s.Down(r.host, first.Name), sandbox.NotFound, "env ls")
	if got := r.audited(); got != strings.Repeat("owner environment.up ok\n", 3)+"owner environment.down ok" || r.ending(first.Name) != environment.Asked {
		t.Errorf("the audit record:\n%s", got)
	}
}

func TestRenderChangesNothing(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	if objects, _, err := r.s.Render(r.host, r.request("a")); err != nil || objects[0]["name"] != nameOf("a") || r.last().Dir != "" {
		t.Errorf("got %v, %v", objects, err)
	}
	r.awaitNothing()
}

func TestAFailedUpdateKeepsTheVersionBefore(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	before := r.up("a")
	r.push()
	r.failOnce("rollout", errRollout)
	after, err := r.s.Up(r.host, r.request("a", ttl(1)))
	r.refuses(err, sandbox.Invalid, "Deployment web")
	if after.State != environment.Ready || after.Commit != before.Commit || after.Spec.TTLSeconds != before.Spec.TTLSeconds || after.URL != before.URL ||
		!strings.Contains(after.Reason, "Deployment web") || r.page(after.Name) != "one" || !r.expires[after.Name].Equal(after.ExpiresAt) || after.ExpiresAt.Before(before.ExpiresAt) {
		t.Errorf("got %+v", after)
	}
	if mended := r.up("a"); mended.Reason != "" || r.page(mended.Name) != "two" {
		t.Errorf("got %+v", mended)
	}
}

func TestAFailedFirstVersionIsCountedAndExpires(t *testing.T) {
	t.Parallel()
	r := newRig(t, func(f *settings.File) { f.Limits.PerProject = 1 })
	r.failOnce("rollout", errRollout)
	r.refuses(r.try(r.host, "a"), sandbox.Invalid, "Deployment web")
	if e := r.get(nameOf("a")); e.State != environment.Failed || !strings.Contains(e.Reason, "private log") {
		t.Errorf("got %+v", e)
	}
	r.refuses(r.try(r.host, "b"), sandbox.QuotaExceeded, "per_project")
	r.failOnce("rollout", errRollout)
	r.refuses(r.try(r.host, "a", ttl(1)), sandbox.Invalid, "Deployment web")
	r.awaitNothing()
	testenv.Eventually(t, "its expiry is told", func() bool { return r.ending(nameOf("a")) == environment.Expired })
	if got := r.audited(); !strings.HasSuffix(got, "paddockd environment.down ok") {
		t.Errorf("the audit record:\n%s", got)
	}
	r.up("b")
}

func TestTheLimitHoldsUnderARace(t *testing.T) {
	t.Parallel()
	r := newRig(t, func(f *settings.File) { f.Limits.PerProject = 2 })
	var all sync.WaitGroup
	for _, branch := range strings.Fields("a b c d e f") {
		all.Go(func() { _ = r.try(r.host, branch) })
	}
	if all.Wait(); len(r.serving) != 2 {
		t.Errorf("serving: %v", r.serving)
	}
}

func TestACallerWhoHangsUpLeavesTheVersionBefore(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	name := r.up("a").Name
	r.push()
	reached, _ := r.hold("rollout")
	ctx, hangUp := context.WithCancel(r.host)
	result := r.start(ctx, "a")
	if <-reached; r.get(name).State != environment.Deploying {
		t.Errorf("meanwhile: %+v", r.get(name))
	}
	hangUp()
	if err := <-result; !errors.Is(err, context.Canceled) || r.page(name) != "one" || r.get(name).State != environment.Ready || !strings.Contains(r.get(name).Reason, "hung up") {
		t.Errorf("got %v and %+v", err, r.get(name))
	}
}

func TestWhatInterruptsAnUpdate(t *testing.T) {
	t.Parallel()
	r, name := newRig(t), nameOf("a")
	r.up("a")

	reached, letGo := r.hold("rollout")
	first := r.start(r.host, "a")
	<-reached
	same := r.start(r.host, "a")
	r.awaitLine(name, 2)
	r.refuses(r.try(r.host, "a", untrusted), sandbox.Conflict, "env down")
	letGo()
	r.must(errors.Join(<-first, <-same))

	reached, _ = r.hold("rollout")
	older := r.start(r.host, "a")
	<-reached
	r.push()
	if newer := r.up("a"); !errors.Is(<-older, ErrSuperseded) || newer.Reason != "" || r.page(name) != "two" {
		t.Errorf("got %+v", newer)
	}

	reached, _ = r.hold("rollout")
	older = r.start(r.host, "a")
	<-reached
	r.must(r.s.Down(r.host, name))
	r.refuses(<-older, sandbox.Conflict, "removal")
	r.awaitNothing()
}

func TestAnUpdateFollowsARemovalWhoseCallerHasGone(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	before := r.up("a")
	reached, letGo := r.hold("remove")
	ctx, hangUp := context.WithCancel(r.host)
	down := inBackground(func() error { return r.s.Down(ctx, before.Name) })
	<-reached
	if hangUp(); !errors.Is(<-down, context.Canceled) || r.get(before.Name).State != environment.Removing {
		t.Fatalf("got %+v", r.get(before.Name))
	}
	up := r.start(r.host, "a", untrusted)
	r.awaitLine(before.Name, 2)
	letGo()
	if r.must(<-up); !r.get(before.Name).CreatedAt.After(before.CreatedAt) || r.get(before.Name).Trusted {
		t.Errorf("got %+v", r.get(before.Name))
	}
}

func TestAFailedRemovalIsTriedAgain(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	name := r.up("a").Name
	r.failOnce("remove", sandbox.Errorf(sandbox.Unavailable, "a finalizer is stuck"))
	r.failOnce("removed", errors.New("again"))
	reached, letGo := r.hold("finish")
	r.refuses(r.s.Down(r.host, name), sandbox.Unavailable, "finalizer")
	if <-reached; r.get(name).State != environment.Removing || !strings.Contains(r.get(name).Reason, "again") || r.ending(name) != "" {
		t.Errorf("got %+v", r.get(name))
	}
	letGo()
	r.awaitNothing()
}

func TestOneThatHasVanishedIsForgottenOrMadeAnew(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	a, b := r.up("a"), r.up("b")
	r.failOnce("observe", errors.New("the cluster is down"))
	if e := r.get(a.Name); e.State != environment.Ready || len(e.Notices) != 1 {
		t.Errorf("with the cluster down: %+v", e)
	}
	r.vanish(a.Name)
	r.vanish(b.Name)
	if anew := r.up("b"); !anew.CreatedAt.After(b.CreatedAt) || r.ending(b.Name) != "" {
		t.Errorf("got %+v", anew)
	}
	if list, err := r.s.List(r.host, Filter{}); len(list) != 1 || list[0].Name != b.Name {
		t.Errorf("listed %+v, %v", list, err)
	}
	testenv.Eventually(t, "its end is told", func() bool { return r.ending(a.Name) == environment.Vanished })
}

func TestReapHasADryRun(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	gone, kept := r.up("gone").Name, r.up("kept").Name
	r.vanish(gone)
	for _, run := range []struct {
		dry  bool
		want string
	}{{true, "would_remove"}, {true, "would_remove"}, {false, "removed"}} {
		if report, err := r.s.Reap(r.host, run.dry); err != nil || !maps.Equal(actions(report), map[string]string{gone: run.want + " vanished"}) {
			t.Errorf("%+v: got %+v, %v", run, report, err)
		}
	}
	if _, found := r.s.record(gone); found || r.page(kept) != "one" || r.passes != 3 {
		t.Errorf("after %d passes the record is there: %t", r.passes, found)
	}
}

func TestWithNoEnvironmentThereIsNoTimer(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	if next := r.s.startDue(); !next.IsZero() {
		t.Errorf("it wakes at %v", next)
	}
	if r.up("a"); r.s.startDue().IsZero() {
		t.Error("it never wakes for an environment")
	}
}

// A daemon that is stopping records nothing more, and the world undoes nothing for it, so the next finds what a kill would leave.
func TestTheNextDaemonFinishesWhatOneBegan(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ what, step string }{
		{"create", "deploy"}, {"create", "rollout"}, {"update", "deploy"}, {"update", "rollout"}, {"remove", "remove"}, {"remove", "removed"}, {"remove", "finish"},
	} {
		t.Run(c.what+" at "+c.step, func(t *testing.T) {
			t.Parallel()
			r, name := newRig(t), nameOf("a")
			var before environment.Environment
			if c.what != "create" {
				before = r.up("a")
			}
			r.push()
			reached, _ := r.hold(c.step)
			var result <-chan error
			if s := r.s; c.what == "remove" {
				result = inBackground(func() error { return s.Down(r.host, name) })
			} else {
				result = r.start(r.host, "a")
			}
			<-reached
			r.s.Close()
			r.refuses(<-result, sandbox.Unavailable, "stopping")
			r.must(r.s.Manager.Close())
			if c.what == "update" && c.step == "rollout" && r.page(name) != "two" {
				t.Fatal("there is nothing to put right")
			}
			r.failOnce("restore", errors.New("the cluster is down"))
			if r.open(); c.what != "remove" {
				r.awaitRepair(name, before)
			}
			r.awaitNothing()
		})
	}
}

func (r *rig) awaitRepair(name string, before environment.Environment) {
	testenv.Eventually(r, "the update has ended", func() bool { return r.get(name).State != environment.Deploying })
	e := r.get(name)
	if !strings.Contains(e.Reason, "daemon stopped") || before.Name == "" && e.State != environment.Failed ||
		before.Name != "" && (e.State != environment.Ready || e.Commit != before.Commit || r.page(name) != "one") {
		r.Errorf("got %+v, which serves %q", e, r.page(name))
	}
	if r.up("a"); r.page(name) != "two" {
		r.Errorf("it serves %q", r.page(name))
	}
	r.must(r.s.Down(r.host, name))
}

func TestWhatExpiredWithNoDaemonIsRemovedByTheNext(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	old, kept := r.up("old").Name, r.up("kept").Name
	r.s.Close()
	_, err := r.s.change(r.host, old, func(e *store.Environment) { e.ExpiresAt = time.Now() })
	r.must(err)
	r.close()
	r.open()
	testenv.Eventually(t, "it has expired", func() bool { return r.ending(old) == environment.Expired })
	if r.page(old) != "" || r.get(kept).State != environment.Ready {
		t.Errorf("serving: %v", r.serving)
	}
}

func TestABaselineLastsAsLongAsWhatLiesOverIt(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	overMain := func(q *environment.Request) { q.Spec.Baseline = "main" }
	r.refuses(r.try(r.host, "a", overMain), sandbox.Conflict, "on that branch first")
	r.up("main")
	r.refuses(r.try(r.host, "a", overMain), sandbox.Conflict, "not deployed as a baseline")
	base := r.up("main", overMain, ttl(600))
	r.refuses(r.try(r.host, "a", overMain, func(q *environment.Request) { q.App = "other" }), sandbox.Conflict, "on that branch first")
	r.refuses(r.try(r.host, "a", overMain, func(q *environment.Request) { q.Project = "other" }), sandbox.Conflict, "on that branch first")

	over := r.up("a", overMain)
	if over.Baseline != base.Name || r.last().BaselineDir != r.s.dir(base.Name) || !r.get(base.Name).ExpiresAt.Equal(over.ExpiresAt) || !r.expires[base.Name].Equal(over.ExpiresAt) {
		t.Errorf("%+v lies over %+v", over, r.get(base.Name))
	}
	if again := r.up("main", overMain, ttl(600)); !again.ExpiresAt.Equal(over.ExpiresAt) {
		t.Errorf("its own update has it expire at %v", again.ExpiresAt)
	}
	r.refuses(r.s.Down(r.host, base.Name), sandbox.Conflict, over.Name)
	r.refuses(r.try(r.host, "main"), sandbox.Conflict, over.Name)

	r.vanish(base.Name)
	r.get(over.Name)
	_, err := r.s.Get(r.host, base.Name)
	r.refuses(err, sandbox.NotFound, "")
	if e := r.get(over.Name); e.State != environment.Failed || !strings.Contains(e.Reason, "baseline has gone") {
		t.Errorf("got %+v", e)
	}
	r.up("main", overMain)
	r.must(r.s.Down(r.host, over.Name))
	r.must(r.s.Down(r.host, base.Name))
	r.awaitNothing()
}

func TestANameThatIsAnothersIsRefused(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	name := r.up("a").Name
	_, err := r.s.change(r.host, name, func(e *store.Environment) { e.Project = "other" }) // as a clash of hashes would
	r.must(err)
	r.refuses(r.try(r.host, "a"), sandbox.Conflict, "another's")
	if list, _ := r.s.List(r.host, Filter{}); !slices.ContainsFunc(list, func(e environment.Environment) bool { return e.Project == "other" }) {
		t.Errorf("listed %+v", list)
	}
}

func TestAVersionThatWasDeployedWholeIsRecordedByTheNextDaemon(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.up("updated")
	commit := r.push()
	for _, branch := range []string{"updated", "new"} {
		reached, _ := r.hold("whole")
		result := r.start(r.host, branch)
		<-reached
		r.close()
		r.refuses(<-result, sandbox.Unavailable, "stopping")
		r.open()
		name := nameOf(branch)
		testenv.Eventually(t, "the update has ended", func() bool { return r.get(name).State != environment.Deploying })
		if e := r.get(name); e.State != environment.Ready || e.Commit != commit || e.Reason != "" || e.URL == "" || r.page(name) != "two" {
			t.Errorf("got %+v, which serves %q", e, r.page(name))
		}
	}
}

func TestOneOnAnotherClusterIsNotTakenForRemoved(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	before, pointAt := r.up("a"), func(cluster, page string) {
		r.locked(func() { r.cluster, r.serving[nameOf("a")] = cluster, page })
	}
	pointAt("second", "")
	if e := r.get(before.Name); e.State != environment.Failed || !strings.Contains(e.Reason, "reach") {
		t.Errorf("got %+v", e)
	} else if report, err := r.s.Reap(r.host, false); err != nil || len(report) > 0 {
		t.Errorf("reaped %+v, %v", report, err)
	}
	r.refuses(r.try(r.host, "a"), sandbox.Conflict, "reach")
	pointAt("first", "one")
	if e := r.up("a"); e.ID != before.ID {
		t.Errorf("it was made anew: %+v", e)
	}

	renamed := r.s.Config
	renamed.Settings.Name = "renamed"
	_, err := Open(r.host, renamed)
	r.refuses(err, sandbox.Invalid, "put that name back")

	pointAt("second", "")
	r.must(r.s.Down(r.host, before.Name))
	r.awaitNothing()
}

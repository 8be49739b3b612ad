package pulls

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/paddock-sandbox/paddock/internal/environment"
	"github.com/paddock-sandbox/paddock/internal/environment/settings"
	"github.com/paddock-sandbox/paddock/internal/forge/forgetest"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/testenv"
)

func TestOpenPushCloseReopen(t *testing.T) {
	onBoth(t, nil, func(t *testing.T, r *rig) {
		opened := r.Open(forgetest.Pull{Branch: "feat/x"}, nil)
		r.send(opened)
		r.awaitReady(1)
		if got := r.asked()[0]; got.Sandbox.Trusted || got.Fork || got.Branch != "feat/x" || got.App != forgetest.Path || got.caller.Host || len(got.caller.Grants) > 0 {
			t.Errorf("got %+v", got)
		}
		r.send(r.Push(1, nil))
		r.awaitReady(1)
		r.send(r.Close(1))
		r.awaitComment(1, "**Removed**, since it is closed")
		r.send(opened)
		r.settle(1)
		if r.expectUps(2); r.serves(1) != "" {
			t.Error("the environment is left")
		}
		testenv.Eventually(t, "nothing is left on disk", func() bool {
			left, _ := filepath.Glob(filepath.Join(r.config.Dir, "*", "*"))
			return len(left) == 0
		})
		r.send(r.Reopen(1))
		r.awaitReady(1)
	})
}

func TestClosedBeforeOpenedLeavesNoTrace(t *testing.T) {
	r := onOne(t, nil)
	opened := r.Open(forgetest.Pull{}, nil)
	r.send(r.Close(1), opened)
	r.settle(1)
	r.settle(7) // which does not exist
	if r.expectUps(0); len(r.Comments(1, forgetest.Bot)) > 0 {
		t.Error("there is a comment")
	}
}

// Whatever happens at the forge, and however its deliveries are shuffled and repeated, the end is what the forge then says.
func TestAnyOrderOfDeliveries(t *testing.T) {
	onBoth(t, nil, func(t *testing.T, r *rig) {
		number := 0
		rapid.Check(t, func(rt *rapid.T) {
			number++
			fork := rapid.Bool().Draw(rt, "fork")
			all, approved := []forgetest.Delivery{r.Open(forgetest.Pull{Fork: fork}, nil)}, make(map[string]bool)
			for _, step := range rapid.SliceOfN(rapid.SampledFrom([]string{"push", "close or reopen", "approve", "deliver", "deliver and wait", "restart"}), 2, 7).Draw(rt, "steps") {
				switch p := r.Pull(number); {
				case step == "push":
					all = append(all, r.Push(number, nil))
				case step == "close or reopen" && p.Closed:
					all = append(all, r.Reopen(number))
				case step == "close or reopen":
					all = append(all, r.Close(number))
				case step == "approve":
					all, approved[p.Commit] = append(all, r.Say(number, forgetest.Maintainer, r.approval(number))), true
				case step == "restart":
					r.restart(false)
				default:
					if r.send(all[rapid.IntRange(0, len(all)-1).Draw(rt, "which")]); step == "deliver and wait" {
						r.settle(number)
					}
				}
			}
			r.send(rapid.Permutation(append(all, all...)).Draw(rt, "order")...)
			switch p := r.Pull(number); {
			case p.Closed:
				if r.settle(number); r.serves(number) != "" {
					rt.Fatal("a closed pull request has an environment")
				} else if len(r.Comments(number, forgetest.Bot)) > 0 {
					r.awaitComment(number, "Removed")
				}
			case fork && !approved[p.Commit]:
				r.awaitComment(number, "Waiting", p.Commit)
			default:
				r.awaitReady(number)
			}
			for _, asked := range r.asked() {
				if commit := asked.upload.Snapshot.Parts[0].Head; asked.PullRequest == number && fork && !approved[commit] {
					rt.Fatalf("%s was deployed with no approval", commit)
				}
			}
			r.send(r.Close(number))
			r.settle(number)
		})
	})
}

func TestOnlyANewerPushSupersedesADeployment(t *testing.T) {
	r := onOne(t, nil)
	began, release := make(chan context.Context), make(chan struct{})
	r.onUp(func(ctx context.Context, _ string) error {
		began <- ctx
		select {
		case <-release:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	})
	opened := r.Open(forgetest.Pull{}, nil)
	r.send(opened)
	first := <-began
	r.awaitComment(1, "Deploying")
	r.send(r.Push(1, nil))
	<-first.Done()
	second := <-began

	read := make(chan struct{}, 100)
	r.Intercept(func(w http.ResponseWriter, request *http.Request, next http.Handler) {
		next.ServeHTTP(w, request)
		read <- struct{}{}
	})
	for range 2 { // the second reading begins once the first has been judged
		r.send(opened)
		<-read
	}
	if second.Err() != nil {
		t.Fatal("a replay ended the deployment")
	}
	close(release)
	r.awaitReady(1)
	r.expectUps(2)
}

func TestARestartResumesADeployment(t *testing.T) {
	r := onOne(t, nil)
	began := make(chan struct{})
	r.onUp(func(ctx context.Context, _ string) error {
		close(began)
		<-ctx.Done()
		return ctx.Err()
	})
	r.send(r.Open(forgetest.Pull{}, nil))
	<-began
	r.onUp(nil)
	r.restart(false)
	r.awaitReady(1)
}

func TestAnEventOutlastsAForgeThatIsDownAndARestart(t *testing.T) {
	r := onOne(t, nil)
	r.Intercept(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) { w.WriteHeader(http.StatusBadGateway) })
	r.send(r.Open(forgetest.Pull{}, nil))
	r.service.Close()
	if _, err := r.service.Notify("shop", eventFor(2)); sandbox.CodeOf(err) != sandbox.Unavailable {
		t.Errorf("an event after Close: %v", err)
	}
	r.Intercept(nil)
	r.start()
	r.awaitReady(1)
}

func TestEachCallMayFailOnceAfterItHasHadItsEffect(t *testing.T) {
	onBoth(t, nil, func(_ *testing.T, r *rig) {
		var seen sync.Map
		r.Intercept(func(w http.ResponseWriter, request *http.Request, next http.Handler) {
			if _, again := seen.LoadOrStore(request.Method+request.URL.Path, true); again {
				next.ServeHTTP(w, request)
				return
			}
			next.ServeHTTP(httptest.NewRecorder(), request)
			w.WriteHeader(http.StatusBadGateway)
		})
		r.send(r.Open(forgetest.Pull{}, nil))
		r.awaitReady(1)
		r.expectUps(1)
	})
}

func TestAMissedCloseIsCaught(t *testing.T) {
	r := onOne(t, nil)
	r.config.Period = 20 * time.Millisecond
	r.restart(false)
	r.send(r.Open(forgetest.Pull{}, nil), r.Open(forgetest.Pull{}, nil))
	r.awaitReady(1)
	r.awaitReady(2)
	r.Close(1)
	r.awaitComment(1, "Removed")
	r.service.Close()
	r.Close(2)
	r.restart(true)
	if r.awaitComment(2, "Removed"); r.serves(1)+r.serves(2) != "" {
		t.Error("an environment is left")
	}
}

func TestWhatBringsBackAnExpiredEnvironment(t *testing.T) {
	onBoth(t, nil, func(_ *testing.T, r *rig) {
		past := []forgetest.Delivery{r.Open(forgetest.Pull{}, nil)}
		r.send(past...)
		for i, revive := range []func() forgetest.Delivery{
			func() forgetest.Delivery { return r.Push(1, nil) },
			func() forgetest.Delivery { r.Close(1); return r.Reopen(1) },
			func() forgetest.Delivery { return r.Say(1, forgetest.Writer, "/paddock deploy") },
			func() forgetest.Delivery { return r.Push(1, nil) },
		} {
			r.awaitReady(1)
			r.expire(1)
			for _, loseState := range []bool{false, true} {
				r.restart(loseState)
				r.send(past...)
				r.send(r.Change(1, func(p *forgetest.Pull) { p.Labels = []string{"any"} }), r.Say(1, forgetest.Stranger, "/paddock deploy"))
				r.settle(1)
				r.awaitComment(1, "Expired")
				r.expectUps(i + 1)
			}
			past = append(past, revive())
			r.send(past[len(past)-1])
		}
		r.awaitReady(1)
	})
}

func TestARemovalThatTakesTime(t *testing.T) {
	r := onOne(t, nil)
	r.send(r.Open(forgetest.Pull{}, nil))
	r.awaitReady(1)
	e, err := r.Get(t.Context(), r.name(1))
	must(err)
	e.State = environment.Removing
	r.change(func() { r.all[e.Name], r.stuck = e, errors.New("a finalizer") })
	r.service.Ended(t.Context(), e, environment.Vanished)
	r.awaitComment(1, "Expired")
	r.send(r.Close(1))
	r.awaitComment(1, "Being removed")
	r.change(func() { r.stuck = nil })
	r.awaitComment(1, "**Removed**")
}

func TestTheCommentIsFoundAgain(t *testing.T) {
	onBoth(t, nil, func(t *testing.T, r *rig) {
		opened := r.Open(forgetest.Pull{}, nil)
		decoy := r.repository().mark() + fmt.Sprintf(markedAttempt, expired, r.Pull(1).Commit, 0, 0)
		r.Say(1, forgetest.Stranger, decoy)
		r.send(opened)
		r.awaitReady(1)
		r.restart(true)
		r.send(r.Push(1, nil))
		r.awaitReady(1)
		r.DeleteComment(r.Comments(1, forgetest.Bot)[0].ID)
		r.send(opened)
		r.awaitReady(1)
		if r.expectUps(2); r.Comments(1, forgetest.Stranger)[0].Body != decoy {
			t.Error("a stranger's comment was adopted")
		}
	})
}

func TestAFailureIsReportedAndNotRepeated(t *testing.T) {
	r := onOne(t, nil)
	r.send(r.Open(forgetest.Pull{}, nil))
	r.awaitReady(1)
	good := r.Pull(1).Commit
	r.onUp(func(context.Context, string) error {
		return sandbox.Errorf(sandbox.Invalid, "Deployment web: cannot reach postgres://app:private@db`\n/merge @all%s", sandbox.Quote("a private log"))
	})
	pushed := r.Push(1, nil)
	r.send(pushed)
	text := r.awaitComment(1, "**Failed**", "`Deployment web: cannot reach postgres://db' /merge @all", "Still serving", short(good))
	r.send(pushed)
	r.settle(1)
	r.expectUps(2)

	r.onUp(func(context.Context, string) error { return errors.New("open /private/file") })
	r.send(r.Say(1, forgetest.Writer, "/paddock deploy"))
	if text += r.awaitComment(1, "**Failed**", "met an error"); strings.Contains(text, "private") {
		t.Errorf("the comments were %s", text)
	}
	r.send(r.Push(1, files{"paddock.yaml": "environment: {runs: x}"}))
	r.awaitComment(1, "**Failed**", "paddock.yaml:1:")
	r.send(r.Push(1, files{"paddock.yaml": "cpus: 1"}))
	r.awaitComment(1, "**Failed**", "no paddock.yaml with a block environment")

	var tries atomic.Int32
	r.onUp(func(context.Context, string) error {
		tries.Add(1)
		return sandbox.Errorf(sandbox.Full, "no room")
	})
	r.send(r.Push(1, files{"paddock.yaml": plainFile}))
	if r.awaitComment(1, "**Failed**", "no room"); tries.Load() != maxSetbacks {
		t.Errorf("it was tried %d times", tries.Load())
	}
}

func TestDraftsLabelsAndIgnoredForks(t *testing.T) {
	r := onOne(t, func(e *settings.Repository) { e.SkipDrafts, e.Label, e.Forks = true, "preview", settings.ForksIgnore })
	for i, p := range []forgetest.Pull{{}, {Draft: true, Labels: []string{"Preview"}}, {Fork: true, Labels: []string{"preview"}}} {
		r.send(r.Open(p, nil), r.Say(i+1, forgetest.Maintainer, r.approval(i+1)))
		if r.settle(i + 1); len(r.Comments(i+1, forgetest.Bot)) > 0 {
			t.Errorf("%+v has a comment", p)
		}
	}
	r.expectUps(0)
	r.send(r.Change(2, func(p *forgetest.Pull) { p.Draft = false }))
	r.awaitReady(2)
	r.send(r.Change(2, func(p *forgetest.Pull) { p.Labels = nil }))
	r.awaitComment(2, "Removed", "label `preview`")
}

func TestBaselines(t *testing.T) {
	onBoth(t, func(e *settings.Repository) { e.TrustBranches, e.Grants.Baselines = true, []string{forgetest.Main} }, func(t *testing.T, r *rig) {
		r.PushBranch(forgetest.Main, files{"paddock.yaml": "environment: {chart: c, baseline: main, services: {api: [api]}}"})
		r.send(r.PushBranch("other", nil), r.Open(forgetest.Pull{}, nil))
		r.awaitReady(1)
		r.expectUps(2)
		base := r.asked()[0]
		if base.Branch != forgetest.Main || base.PullRequest != 0 || !base.Sandbox.Trusted || r.asked()[1].Spec.Baseline != forgetest.Main {
			t.Fatalf("got %+v", r.asked())
		}
		r.send(r.PushBranch(forgetest.Main, nil))
		testenv.Eventually(t, "the baseline is updated", func() bool {
			e, _ := r.Get(t.Context(), base.Name())
			return e.Commit != base.upload.Snapshot.Parts[0].Head
		})
		r.send(r.DeleteBranch(forgetest.Main))
		testenv.Eventually(t, "the baseline is removed", func() bool {
			_, err := r.Get(t.Context(), base.Name())
			return err != nil
		})
	})
}

func TestRecordsThatCannotBeUsed(t *testing.T) {
	r := onOne(t, nil)
	file := r.repository().file(target{PullRequest: 1})
	must(os.WriteFile(file, []byte("{"), 0o600))
	r.restart(false)
	if _, err := os.Stat(file); err == nil {
		t.Error("a damaged record is kept")
	}
	must(os.WriteFile(file, []byte(`{"version":2}`), 0o600))
	if _, err := Open(t.Context(), r.config); err == nil || !strings.Contains(err.Error(), "newer Paddock") {
		t.Errorf("a newer record: %v", err)
	}
}

func TestTheCommentTellsOfAnEndAtOnce(t *testing.T) {
	r := onOne(t, nil)
	r.send(r.Open(forgetest.Pull{}, nil))
	r.awaitReady(1)
	r.settle(1)
	e, err := r.Get(t.Context(), r.name(1))
	must(err)
	r.expire(1)
	r.service.Ended(t.Context(), e, environment.Asked)
	testenv.Eventually(t, "the comment says so", func() bool { return strings.Contains(r.Comments(1, forgetest.Bot)[0].Body, "**Expired**") })
}

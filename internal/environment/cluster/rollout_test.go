package cluster_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/internal/environment"
	"github.com/paddock-sandbox/paddock/internal/environment/cluster/rollout"
	"github.com/paddock-sandbox/paddock/internal/rollback"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	testcluster "github.com/paddock-sandbox/paddock/internal/testenv/cluster"
)

// watch asks for a URL again and again, until the function that it returns is called. That has a count of each answer.
func (e *env) watch() (stop func() map[string]int) {
	ctx, cancel := context.WithCancel(e.t.Context())
	answers, url := make(map[string]int), e.outcome.URL
	var asker sync.WaitGroup
	asker.Go(func() {
		for range 20000 {
			request, _ := http.NewRequestWithContext(e.t.Context(), http.MethodGet, url, nil)
			if reply, err := e.HTTP.Do(request); err != nil {
				answers[err.Error()]++
			} else {
				body, err := io.ReadAll(reply.Body)
				answers[fmt.Sprint(reply.StatusCode, " ", strings.TrimSpace(string(body)), " ", errors.Join(err, reply.Body.Close()))]++
			}
			if rollout.Pause(ctx, 25*time.Millisecond) != nil {
				return
			}
		}
	})
	return func() map[string]int {
		cancel()
		asker.Wait()
		return answers
	}
}

const podUIDs = `--output=jsonpath={.items[*].metadata.uid}`

func TestClusterAFailedUpdateLeavesTheOldVersionAnsweringEveryRequest(t *testing.T) {
	e := usual(t).env(t, "failing")
	e.up(web{Text: "one"}.String())
	e.serves(e.outcome.URL, "one")
	const inventory = "configmaps,services,deployments,jobs"
	pod, objects, stop := e.kubectl("get", "pods", "--output=name"), e.kubectl("get", inventory, "--output=name"), e.watch()

	// Its ConfigMap and its Service's target change too, and either would break the old pod's answers.
	err := e.try(web{Text: "two", Port: 9090, First: "echo out of cheese; exit 3"}.String(), note)
	wantError(t, err, sandbox.Invalid, "Deployment/web", "CrashLoopBackOff", "status 3", "| out of cheese")
	// With no probe, Kubernetes alone would take this one for ready, and stop the old pod.
	err = e.try(regexp.MustCompile(`readinessProbe: .*timeoutSeconds: 10}`).ReplaceAllString(web{Text: "two", First: "sleep 2; exit 5"}.String(), "stdin: false"))
	wantError(t, err, sandbox.Invalid, "Deployment/web", "status 5")
	err = e.try(strings.ReplaceAll(web{Text: "two"}.String(), testcluster.Busybox, testcluster.Registry+"/absent:1"))
	wantError(t, err, sandbox.Invalid, "Deployment/web", "absent:1 cannot be pulled")
	err = e.try(web{Text: "two"}.String(), job("migrate", "helm.sh/hook: pre-upgrade", "echo no such column; exit 1"))
	wantError(t, err, sandbox.Invalid, "Job/migrate", "| no such column")
	err = e.try(strings.Replace(web{Text: "two"}.String(), "allowPrivilegeEscalation: false", "privileged: true", 1))
	wantError(t, err, sandbox.Refused, "Deployment/web", "privileged", `"app"`)
	err = e.try(strings.ReplaceAll(web{Text: "two"}.String(), "app: web", "app: other"))
	wantError(t, err, sandbox.Conflict, "Deployment/web", "immutable")

	if answers := stop(); len(answers) != 1 || answers["200 one <nil>"] == 0 {
		t.Errorf("meanwhile the answers were %v", answers)
	}
	if now := e.kubectl("get", inventory, "--output=name"); now != objects {
		t.Errorf("there were\n%s\nand now there are\n%s", objects, now)
	}
	e.kubectl("get", pod)

	// The control: the same changes, with a program that runs.
	e.up(web{Text: "two", Port: 9090}.String())
	until(t, "the new version serves", func() bool { return strings.TrimSpace(e.Get(t, e.outcome.URL).Body) == "two" })
}

func TestClusterUpdatesOnlyWhatHasChanged(t *testing.T) {
	e := usual(t).env(t, "Feature/Ünï code").direct()
	const claim = `{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}}`
	first := []string{web{Text: "one"}.String(), note, claim, job("once", "", "true")}
	e.up(first...)
	pods := e.kubectl("get", "pods", podUIDs)
	if e.up(first...); e.kubectl("get", "pods", podUIDs) != pods {
		t.Error("an update with no change made new pods")
	}
	if info, err := os.Stat(filepath.Join(e.Dir, "cluster.json")); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the record: %v, %v", info, err)
	}

	e.up(web{Text: "two"}.String(), job("once", "", "echo again"))
	until(t, "the changed ConfigMap is served", func() bool { return strings.TrimSpace(e.Get(t, e.outcome.URL).Body) == "two" })
	if log := e.kubectl("logs", "job/once"); log != "again" {
		t.Errorf("the changed Job printed %q", log)
	}
	if left := e.kubectl("get", "configmaps", "--output=name"); strings.Contains(left, "note") || strings.Count(left, "web-") != 1 {
		t.Errorf("these are left: %s", left)
	}
	if e.kubectl("get", "pvc/data"); !strings.Contains(fmt.Sprint(e.outcome.Notices), "PersistentVolumeClaim/data") {
		t.Errorf("no notice names the claim: %q", e.outcome.Notices)
	}

	must(t, e.backend.Remove(t.Context(), e.Environment, e.Dir))
	if _, _, err := e.backend.Observe(t.Context(), e.Environment); !errors.Is(err, environment.ErrGone) {
		t.Errorf("after its removal: %v", err)
	}
}

func TestClusterRunsHooksAndTheFixtureBeforeTheApplication(t *testing.T) {
	e := usual(t).env(t, "hooks")
	e.Login = &environment.Login{Host: e.Postgres.Host, Port: e.Postgres.Port, Database: "shop", User: "shop", Password: "hunter2"}
	e.Fixture = fmt.Sprintf(`test "$(echo $TEXT $PGPASSWORD)" = "one hunter2" && nc -w 5 $PGHOST %d </dev/null`, e.Postgres.Port)
	var steps []string
	e.Seeded = func() error {
		steps = append(steps, "seeded beside: "+e.kubectl("get", "deployments", "--output=name")+e.kubectl("get", "pods", "--selector=app", "--output=name"))
		return nil
	}
	e.write(web{Text: "one"}.String(), job("a", "helm.sh/hook: pre-install, helm.sh/hook-weight: '10'", "true"), job("test", "helm.sh/hook: test", "false"),
		job("b", "helm.sh/hook: pre-install, helm.sh/hook-weight: '9', helm.sh/hook-delete-policy: hook-succeeded", "true"), job("c", "helm.sh/hook: 'post-install,post-upgrade'", "true"))
	_, err := e.backend.Deploy(sandbox.WithReporter(t.Context(), func(p sandbox.Progress) {
		if strings.HasSuffix(p.Text, "has finished") || strings.HasSuffix(p.Text, "is ready") {
			steps = append(steps, strings.Fields(p.Text)[0])
		}
	}), e.Release)
	must(t, err)
	if want := []string{"Job/b", "Job/a", "Job/paddock-fixture", "seeded beside: ", "Deployment/web", "Job/c"}; !slices.Equal(steps, want) {
		t.Errorf("the steps were %q", steps)
	}
	if jobs := strings.Fields(e.kubectl("get", "jobs", "--output=jsonpath={.items[*].metadata.name}")); !slices.Equal(jobs, []string{"a", "c"}) {
		t.Errorf("the Jobs %q are left", jobs)
	}
}

func TestClusterNamesTheCauseOfAFirstVersionsFailure(t *testing.T) {
	e := usual(t).env(t, "first")
	app := web{Text: "one"}.String()
	wantError(t, e.try(strings.Replace(app, "configMapRef: {name: web}", "secretRef: {name: absent}", 1)), sandbox.Invalid, "Deployment/web", "CreateContainerConfigError", `"absent"`)
	wantError(t, e.try(strings.Replace(app, "restartPolicy: Always", "restartPolicy: Always, runtimeClassName: absent", 1)), sandbox.Refused, "Deployment/web", "cannot be made", "RuntimeClass")
	wantError(t, e.try(strings.Replace(app, "spec: {selector: {matchLabels", "spec: {replikas: 2, selector: {matchLabels", 1)), sandbox.Invalid, "Deployment/web", "replikas")
	bare := `{apiVersion: v1, kind: Pod, metadata: {name: bare}, spec: ` + strings.Replace(pod("Always", "true"), "allowPrivilegeEscalation: false", "privileged: true", 1) + "}"
	wantError(t, e.try(bare), sandbox.Refused, "Pod/bare", "privileged")

	// The timeout is made to come once the probe has failed, however slow the machine is.
	e.write(strings.Replace(app, "path: /,", "path: /absent,", 1))
	ctx, cancel := context.WithCancelCause(t.Context())
	var waiter sync.WaitGroup
	waiter.Go(func() {
		defer cancel(rollout.ErrTimeout)
		for seen := 0; seen < 2 && ctx.Err() == nil; _ = rollout.Pause(ctx, time.Second) {
			if events, _ := e.Cluster.Try(ctx, "", "get", "events", "--namespace="+e.space(), "--field-selector=reason=Unhealthy"); strings.Contains(events, "404") {
				seen++
			}
		}
	})
	_, err := e.backend.Deploy(ctx, e.Release)
	cancel(nil)
	waiter.Wait()
	wantError(t, err, sandbox.Invalid, "Deployment/web", "timeout", "Readiness probe failed", "404")

	if left := e.kubectl("get", "deployments,services,networkpolicies", "--output=name"); strings.Contains(left, "web") || !strings.Contains(left, "paddock-deny") {
		t.Errorf("these are left: %s", left)
	}
}

func TestClusterPutsAStatefulSetBack(t *testing.T) {
	e := usual(t).env(t, "stateful")
	e.up(web{Text: "one", Kind: "StatefulSet"}.String())
	wantError(t, e.try(web{Text: "two", Kind: "StatefulSet", First: "exit 3"}.String()), sandbox.Invalid, "StatefulSet/web", "status 3")
	until(t, "the old version serves again", func() bool { return strings.TrimSpace(e.Get(t, e.outcome.URL).Body) == "one" })
}

func TestClusterFinishesAfterAFailureOrACrashAtEachStep(t *testing.T) {
	e := usual(t).env(t, "steps").direct()
	version := func(name string) string { return strings.Replace(note, "note", name, 1) }
	has := func(want string) {
		t.Helper()
		if got := e.kubectl("get", "configmaps", "--field-selector=metadata.name!=kube-root-ca.crt", "--output=name"); got != "configmap/"+want {
			t.Fatalf("it has %q, and not only %s", got, want)
		}
	}
	e.up(version("good"))
	record, broken := filepath.Join(e.Dir, "cluster.json"), errors.New("injected")
	var atCrash []byte
	for failAt := range 6 {
		e.write(version("bad"))
		steps := 0
		_, err := e.backend.Deploy(rollback.WithFaults(t.Context(), func(string) (err error) {
			if steps++; steps <= failAt {
				return nil
			}
			atCrash, err = os.ReadFile(record)
			return errors.Join(err, broken)
		}), e.Release)
		if !errors.Is(err, broken) {
			t.Fatalf("at step %d: %v", failAt, err)
		}
		has("good")
	}
	// A daemon that died there would have left its record, and what it had applied.
	must(t, os.WriteFile(record, atCrash, 0o600))
	e.kubectl("create", "configmap", "bad")
	e.up(version("next"))
	has("next")
}

func TestClusterWakesWhatItUpdatesAndSeesItFail(t *testing.T) {
	e := usual(t).env(t, "sleepy")
	app := web{Text: "one", First: "test -z $BROKEN || exit 4"}.String()
	e.Spec.IdleSeconds = 1
	e.up(app)
	until(t, "it sleeps", func() bool {
		state, _ := e.state()
		return state == environment.Asleep && e.kubectl("get", "deployment/web", "--output=jsonpath={.spec.replicas}") == "0"
	})
	e.Spec.IdleSeconds = 3600
	e.up(app)
	if state, _ := e.state(); state != environment.Ready || e.kubectl("get", "deployment/web", "--output=jsonpath={.status.readyReplicas}") != "1" {
		t.Fatalf("after an update it is %s", state)
	}

	e.kubectl("patch", "deployment/web", `--patch={"spec": {"strategy": {"rollingUpdate": {"maxUnavailable": 1}}, "template": {"spec": {"containers": [{"name": "app", "env": [{"name": "BROKEN", "value": "1"}]}]}}}}`)
	until(t, "it is seen to have failed", func() bool {
		state, reason := e.state()
		return state == environment.Failed && strings.Contains(reason, "status 4")
	})
}

package cluster_test

import (
	"errors"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/environment"
	"github.com/paddock-sandbox/paddock/internal/rollback"
	"github.com/paddock-sandbox/paddock/internal/testenv"
)

func TestClusterRestoresWhatADeadDaemonLeftHalfUpdated(t *testing.T) {
	e := usual(t).env(t, "restored").direct()
	e.ID = "own"
	if err := e.backend.Restore(t.Context(), e.Environment, e.Dir); !errors.Is(err, environment.ErrGone) {
		t.Errorf("with no namespace: %v", err)
	}
	e.up(web{Text: "one"}.String())
	const inventory = "configmaps,services,deployments"
	before := e.kubectl("get", inventory, "--output=name")
	serves := func(text string) func() bool {
		return func() bool { return strings.TrimSpace(e.Get(t, e.outcome.URL).Body) == text }
	}

	e.write(web{Text: "two"}.String(), note)
	var daemon sync.WaitGroup
	daemon.Go(func() {
		steps := 0
		_, err := e.backend.Deploy(rollback.WithFaults(t.Context(), func(string) error {
			if steps++; steps == 5 { // the new pods are ready
				runtime.Goexit()
			}
			return nil
		}), e.Release)
		t.Errorf("the update ended, with %v", err)
	})
	daemon.Wait()
	testenv.Eventually(t, "the unfinished version serves", serves("two"))

	if last, err := e.backend.Last(e.Environment, e.Dir); last == nil || last.URL != e.outcome.URL {
		t.Errorf("the last whole version is %+v, %v", last, err)
	}
	namesake := e.Release
	namesake.ID, namesake.Dir = "another", t.TempDir()
	if _, err := e.backend.Deploy(t.Context(), namesake); err == nil || !strings.Contains(err.Error(), "another daemon's") {
		t.Errorf("another daemon's of the same name: %v", err)
	}
	must(t, e.backend.Restore(t.Context(), e.Environment, e.Dir))
	testenv.Eventually(t, "the version before serves", serves("one"))
	busy := e.kubectl("get", "namespace", e.space(), "--output=jsonpath={.metadata.annotations}")
	if after := e.kubectl("get", inventory, "--output=name"); after != before || strings.Contains(busy, environment.AnnotationBusy) {
		t.Errorf("before:\n%s\nafter:\n%s\n%s", before, after, busy)
	}
}

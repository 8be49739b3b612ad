package rollout

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/paddock-sandbox/paddock/internal/environment/cluster/plan"
	"github.com/paddock-sandbox/paddock/internal/kubeapi"
	"github.com/paddock-sandbox/paddock/internal/rollback"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// ErrTimeout is the cause with which a rollout's context ends when it has taken too long.
var ErrTimeout = errors.New("the rollout's time is up")

const (
	logLines, logBytes = 20, 16 << 10
	// recheck is how often a fault's patience is looked at while nothing changes.
	recheck = 250 * time.Millisecond
	// reask is how often what is awaited is also read, since a watch may be slow to open, fall silent, or miss a deletion.
	reask = 2 * time.Second
)

// Wait says how to wait.
type Wait struct {
	// ForImages takes a missing image for one that is still being built.
	ForImages bool
	// Since is when the objects began to be applied. Earlier events are of another attempt.
	Since time.Time
}

// waiting is one call of Await.
type waiting struct {
	Wait
	actor   *Actor
	mirror  *mirror
	pending []Object
	// together is set if several started at once, and so may crash for want of each other.
	together bool
	// began has when each object's present fault was first seen, and told what was last reported of it.
	began map[plan.ID]onset
	told  map[plan.ID]string
	// missed counts the times that an object was read, and was not there.
	missed map[plan.ID]int
}

type onset struct {
	kind string
	at   time.Time
}

// Await returns once all of the objects, as Apply returned them, are ready or have finished, or as soon as one will not be.
func (a *Actor) Await(ctx context.Context, how Wait, objects ...Object) error {
	w := waiting{Wait: how, actor: a, mirror: newMirror(), began: make(map[plan.ID]onset), told: make(map[plan.ID]string), missed: make(map[plan.ID]int)}
	w.pending = plan.Filter(objects, func(o Object) bool { return progressOf(o).lacking != "" })
	w.together = len(w.pending) > 1
	watched := make(map[kubeapi.At]bool)
	for _, o := range w.pending {
		resource, _, _ := plan.ResourceOf(o)
		if watched[kubeapi.At{Resource: resource, Namespace: o.GetNamespace()}] = true; plan.VersionOf(o) != "" || plan.Is(o, "Pod") {
			watched[kubeapi.At{Resource: kubeapi.Pods, Namespace: o.GetNamespace()}] = true
			watched[kubeapi.At{Resource: kubeapi.Events, Namespace: o.GetNamespace()}] = !plan.IsOwn(o) || !plan.Is(o, "Pod")
		}
	}
	var watchers sync.WaitGroup
	defer watchers.Wait()
	watching, stop := context.WithCancel(ctx)
	defer stop()
	for at, wanted := range watched {
		if wanted {
			watchers.Go(func() { w.mirror.follow(watching, a.Client, at) })
		}
	}
	for asked := time.Now(); ; {
		if time.Since(asked) > reask {
			w.ask(ctx)
			asked = time.Now()
		}
		if err := w.look(ctx); err != nil || len(w.pending) == 0 {
			return err
		}
		select {
		case <-w.mirror.changed:
		case <-time.After(recheck):
		case <-ctx.Done():
		}
	}
}

// ask reads what is pending. A call that fails is left to the next time, or to the watch.
func (w *waiting) ask(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, kubeapi.Timeout)
	defer cancel()
	gone := make([]bool, len(w.pending))
	_ = Each(w.pending, func(i int, o Object) error {
		resource, _, _ := plan.ResourceOf(o)
		live, err := w.actor.Of(kubeapi.At{Resource: resource, Namespace: o.GetNamespace()}).Get(ctx, o.GetName(), metav1.GetOptions{})
		if gone[i] = apierrors.IsNotFound(err) || err == nil && live.GetUID() != o.GetUID(); err == nil && !gone[i] {
			w.pending[i] = live
		}
		return nil
	})
	for i, o := range w.pending {
		if gone[i] {
			w.missed[plan.IDOf(o)]++
		}
	}
}

// look drops from pending what is ready, and fails for the first whose fault has lasted too long.
func (w *waiting) look(ctx context.Context) error {
	var states []progress
	var left []Object
	for _, o := range w.pending {
		o, deleted := w.mirror.latest(o)
		deleted = deleted || w.missed[plan.IDOf(o)] > 1 // the watch has had time to say how it ended
		if state := progressOf(o); state.lacking == "" {
			w.tell(ctx, o, map[bool]string{false: "is ready", true: "has finished"}[plan.Is(o, "Job") || plan.IsHook(o)])
		} else if deleted && state.failure == "" {
			return sandbox.Errorf(sandbox.Conflict, "%s was deleted before it was ready; try again", plan.Title(o))
		} else {
			left, states = append(left, o), append(states, state)
		}
	}
	if w.pending = left; len(left) == 0 {
		return nil
	}
	late := errors.Is(context.Cause(ctx), ErrTimeout)
	if lasting, err := w.mirror.fault(); lasting || err != nil && late {
		return Explain(plan.Title(left[0]), err)
	} else if ctx.Err() != nil && !late {
		return context.Cause(ctx)
	}
	s := w.scene()
	for i, o := range left {
		f := s.faultOf(o, states[i])
		if w.began[plan.IDOf(o)].kind != f.kind {
			w.began[plan.IDOf(o)] = onset{f.kind, time.Now()}
		}
		if f.patience == atOnce || f.patience < endless && time.Since(w.began[plan.IDOf(o)].at) >= f.patience {
			return w.blame(ctx, o, "failed", f)
		} else if f.kind != "" {
			w.tell(ctx, o, "waits: "+f.words)
		}
	}
	if !late {
		return nil
	}
	// One with a fault of its own is likelier the cause than one that is only not ready.
	i := max(0, slices.IndexFunc(left, func(o Object) bool { return w.began[plan.IDOf(o)].kind != "" }))
	return w.blame(ctx, left[i], "is not ready within the timeout", s.faultOf(left[i], states[i]))
}

func (w *waiting) scene() scene {
	s := scene{pods: all[corev1.Pod](w.mirror, kubeapi.Pods), events: all[corev1.Event](w.mirror, kubeapi.Events), waitForImages: w.ForImages, crashes: 1}
	s.events = slices.DeleteFunc(s.events, func(e *corev1.Event) bool {
		return e.InvolvedObject.Kind != "Pod" && timeOf(e).Before(w.Since.Truncate(time.Second))
	})
	if len(w.pending) > 1 {
		s.crashes = 3
	} else if w.together {
		s.crashes = 2
	}
	return s
}

func (w *waiting) tell(ctx context.Context, o Object, news string) {
	if w.told[plan.IDOf(o)] != news && !plan.Is(o, "ResourceQuota") {
		w.told[plan.IDOf(o)] = news
		sandbox.Report(ctx, sandbox.Progress{Text: fmt.Sprintf("%s %.300s", plan.Title(o), sandbox.Plain(news))})
	}
}

func (w *waiting) blame(ctx context.Context, o Object, what string, f fault) error {
	return sandbox.Errorf(cmp.Or(f.code, sandbox.Invalid), "%s %s: %.1500s%s", plan.Title(o), what, sandbox.Plain(f.words), w.tail(ctx, f))
}

// tail quotes the end of the log that goes with a fault, if there is one.
func (w *waiting) tail(ctx context.Context, f fault) string {
	if f.pod == nil {
		return ""
	}
	ctx, cancel := rollback.Detach(ctx)
	defer cancel()
	for _, previous := range []bool{false, true} { // of a container that waits, the first is the run that has just ended
		log, err := w.actor.REST.Get().AbsPath("/api/v1/namespaces", f.pod.Namespace, "pods", f.pod.Name, "log").Param("container", f.container).Param("previous", strconv.FormatBool(previous)).
			Param("tailLines", strconv.Itoa(logLines)).Param("limitBytes", strconv.Itoa(logBytes)).SetHeader("Accept", "*/*").Timeout(5 * time.Second).DoRaw(ctx)
		if text := strings.TrimSpace(string(log)); err == nil && text != "" && !strings.HasPrefix(text, "unable to retrieve container logs") {
			return "; its log ends:" + sandbox.Quote(text)
		}
	}
	return ""
}

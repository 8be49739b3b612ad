package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/paddock-sandbox/paddock/internal/environment"
	"github.com/paddock-sandbox/paddock/internal/environment/cluster/plan"
	"github.com/paddock-sandbox/paddock/internal/environment/cluster/rollout"
	"github.com/paddock-sandbox/paddock/internal/rollback"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// returnTimeout is how long a rollback waits for the old version's pods.
const returnTimeout = 45 * time.Second

// actorFor is the daemon for what a chart cannot have made.
func (d *deployment) actorFor(o plan.Object) *rollout.Actor {
	if plan.IsOwn(o) || d.isFrontRoute(o) {
		return d.daemon
	}
	return d.deployer
}

// isFrontRoute reports whether o lies in Paddock's namespace.
func (d *deployment) isFrontRoute(o plan.Object) bool {
	return !d.Provided() && plan.IsRoute(o) && o.GetNamespace() == d.Settings.Cluster.Namespace && o.GetName() == d.Space()
}

func (d *deployment) apply(ctx context.Context, o plan.Object) (plan.Object, error) {
	if d.isFrontRoute(o) {
		o = o.DeepCopy()
		o.SetOwnerReferences([]metav1.OwnerReference{{APIVersion: "v1", Kind: "Namespace", Name: d.Space(), UID: d.record.Namespace}})
	}
	return d.actorFor(o).Apply(ctx, o)
}

func applyAll(ctx context.Context, apply func(context.Context, plan.Object) (plan.Object, error), objects []plan.Object) ([]plan.Object, error) {
	live := make([]plan.Object, len(objects))
	return live, rollout.Each(objects, func(i int, o plan.Object) (err error) {
		live[i], err = apply(ctx, o)
		return err
	})
}

func (d *deployment) applyAndAwait(ctx context.Context, objects ...plan.Object) error {
	live, err := applyAll(ctx, d.apply, objects)
	if err != nil {
		return err
	}
	for _, o := range plan.Filter(live, func(o plan.Object) bool { return plan.Is(o, "StatefulSet") }) {
		if err := d.daemon.Unstick(ctx, o); err != nil {
			return err
		}
	}
	return d.daemon.Await(ctx, d.wait, live...)
}

func isJob(o plan.Object) bool { return plan.Is(o, "Job") }

// roll applies the draft. If it is the same as what serves, no hook or Job runs again.
func (d *deployment) roll(ctx context.Context, same bool) error {
	old := d.record.Good
	stages, before, after := d.draft.Stages(old), plan.PreUpgrade, plan.PostUpgrade
	if old == nil { // the controller's delay passes while the pods start
		before, after, stages.Ground = plan.PreInstall, plan.PostInstall, append(stages.Ground, d.draft.Routes...)
	} else {
		stages.Turns = append(stages.Turns, d.draft.Routes...)
	}
	if same {
		before, after, stages.Workloads = "", "", slices.DeleteFunc(stages.Workloads, isJob)
	}
	say(ctx, "Applying %d objects to %s", len(d.draft.Within()), d.Space())
	for _, step := range []func() error{
		func() error { return d.applyAndAwait(ctx, stages.Ground...) },
		func() error { return d.runHooks(ctx, before) },
		func() error { return d.seed(ctx) },
		func() error { return d.applyAndAwait(ctx, stages.Workloads...) },
		func() error { return d.turn(ctx, stages.Turns) },
		func() error { return d.runHooks(ctx, after) },
	} {
		if err := rollback.Checkpoint(ctx, "roll"); err != nil {
			return cmp.Or(context.Cause(ctx), err)
		} else if err := step(); err != nil {
			return err
		}
	}
	return nil
}

// turn sends requests to the new version.
func (d *deployment) turn(ctx context.Context, turns []plan.Object) error {
	if err := d.applyAndAwait(ctx, turns...); err != nil || d.record.Good == nil {
		return err
	}
	if d.Routed() {
		m := marksOf(d.record.Namespace, d.draft.Namespace)
		m.Labels, m.Annotations = map[string]*string{}, map[string]*string{environment.AnnotationRouting: m.Annotations[environment.AnnotationRouting]}
		if err := d.backend.mark(ctx, d.Space(), m); err != nil {
			return err
		}
	}
	// An old route would answer in place of the new one.
	return rollout.Each(without(d.record.Good.Routes, d.draft.Routes), func(_ int, o plan.Object) error { return d.daemon.Delete(ctx, o) })
}

func (d *deployment) runHooks(ctx context.Context, occasion string) error {
	if occasion == "" {
		return nil
	}
	hooks := d.draft.Hooks(occasion)
	for _, o := range hooks {
		say(ctx, "Running the %s hook %s", occasion, plan.Title(o))
		if err := d.runOnce(ctx, o); err != nil {
			return err
		}
	}
	return rollout.Each(plan.Filter(hooks, func(o plan.Object) bool { return plan.GoesOnSuccess(o) && !plan.IsKept(o) }), func(_ int, o plan.Object) error { return d.deployer.Delete(ctx, o) })
}

// runOnce runs a Job or a Pod to its end, though it may have run before. It only applies anything else.
func (d *deployment) runOnce(ctx context.Context, o plan.Object) error {
	if !plan.Is(o, "Job", "Pod") {
		return d.applyAndAwait(ctx, o)
	}
	live, err := d.actorFor(o).Replace(ctx, o)
	if err != nil {
		return err
	}
	return d.daemon.Await(ctx, d.wait, live)
}

func (d *deployment) seed(ctx context.Context) error {
	if d.draft.Fixture == nil {
		return nil
	}
	say(ctx, "Running the fixture")
	if err := d.runOnce(ctx, d.draft.Fixture); err != nil || d.release.Seeded == nil {
		return err
	}
	return d.release.Seeded()
}

// prune deletes the record's other objects, but for those that may hold data, and stores what is left.
func (d *deployment) prune(ctx context.Context, spared ...plan.Object) error {
	doomed := without(d.record.Others, spared)
	gone := make([]bool, len(doomed))
	err := rollout.Each(doomed, func(i int, o plan.Object) error {
		if plan.IsKept(o) {
			exists, err := d.daemon.Exists(ctx, o)
			gone[i] = err == nil && !exists
			return err
		}
		err := d.daemon.Delete(ctx, o)
		gone[i] = err == nil
		return err
	})
	var kept []string
	for i, o := range doomed {
		if gone[i] {
			d.record.Others = without(d.record.Others, []plan.Object{o})
		} else if plan.IsKept(o) {
			kept = append(kept, plan.Title(o))
		}
		if plan.Is(o, "StatefulSet") {
			d.notices = append(d.notices, plan.Title(o)+" is removed; its claims follow its persistentVolumeClaimRetentionPolicy, which by default keeps them")
		}
	}
	if len(kept) > 0 {
		d.notices = append(d.notices, fmt.Sprintf("no longer in the application, but kept with its data until the environment ends: %.1000s", strings.Join(kept, ", ")))
	}
	if len(doomed) == 0 && !d.record.Unfinished {
		return err
	}
	d.record.Unfinished = d.record.Unfinished && err != nil
	return errors.Join(err, d.record.write(d.release.Dir))
}

// retreat puts the last good version back after a failure, or else leaves only the guards. It returns the failure.
func (d *deployment) retreat(ctx context.Context, failure error) error {
	interrupted := ctx.Err() != nil
	ctx, cancel := rollback.Detach(ctx)
	defer cancel()
	good := d.record.Good
	var err error
	if good == nil {
		bare := *d.draft.Plan
		if bare.Namespace != nil {
			bare.Namespace = plan.Namespace(d.Target, nil)
		}
		err = errors.Join(d.prune(ctx, bare.Guards...), d.settle(ctx, &bare))
	} else {
		say(ctx, "Putting the previous version back")
		err = d.restore(ctx, good, !interrupted)
	}
	if err == nil {
		return failure
	}
	d.backend.Log.Warn("undo a failed deployment", "environment", d.Name, "error", err)
	return sandbox.Errorf(sandbox.CodeOf(failure), "%s", sandbox.QuotesLast(fmt.Sprintf("%v\nUndoing that failed too: %v; run paddock env up again", failure, err)))
}

// restore goes on past what fails, so that as much serves as can. It runs no hook or Job again.
func (d *deployment) restore(ctx context.Context, good *plan.Plan, await bool) error {
	errs := []error{d.guard(ctx, good)}
	var workloads []plan.Object
	if d.touched {
		stages := good.Stages(nil)
		for _, objects := range [][]plan.Object{stages.Definitions, slices.Concat(stages.Ground, stages.Turns, good.Routes), slices.DeleteFunc(stages.Workloads, isJob)} {
			live, err := applyAll(ctx, d.apply, objects)
			errs, workloads = append(errs, err), plan.Filter(live, func(o plan.Object) bool { return o != nil })
		}
		for _, o := range plan.Filter(workloads, func(o plan.Object) bool { return plan.Is(o, "StatefulSet") }) {
			errs = append(errs, d.daemon.Unstick(ctx, o))
		}
		// A hook or a Job of the failed version may still be running, under a name that the good one has too.
		errs = append(errs, rollout.Each(without(plan.Filter(d.draft.Objects, isJob), sameIn(good, d.draft.Objects)), func(_ int, o plan.Object) error { return d.daemon.Delete(ctx, o) }))
	}
	if errors.Join(errs...) == nil {
		errs = append(errs, d.prune(ctx))
	}
	if await {
		timed, cancel := context.WithTimeoutCause(ctx, returnTimeout, rollout.ErrTimeout)
		defer cancel()
		errs = append(errs, d.daemon.Await(timed, rollout.Wait{Since: time.Now()}, workloads...))
	}
	return cmp.Or(append(errs, d.settle(ctx, good))...)
}

// sameIn returns those of the objects that p has too, unchanged, and that are no hooks.
func sameIn(p *plan.Plan, objects []plan.Object) []plan.Object {
	digests := make(map[string]bool)
	for _, o := range p.Objects {
		digests[plan.Digest(o)] = !plan.IsHook(o)
	}
	return plan.Filter(objects, func(o plan.Object) bool { return digests[plan.Digest(o)] })
}

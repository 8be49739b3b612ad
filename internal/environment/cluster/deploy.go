package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/paddock-sandbox/paddock/internal/environment"
	"github.com/paddock-sandbox/paddock/internal/environment/cluster/plan"
	"github.com/paddock-sandbox/paddock/internal/environment/cluster/rollout"
	"github.com/paddock-sandbox/paddock/internal/environment/router"
	"github.com/paddock-sandbox/paddock/internal/rollback"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// busySlack is what a deployment may take beyond its timeout: for the proofs, the check of its URL and a rollback.
const busySlack = 8 * time.Minute

// deployment is one call of Deploy.
type deployment struct {
	plan.Target
	backend *Backend
	release environment.Release
	draft   draft
	record  record
	// daemon applies Paddock's own objects, and deployer a chart's. On a provider's cluster both are its administrator.
	daemon, deployer *rollout.Actor
	wait             rollout.Wait
	// touched is set once anything but the guards may differ from the last good version.
	touched bool
	// existed is set if the namespace did, and so may be asleep.
	existed bool
	notices []string
}

func say(ctx context.Context, format string, args ...any) {
	sandbox.Report(ctx, sandbox.Progress{Text: fmt.Sprintf(format, args...)})
}

// Deploy implements environment.Backend.
func (b *Backend) Deploy(ctx context.Context, r environment.Release) (nothing environment.Outcome, err error) {
	d := &deployment{backend: b, release: r}
	if d.Target, err = b.target(r); err != nil {
		return nothing, err
	}
	enforced := func(context.Context) error { return nil }
	if !d.Provided() {
		enforced = b.enforced(ctx)
	}
	found, err := d.prepare(ctx)
	if err == nil {
		err = enforced(ctx)
	}
	if err == nil {
		err = d.open(ctx, found)
	}
	if err != nil {
		return nothing, err
	}
	defer b.changed(r.Name)
	if err := d.run(ctx); err != nil {
		return nothing, d.retreat(ctx, err)
	}
	d.tidy(ctx)
	return d.outcome(), nil
}

func (d *deployment) outcome() environment.Outcome {
	outcome := environment.Outcome{Address: environment.Address{Namespace: d.Space()}, Changed: d.draft.shape.Changed, Notices: slices.Concat(d.draft.Notices, d.notices)}
	if served := d.draft.Served; len(served) > 0 {
		main := max(0, slices.IndexFunc(served, func(r environment.Route) bool { return r.Subdomain == "" }))
		outcome.URL = d.Front().URL(d.Name, served[main].Subdomain)
	} else if d.Front() != nil {
		outcome.Notices = append(outcome.Notices, "the application has no Service, so it has no URL")
	}
	return outcome
}

// prepare does all that can refuse a release without changing anything. It returns the namespace, if there is one yet.
func (d *deployment) prepare(ctx context.Context) (found *corev1.Namespace, err error) {
	if d.record, err = readRecord(d.release.Dir); err != nil {
		return nil, err
	} else if d.backend.host != nil {
		if found, err = d.backend.findUsable(ctx, d.Target); err != nil {
			return nil, err
		} else if found == nil || found.UID != d.record.Namespace {
			d.record = record{}
		}
	}
	say(ctx, "Rendering")
	if d.draft, err = d.backend.draft(ctx, d.Target, d.release, d.record.Good != nil); err != nil {
		return nil, err
	} else if d.Provided() {
		return found, nil
	}
	return found, plan.Fit(d.Target, plan.Filter(d.draft.Within(), func(o plan.Object) bool { return !plan.IsRoute(o) }), d.record.Good.Within())
}

// open makes the namespace or the provider's cluster. The namespace comes first, as the mark by which all else is found again.
func (d *deployment) open(ctx context.Context, found *corev1.Namespace) (err error) {
	b, busy := d.backend, environment.Seconds(d.Spec.TimeoutSeconds)+busySlack
	if b.host != nil {
		var uid types.UID
		if uid, err = b.occupy(ctx, d.ID, found, d.draft.Namespace, time.Now().Add(busy+time.Duration(d.Settings.Providers[d.Spec.Provider].Timeout))); err != nil {
			return err
		}
		d.record.Namespace, d.existed = uid, found != nil
	}
	if !d.Provided() {
		d.daemon = b.host
		d.deployer, err = rollout.NewActor(b.Kube.Config, d.Space(), "system:serviceaccount:"+d.Space()+":"+plan.Deployer)
		return err
	}
	config, err := b.Providers.Ensure(ctx, d.Environment)
	if err == nil {
		d.daemon, err = rollout.NewActor(config, d.Space(), "")
		d.deployer = d.daemon
	}
	if err != nil && b.host != nil {
		ctx, cancel := rollback.Detach(ctx)
		defer cancel()
		err = errors.Join(err, d.settle(ctx, d.draft.Plan))
	}
	return err
}

// run makes the draft the version that serves.
func (d *deployment) run(ctx context.Context) error {
	same := d.record.Good != nil && !d.record.Unfinished && plan.Digest(d.record.Good.Objects) == plan.Digest(d.draft.Objects)
	d.touched, d.record.Unfinished = d.record.Unfinished, true
	d.record.expect(d.draft.Within())
	if err := d.record.write(d.release.Dir); err != nil {
		return err
	}
	limit := environment.Seconds(d.Spec.TimeoutSeconds)
	timed, cancel := context.WithTimeoutCause(ctx, limit, rollout.ErrTimeout)
	defer cancel()
	d.wait = rollout.Wait{ForImages: d.Spec.WaitForImages, Since: time.Now()}
	err := d.guard(timed, d.draft.Plan)
	if err == nil {
		err = d.try(timed)
	}
	if err == nil {
		d.touched = true
		err = d.roll(timed, same)
	}
	if err != nil && ctx.Err() == nil && timed.Err() != nil {
		return sandbox.Errorf(sandbox.Unavailable, "after %s: %v", sandbox.FormatSpan(limit), err)
	} else if err != nil {
		return err
	} else if err := d.checkServing(ctx); err != nil {
		return err
	}
	next := record{Namespace: d.record.Namespace, Good: new(*d.draft.Plan), Last: new(d.release.With(d.outcome()))}
	next.Good.Fixture = nil
	next.expect(slices.Concat(d.record.Good.Within(), d.draft.Within(), d.record.Others))
	if err := next.write(d.release.Dir); err != nil {
		return err
	} else if err := d.draft.shape.Keep(d.release.Dir); err != nil {
		return err
	}
	d.record = next
	return nil
}

// guard applies a version's guards, and returns once they hold.
func (d *deployment) guard(ctx context.Context, p *plan.Plan) error {
	isFirst := func(o plan.Object) bool { return plan.Is(o, "RoleBinding", "Namespace") }
	if _, err := applyAll(ctx, d.daemon.Apply, plan.Filter(p.Guards, isFirst)); err != nil {
		return err
	}
	live, err := applyAll(ctx, d.daemon.Apply, plan.Filter(p.Guards, func(o plan.Object) bool { return !isFirst(o) }))
	if err != nil {
		return err
	}
	return d.daemon.Await(ctx, d.wait, live...)
}

// try has the API server judge all that is to be applied, while the environment wakes.
func (d *deployment) try(ctx context.Context) error {
	definitions := d.draft.Stages(nil).Definitions
	if len(definitions) > 0 {
		if err := rollout.Each(definitions, func(_ int, o plan.Object) error { return d.deployer.Try(ctx, o) }); err != nil {
			return err
		}
		d.touched = true
		if err := d.applyAndAwait(ctx, definitions...); err != nil {
			return err
		}
	}
	var group errgroup.Group
	if d.Confined() {
		group.Go(func() error { return d.proveAdmission(ctx) })
	}
	if !d.Provided() && d.existed {
		group.Go(func() error { return rollout.Explain("wake it", router.Wake(ctx, d.backend.Kube, d.Space())) })
	}
	if d.Baseline != "" {
		group.Go(func() error {
			return rollout.Explain("wake the baseline", router.Wake(ctx, d.backend.Kube, environment.NamespacePrefix(d.Settings.Name)+d.Baseline))
		})
	}
	err := rollout.Each(without(d.draft.Within(), slices.Concat(d.draft.Guards, definitions)), func(_ int, o plan.Object) error { return d.actorFor(o).Try(ctx, o) })
	return cmp.Or(group.Wait(), err)
}

// tidy removes what the new version lacks. That serves by now, so what fails here is only a notice, and is tried again with the next.
func (d *deployment) tidy(ctx context.Context) {
	ctx, cancel := rollback.Detach(ctx)
	defer cancel()
	if err := errors.Join(d.prune(ctx), d.settle(ctx, d.draft.Plan)); err != nil {
		d.notices = append(d.notices, "the new version serves, but tidying up after it failed: "+sandbox.Plain(err.Error()))
	}
}

// settle gives the namespace the marks of a version and no others, and lets it sleep again.
func (d *deployment) settle(ctx context.Context, p *plan.Plan) error {
	if p.Namespace == nil || d.backend.host == nil {
		return nil
	}
	m := marksOf(d.record.Namespace, p.Namespace).alone()
	delete(m.Annotations, environment.AnnotationRenewed) // occupy has set it, and Renew may have since
	delete(m.Labels, environment.LabelTTL)
	if m.Annotations[environment.AnnotationRouting] != nil {
		m.Annotations[environment.AnnotationUsed] = stamp(time.Now())
	}
	return d.backend.mark(ctx, d.Space(), m)
}

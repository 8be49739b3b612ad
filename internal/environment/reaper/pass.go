package reaper

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/environment"
	"github.com/paddock-sandbox/paddock/internal/environment/database"
	"github.com/paddock-sandbox/paddock/internal/environment/provider"
	"github.com/paddock-sandbox/paddock/internal/kubeapi"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// atOnce bounds the environments whose programs and databases a pass works on together.
const atOnce = 8

// pass gathers the findings of work that goes on side by side.
type pass struct {
	*Reaper
	Options
	now   time.Time
	slots chan struct{}
	group sync.WaitGroup

	mu     sync.Mutex
	report environment.Report
}

func (p *pass) add(findings ...environment.Finding) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.report = append(p.report, findings...)
}

func (p *pass) fail(name, kind, what string, err error) {
	p.add(environment.Finding{Environment: name, Kind: kind, Name: what, Action: client.ReapFailed, Detail: err.Error()})
}

func (p *pass) inTurn(work func()) {
	p.slots <- struct{}{}
	defer func() { <-p.slots }()
	work()
}

// Pass ends the environments that have expired, finishes those whose namespaces are being deleted, and removes the databases and
// providers' clusters that have no namespace and are past their own expiry. A failure is a finding, and stops nothing else.
func (r *Reaper) Pass(ctx context.Context, o Options) environment.Report {
	p := &pass{Reaper: r, Options: o.withDefaults(), now: time.Now(), slots: make(chan struct{}, atOnce), report: environment.Report{}}
	var all []corev1.Namespace
	if r.kube != nil {
		var err error
		if all, err = kubeapi.List[corev1.Namespace](ctx, r.kube, namespaces, environment.LabelInstallation+"="+r.file.Name); err != nil {
			// Nothing can be told to be an orphan.
			p.fail("", kindNamespace, "", fmt.Errorf("list the namespaces: %w", err))
			return p.report
		}
	}
	housed := map[string]bool{}
	for i := range all {
		if ns := &all[i]; r.owns(ns) {
			housed[r.nameOf(ns)] = true
			p.group.Go(func() { p.namespace(ctx, ns) })
		}
	}
	orphaned := func(name string, expires time.Time) bool {
		return !housed[name] && expires.Before(p.now) && !p.Spare(name)
	}
	p.group.Go(func() { p.orphanedDatabases(ctx, orphaned) })
	p.orphanedClusters(ctx, orphaned)
	p.group.Wait()
	slices.SortStableFunc(p.report, func(a, b environment.Finding) int { return cmp.Compare(a.Environment, b.Environment) })
	return p.report
}

func (p *pass) namespace(ctx context.Context, ns *corev1.Namespace) {
	n := &ending{Reaper: p.Reaper, Options: p.Options, ns: ns, facts: p.factsOfNamespace(ns), reason: "its deletion had begun"}
	due := func(ns *corev1.Namespace) (bool, error) {
		at, err := expiry(ns)
		n.reason = expired(at)
		return err == nil && at.Before(p.now), err
	}
	var begun bool
	p.inTurn(func() { begun = !p.Spare(n.facts.Name) && n.begin(ctx, due) })
	if begun {
		n.finish(ctx)
	}
	p.add(n.report...)
}

func expired(at time.Time) string { return "it expired at " + at.UTC().Format(time.RFC3339) }

// expiry is not before the end of a deployment that is under way.
func expiry(ns *corev1.Namespace) (time.Time, error) {
	ttl, err := sandbox.ParseSpan(ns.Labels[environment.LabelTTL])
	if err != nil {
		return time.Time{}, fmt.Errorf("its label %s is %q, so it never expires; set that to a duration of up to 365d", environment.LabelTTL, ns.Labels[environment.LabelTTL])
	}
	from := ns.CreationTimestamp.Time
	if renewed, ok := ns.Annotations[environment.AnnotationRenewed]; ok {
		if from, err = time.Parse(time.RFC3339, renewed); err != nil {
			return time.Time{}, fmt.Errorf("its annotation %s is %.40q, so it never expires; set that to a time in RFC 3339, or remove it", environment.AnnotationRenewed, renewed)
		}
	}
	if busy, err := time.Parse(time.RFC3339, ns.Annotations[environment.AnnotationBusy]); err == nil && busy.After(from.Add(ttl)) {
		return busy, nil
	}
	return from.Add(ttl), nil
}

// orphan reports what remove does, unless the mark was renewed or removed meanwhile.
func (p *pass) orphan(f environment.Finding, remove func() (bool, error)) {
	if f.Action = client.ReapWouldRemove; p.DryRun {
		p.add(f)
		return
	}
	p.group.Go(func() {
		p.inTurn(func() {
			if removed, err := remove(); err != nil {
				p.fail(f.Environment, f.Kind, f.Name, err)
			} else if f.Action = client.ReapRemoved; removed {
				p.add(f)
			}
		})
	})
}

func (p *pass) orphanedDatabases(ctx context.Context, orphaned func(string, time.Time) bool) {
	if p.databases == nil {
		return
	}
	marks, err := p.databases.Marks(ctx)
	if err != nil {
		p.fail("", kindDatabase, "", err)
	}
	for _, m := range marks {
		if orphaned(m.Environment, m.Expires) {
			p.orphan(environment.Finding{Environment: m.Environment, Kind: kindDatabase, Name: database.Name(p.file.Name, m.Environment), Detail: expired(m.Expires)},
				func() (bool, error) { return p.databases.DropExpired(ctx, m.Environment, p.now) })
		}
	}
}

func (p *pass) orphanedClusters(ctx context.Context, orphaned func(string, time.Time) bool) {
	marks, err := p.providers.Marks()
	if err != nil {
		p.fail("", kindProvider, "", err)
	}
	for _, m := range marks {
		if orphaned(m.Environment, m.Expires) {
			p.orphan(environment.Finding{Environment: m.Environment, Kind: kindProvider, Name: provider.Name(p.file.Name, m.Environment), Detail: expired(m.Expires)},
				func() (bool, error) { return p.providers.DeleteExpired(ctx, m.Environment, p.now) })
		}
	}
}

package router

import (
	"context"
	"log/slog"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/paddock-sandbox/paddock/internal/environment"
	"github.com/paddock-sandbox/paddock/internal/kubeapi"
)

const (
	// warmLimit is how long after a waking requests wait for every workload. After it, each waits only for its own service.
	warmLimit = 30 * time.Second
	// settleTime lets kube-proxy and the NetworkPolicy enforcer catch up, so that the application's calls to itself arrive.
	settleTime = time.Second
	// secondThought is how long the pods outlast the word to sleep. Another replica may just have sent them a request, and will take it back.
	secondThought = 2 * time.Second
	// recheckTime is how long a workload can stay wrong if a replica died in the midst of a race.
	recheckTime = 2 * time.Minute
	warmPoll    = 200 * time.Millisecond
	maxBackoff  = 15 * time.Second
)

// keeper does one replica's part in the sleep of one environment. Every replica has one, and they need not know of each other.
type keeper struct {
	*tenant
	kube *kubeapi.Client
	log  *slog.Logger
	// isNeeded reports whether an overlay of it is awake.
	isNeeded func(now time.Time) bool
	// written is the last version of the namespace that is known to be out of date.
	written string
	// converged is the state with which the workloads were last made to agree.
	converged   state
	convergedAt time.Time
	// readySince is when all workloads were first seen ready after this waking.
	readySince time.Time
	// slept is the last falling asleep that was seen, and sleptSeen when, by this replica's clock.
	slept, sleptSeen time.Time
}

func (k *keeper) run(ctx context.Context) {
	backoff := warmPoll
	for ctx.Err() == nil {
		wait, nudge := time.Second, k.nudge
		if err := k.tend(ctx); err != nil && ctx.Err() == nil {
			k.log.Warn("tend an environment", "environment", k.name, "error", err)
			wait, nudge, backoff = backoff, nil, min(2*backoff, maxBackoff)
		} else {
			backoff = warmPoll
			if up, _ := k.isUp(); !up && !k.current().asleep {
				wait = warmPoll
			}
		}
		select {
		case <-time.After(wait):
		case <-nudge:
		case <-ctx.Done():
		}
	}
}

func (k *keeper) tend(ctx context.Context) error {
	s, now := k.current(), time.Now()
	unnoted := k.unnoted(now)
	if m := s.decide(now, unnoted, s.baseline == k.name && k.isNeeded(now)); m != nil {
		return k.write(ctx, s, m, unnoted)
	}
	if s.asleep && !s.slept.Equal(k.slept) {
		k.slept, k.sleptSeen = s.slept, now
	}
	if s.asleep && now.Sub(k.sleptSeen) < secondThought {
		return nil
	}
	hasSlept := s.asleep || !s.woken.IsZero()
	if hasSlept && (s.asleep != k.converged.asleep || !s.woken.Equal(k.converged.woken) || now.Sub(k.convergedAt) > recheckTime) {
		if err := converge(ctx, k.kube, k.namespace); err != nil {
			return err
		}
		k.converged, k.convergedAt, k.readySince = s, now, time.Time{}
	}
	if up, _ := k.isUp(); up || s.asleep {
		return nil
	}
	return k.warm(ctx, s)
}

// write takes a conflict for no failure: the watch brings what the other wrote, and that is decided on afresh.
func (k *keeper) write(ctx context.Context, s state, m marks, unnoted time.Time) error {
	if k.written == s.version { // the watch has not caught up, so it could only conflict
		return nil
	}
	err := mark(ctx, k.kube, k.namespace, s.version, m)
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		k.written = s.version
		return nil
	} else if err != nil {
		return err
	}
	if since, changes := m[environment.AnnotationAsleep]; changes {
		k.log.Info("change an environment's sleep", "environment", k.name, "asleep", since != nil)
	}
	k.written = s.version
	k.update(func() { k.noted = later(k.noted, unnoted) })
	return nil
}

// warm lets the held requests go once each workload has a pod that is ready.
func (k *keeper) warm(ctx context.Context, s state) error {
	if k.readySince.IsZero() {
		workloads, err := listWorkloads(ctx, k.kube, k.namespace, kubeapi.Deployments, kubeapi.StatefulSets)
		if err != nil || slices.ContainsFunc(workloads, func(w workload) bool {
			return w.size() > 0 && (w.Status.Ready == 0 || w.Status.Generation < w.Meta.Generation)
		}) {
			return err
		} else if k.readySince = time.Now(); len(workloads) <= 1 && s.baseline == "" { // it has nothing else to call
			k.readySince = k.readySince.Add(-settleTime)
		}
	}
	if time.Since(k.readySince) >= settleTime {
		k.update(func() { k.warmed = s.woken })
	}
	return nil
}

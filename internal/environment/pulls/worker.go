package pulls

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"math/rand/v2"
	"os"
	"reflect"
	"time"

	"github.com/paddock-sandbox/paddock/internal/forge"
	"github.com/paddock-sandbox/paddock/internal/fstree"
)

// dormantPeriods lie between two looks at a pull request that has no environment. They spare the forge's rate limit.
const dormantPeriods = 18

// worker is the only one to act on its target.
type worker struct {
	*repository
	target
	log  *slog.Logger
	wake chan struct{}

	// These are guarded by the repository's mu.
	saved  record
	askers []chan<- error

	// The rest belongs to run.
	progress
	// setbacks counts the deployments in a row that failed for a reason that may pass.
	setbacks int
	// refused has the ids of the commands whose authors could not write. To ask again would let strangers spend the forge's rate limit.
	refused map[int64]bool
}

// startLocked starts a worker, whose first look is at once.
func (r *repository) startLocked(saved record) *worker {
	w := &worker{repository: r, target: saved.target, saved: saved, progress: saved.progress, wake: make(chan struct{}, 1), refused: make(map[int64]bool),
		log: r.service.Log.With("repository", r.Name, "environment", r.identity(saved.target, "").Name())}
	r.workers[w.target] = w
	r.service.running.Go(func() { w.run(r.service.life) })
	return w
}

func (w *worker) nudge() {
	select {
	case w.wake <- struct{}{}:
	default:
	}
}

func (w *worker) run(ctx context.Context) {
	for failures := 0; ; {
		l, askers := w.begin()
		err := l.take(ctx)
		err = errors.Join(err, w.save())
		for _, answer := range askers {
			answer <- err
		}
		pause := w.service.Period * dormantPeriods
		switch {
		case ctx.Err() != nil:
			return
		case err != nil:
			pause = w.backoff(failures, err)
			failures++
			w.log.Warn("a pull request's environment is not up to date", "error", err, "retry_in", pause)
		case w.Phase == removed && w.retire():
			return
		case l.exists: // its comment is to say so soon after it expires
			failures, pause = 0, min(w.service.Period, max(time.Until(l.env.ExpiresAt), 0)+w.service.Period/10)
		default:
			failures = 0
		}
		select {
		case <-ctx.Done():
			return
		case <-w.wake:
		case <-time.After(pause):
		}
	}
}

// begin takes in all that the worker has been told.
func (w *worker) begin() (_ *look, askers []chan<- error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	select {
	case <-w.wake:
	default:
	}
	askers, w.askers = w.askers, nil
	return &look{worker: w, reopenedAt: w.saved.ReopenedAt, needed: w.PullRequest == 0 && len(askers) > 0}, askers
}

func (w *worker) backoff(failures int, err error) time.Duration {
	pause := min(w.service.Backoff<<min(failures, 16), w.service.Period)
	if limit, ok := errors.AsType[*forge.LimitError](err); ok {
		pause = max(pause, time.Until(limit.Until))
	}
	return pause + rand.N(pause/8+1)
}

func (w *worker) save() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	next := w.saved
	if next.progress = w.progress; reflect.DeepEqual(next, w.saved) {
		return nil
	} else if err := fstree.WriteJSON(w.file(w.target), next); err != nil {
		return err
	}
	w.saved = next
	return nil
}

// retire forgets the target, unless an event has come meanwhile.
func (w *worker) retire() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.wake) > 0 {
		return false
	} else if err := os.Remove(w.file(w.target)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		w.log.Error("delete the record of a pull request", "error", err)
		return false
	}
	delete(w.workers, w.target)
	return true
}

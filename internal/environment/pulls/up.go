package pulls

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/paddock-sandbox/paddock/internal/config"
	"github.com/paddock-sandbox/paddock/internal/environment"
	"github.com/paddock-sandbox/paddock/internal/forge"
	"github.com/paddock-sandbox/paddock/internal/fstree"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// forgeError is no fault of the code's, so it is retried without end.
type forgeError struct{ error }

func (e forgeError) Unwrap() error { return e.error }

// slowError came after a long wait, such as a rollout's timeout. To try again would only hold up others.
type slowError struct{ error }

func (e slowError) Unwrap() error { return e.error }

// up deploys a head, and returns what its author should know besides.
func (r *repository) up(ctx context.Context, t target, head forge.PullRequest) (notices []string, _ error) {
	if t.PullRequest != 0 { // a baseline takes no turn, since those that have one may be waiting for it
		turns := r.branches
		if head.Fork {
			turns = r.forks
		}
		if err := turns.Acquire(ctx, 1); err != nil {
			return nil, err
		}
		defer turns.Release(1)
	}
	ctx = r.asCaller(ctx, r.trusts(head))
	p, err := r.prepare(ctx, t, head)
	if err != nil {
		return nil, err
	}
	if t.PullRequest != 0 && p.Spec.Baseline != "" {
		if err := r.awaitBaseline(ctx, p.Spec.Baseline); err != nil {
			return nil, forgeError{err}
		}
	}
	began := time.Now()
	e, err := r.service.Environments.Up(ctx, p.Request)
	if err != nil && time.Since(began) >= min(time.Minute, environment.Seconds(environment.WithDefaults(p.Spec).TimeoutSeconds)) {
		err = slowError{err}
	}
	if e.Place == environment.Local || err != nil && (p.Place == environment.Local || r.service.File.Cluster == nil) {
		return append(p.notices, p.localNotices...), err
	}
	return p.notices, err
}

func (r *repository) trusts(head forge.PullRequest) bool { return r.TrustBranches && !head.Fork }

// awaitBaseline has the baseline brought up to date, also if it has expired or has never had a push.
func (r *repository) awaitBaseline(ctx context.Context, branch string) error {
	answer := make(chan error, 1)
	if err := r.notify(target{Branch: branch}, time.Time{}, answer); err != nil {
		return err
	}
	select {
	case err := <-answer:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// prepare fetches the code, reads its settings, and uploads it. Nothing of it stays here, so no two pull requests share an object.
func (r *repository) prepare(ctx context.Context, t target, head forge.PullRequest) (p plan, err error) {
	dir, err := os.MkdirTemp(r.service.scratch(), "")
	if err != nil {
		return p, err
	}
	defer func() { err = errors.Join(err, fstree.Remove(dir)) }()
	remote, err := r.forge.Remote()
	if err != nil {
		return p, forgeError{err}
	}
	code, err := fetch(ctx, filepath.Join(dir, "head.git"), remote, head.Ref, head.Commit)
	if err != nil {
		return p, err
	}
	settled, where := code, "this commit"
	if head.Fork {
		where = "the base branch, from which a fork's settings come,"
		base, err := r.forge.Branch(ctx, head.Base)
		if errors.Is(err, forge.ErrNotFound) {
			return p, sandbox.Errorf(sandbox.Invalid, "%s does not exist; choose another", where)
		} else if err != nil {
			return p, forgeError{err}
		} else if settled, err = fetch(ctx, filepath.Join(dir, "base.git"), remote, "refs/heads/"+head.Base, base); err != nil {
			return p, err
		}
	}
	file, err := config.Load(func(name string, limit int64) ([]byte, error) { return settled.read(ctx, name, limit) })
	if _, found := file.Environment(); err == nil && !found {
		return p, sandbox.Errorf(sandbox.Invalid, "%s has no %s with a block environment; add one", where, config.FileName)
	} else if err == nil {
		p, err = r.plan(t, head, file)
	}
	if err != nil {
		return p, sandbox.Errorf(sandbox.Invalid, "%v", err)
	}
	p.Sandbox.Upload, err = r.upload(ctx, code, dir, head.Fork)
	return p, err
}

package lifecycle

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/internal/access"
	"github.com/paddock-sandbox/paddock/internal/audit"
	"github.com/paddock-sandbox/paddock/internal/environment"
	"github.com/paddock-sandbox/paddock/internal/manager"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/store"
)

const (
	// upSlack is what an update has beyond its rollout's timeout: for a provider, a seed or a build.
	upSlack        = time.Hour
	maxReasonBytes = 12 << 10
)

// ErrSuperseded is wrapped by the error of an update that gave way to a newer one, or to a removal.
var ErrSuperseded = sandbox.Errorf(sandbox.Conflict, "the update was interrupted")

// draft is a Release before its turn.
type draft struct {
	environment.Release
	code *manager.Code
}

// prepare judges a request and opens its code, which the caller closes. The context is in the request's project.
func (s *Service) prepare(ctx context.Context, r environment.Request) (_ context.Context, d draft, _ error) {
	w, err := s.judge(access.From(ctx), r)
	if err != nil {
		return ctx, d, err
	}
	ctx = inProject(ctx, w.Project)
	if d.code, err = s.Manager.OpenCode(ctx, w.Sandbox); err != nil {
		return ctx, d, err
	}
	if w.Branch = cmp.Or(w.Branch, d.code.Branch); w.Branch == "" && w.PullRequest == 0 {
		s.closeCode(d)
		return ctx, d, sandbox.Invalid.At("branch", "the code does not say which branch it is of; name one, or a pull request")
	}
	d.Files, d.Sandbox, d.Only = d.code.Files, w.Sandbox, w.Only
	d.Environment = environment.Environment{Identity: w.Identity, Name: w.Name(), Owner: w.Owner, Place: w.Place, Trusted: w.Sandbox.Trusted, Fork: w.Fork,
		State: environment.Ready, Spec: w.Spec, Commit: d.code.Commit, Notices: slices.Concat(w.notices, d.code.Notices)}
	if d.Baseline = baselineOf(d.Environment); d.Baseline != "" {
		d.BaselineDir = s.dir(d.Baseline)
	}
	return ctx, d, nil
}

func (s *Service) closeCode(d draft) {
	if err := d.code.Close(); err != nil {
		s.log.Warn("close an environment's code", "environment", d.Name, "error", err)
	}
}

// version is the same for two requests that would deploy the same.
func (d draft) version() string {
	d.Sandbox.Upload = ""
	data, _ := json.Marshal([]any{d.code.Tree, d.Commit, d.Spec, d.Only, d.Place, d.Fork, d.Sandbox}) // Check has done the same
	return fmt.Sprintf("%x", sha256.Sum256(data))
}

// Up makes or updates an environment, and returns once it serves. It interrupts an earlier update to another version.
// If it fails, the version before still serves; a first version is left Failed until it expires. Either is returned with the error.
func (s *Service) Up(ctx context.Context, r environment.Request) (environment.Environment, error) {
	ctx, d, err := s.prepare(ctx, r)
	if err != nil {
		return environment.Environment{}, err
	}
	defer s.closeCode(d)
	made, err := s.up(ctx, d)
	if !access.IsDenial(err) { // the front end records those
		s.Manager.Audit.Note(ctx, audit.Entry{Action: audit.EnvironmentUp, Detail: fmt.Sprintf("%s at %.12s", d.Name, d.Commit)}, err)
	}
	return shown(access.From(ctx), made), err
}

func (s *Service) up(ctx context.Context, d draft) (nothing store.Environment, _ error) {
	t := &turn{version: d.version(), trusted: d.Trusted}
	ctx, leave, err := s.joinToUpdate(ctx, d, t)
	if err != nil {
		return nothing, err
	}
	defer leave()
	if err := t.await(ctx); err != nil {
		return nothing, err
	}
	limit := environment.Seconds(d.Spec.TimeoutSeconds) + upSlack
	ctx, cancel := context.WithTimeoutCause(ctx, limit, sandbox.Errorf(sandbox.Unavailable, "the update took over %s; try again", sandbox.FormatSpan(limit)))
	defer cancel()
	if err := s.clearWay(ctx, d); err != nil {
		return nothing, err
	} else if err := s.begin(ctx, &d); err != nil {
		return nothing, err
	}
	outcome, err := s.deploy(ctx, &d)
	if err != nil {
		return s.fail(ctx, d, err)
	}
	return s.succeed(ctx, d.With(outcome))
}

// joinToUpdate looks before it joins, so that a request that will be refused interrupts nothing.
func (s *Service) joinToUpdate(ctx context.Context, d draft, t *turn) (_ context.Context, leave func(), _ error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.admitLocked(access.From(ctx), d.Environment); err != nil {
		return nil, nil, err
	}
	return s.joinLocked(ctx, d.Name, t, fmt.Errorf("%w by a newer one; paddock env ls shows how that goes", ErrSuperseded))
}

// admitLocked applies the rules that depend on the records.
func (s *Service) admitLocked(c access.Caller, e environment.Environment) error {
	old := s.entries[e.Name]
	if old == nil {
		if n := len(s.recordsLocked(func(r store.Environment) bool { return r.Project == e.Project })); n >= s.Settings.Limits.PerProject {
			return sandbox.Errorf(sandbox.QuotaExceeded, "the project %s has %d environments, which is its limit; remove one with paddock env down, or have the operator raise limits.per_project", e.Project, n)
		}
	} else if !old.Same(e.Identity) {
		return sandbox.Conflict.At("branch", "the name %s, which this environment would have, is another's; rename the branch", e.Name)
	} else if err := mayUse(c, old.Environment.Environment); err != nil {
		return err
	} else if field, was := differs(old.Environment.Environment, e); field != "" && old.Served && old.State != environment.Removing {
		return sandbox.Conflict.At(field, "the environment %s %s, which an update cannot change; ask for the same again, or first remove it and its data with paddock env down %[1]s", e.Name, was)
	}
	return s.checkBaselineLocked(e)
}

// differs names what no update can change. A change of trust would hand one side what the other has left behind.
func differs(old, e environment.Environment) (field, was string) {
	switch {
	case old.Place != e.Place:
		return "place", "runs in the place " + string(old.Place)
	case old.Fork != e.Fork:
		return "fork", map[bool]string{true: "is a fork's", false: "is not a fork's"}[old.Fork]
	case old.Trusted != e.Trusted:
		return "sandbox.trusted", map[bool]string{true: "was made with --trusted", false: "was made without --trusted"}[old.Trusted]
	case old.Spec.Provider != e.Spec.Provider:
		return "spec.provider", "has the provider " + cmp.Or(old.Spec.Provider, "none")
	}
	return "", ""
}

// clearWay removes what is left under the name, unless that can be updated.
func (s *Service) clearWay(ctx context.Context, d draft) error {
	old, found := s.record(d.Name)
	if refused := mayUse(access.From(ctx), old.Environment); !found || !old.Same(d.Identity) || refused != nil {
		return refused // begin refuses another's name
	}
	field, _ := differs(old.Environment, d.Environment)
	if old.State == environment.Removing || field != "" && !old.Served {
		return s.remove(ctx, d.Name, environment.Replaced)
	} else if _, _, err := s.observe(ctx, old); errors.Is(err, environment.ErrGone) {
		return s.remove(ctx, d.Name, environment.Replaced)
	}
	return nil
}

// begin records the update, and completes d from the record. That of one that serves keeps its version until the update has succeeded.
func (s *Service) begin(ctx context.Context, d *draft) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.admitLocked(access.From(ctx), d.Environment); err != nil {
		return err
	}
	r := s.continueLocked(d)
	if d.Dir = s.dir(d.Name); r.Served {
		r.Database, r.Baseline = d.Database, cmp.Or(r.Baseline, d.Baseline)
		r.ExpiresAt = later(r.ExpiresAt, d.UpdatedAt.Add(environment.Seconds(r.Spec.TTLSeconds)))
	} else {
		r.Environment = d.Environment
	}
	if d.Baseline != "" {
		if err := s.prolongLocked(ctx, d.Baseline, later(r.ExpiresAt, d.ExpiresAt)); err != nil {
			return err
		}
	}
	r.State, r.Reason, r.Private = environment.Deploying, "", false
	return s.putLocked(ctx, r)
}

// continueLocked gives d its times and what it keeps of the environment's record, which it returns.
func (s *Service) continueLocked(d *draft) (old store.Environment) {
	if e := s.entries[d.Name]; e != nil && e.Same(d.Identity) {
		old = e.Environment
	}
	d.UpdatedAt = time.Now().UTC()
	d.CreatedAt, d.Address, d.ID, d.Ground = cmp.Or(old.CreatedAt, d.UpdatedAt), old.Address, cmp.Or(old.ID, sandbox.NewID()), old.Ground
	d.ExpiresAt = s.lastingLocked(d.Name, d.UpdatedAt.Add(environment.Seconds(d.Spec.TTLSeconds)))
	s.planDatabase(d, old)
	return old
}

func (s *Service) deploy(ctx context.Context, d *draft) (nothing environment.Outcome, _ error) {
	if err := s.bind(ctx, d); err != nil {
		return nothing, err
	} else if err := s.makeDir(d.Name); err != nil {
		return nothing, err
	}
	if d.Baseline != "" {
		if err := s.renew(ctx, d.Baseline); err != nil {
			return nothing, fmt.Errorf("renew the baseline %s: %w", d.Baseline, err)
		}
	}
	if err := s.provideDatabase(ctx, d); err != nil {
		return nothing, err
	}
	return s.Backends[d.Place].Deploy(ctx, d.Release)
}

// bind records where d is to be made, before anything is. One that has never served has nothing to lose, and may move.
func (s *Service) bind(ctx context.Context, d *draft) (err error) {
	r, _ := s.record(d.Name)
	if d.Ground = (environment.Ground{}); r.Served {
		d.Ground = r.Ground
	}
	if d.Ground, err = s.Reaper.Locate(ctx, d.Environment); err == nil && d.Ground != r.Ground {
		_, err = s.change(ctx, d.Name, func(r *store.Environment) { r.Ground = d.Ground })
	}
	return err
}

func (s *Service) succeed(ctx context.Context, e environment.Environment) (store.Environment, error) {
	r, err := s.change(ctx, e.Name, func(r *store.Environment) {
		r.Environment, r.Served, r.Private = e, true, false
		r.ExpiresAt = s.lastingLocked(e.Name, e.ExpiresAt)
	})
	if err != nil {
		return store.Environment{}, err
	} else if !r.ExpiresAt.Equal(e.ExpiresAt) { // another was laid over it meanwhile
		s.renewOrWarn(ctx, r.Name)
	}
	return r, nil
}

func (s *Service) renewOrWarn(ctx context.Context, name string) {
	if err := s.renew(context.WithoutCancel(ctx), name); err != nil {
		s.log.Warn("an environment may be reaped before its record expires", "environment", name, "error", err)
	}
}

// fail records why an update failed. While the daemon is stopping it records nothing, and so the next one looks into it.
func (s *Service) fail(ctx context.Context, d draft, failure error) (store.Environment, error) {
	failure = cmp.Or(context.Cause(ctx), failure)
	if s.closing.Err() != nil {
		return store.Environment{}, errClosing
	}
	reason := failure
	if errors.Is(failure, context.Canceled) {
		reason = sandbox.Errorf(sandbox.Unavailable, "its caller hung up; run paddock env up again")
	}
	r, err := s.change(ctx, d.Name, func(r *store.Environment) {
		prefix := ""
		if r.Served {
			prefix = fmt.Sprintf("the update to %.12s failed: ", d.Commit)
		}
		settle(r, prefix, reason)
	})
	if r.Served {
		s.renewOrWarn(ctx, r.Name)
	}
	return r, errors.Join(failure, err)
}

// settle ends an update that did not succeed.
func settle(r *store.Environment, prefix string, failure error) {
	if r.State, r.Baseline = environment.Failed, baselineOf(r.Environment); r.Served {
		r.State = environment.Ready
	}
	blame(r, prefix, failure)
}

func blame(r *store.Environment, prefix string, failure error) {
	reason := prefix + failure.Error()
	r.Reason, r.Private = strings.ToValidUTF8(reason[:min(len(reason), maxReasonBytes)], ""), sandbox.CodeOf(failure) == sandbox.Internal
}

// Render returns the objects that Up would apply, and its notices. It changes nothing.
func (s *Service) Render(ctx context.Context, r environment.Request) (_ []environment.Manifest, notices []string, _ error) {
	ctx, d, err := s.prepare(ctx, r)
	if err != nil {
		return nil, nil, err
	}
	defer s.closeCode(d)
	ctx, cancel := s.Manager.Serving(ctx)
	defer cancel(nil)
	s.mu.Lock()
	old := s.continueLocked(&d)
	err = mayUse(access.From(ctx), old.Environment)
	if d.Baseline != "" {
		err = cmp.Or(err, s.checkBaselineLocked(d.Environment))
	}
	s.mu.Unlock()
	if err != nil {
		return nil, nil, err
	} else if err := s.sketchDatabase(&d); err != nil {
		return nil, nil, err
	}
	objects, err := s.Backends[d.Place].Render(ctx, d.Release)
	return objects, d.Notices, err
}

package manager

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/paddock-sandbox/paddock/internal/access"
	"github.com/paddock-sandbox/paddock/internal/audit"
	"github.com/paddock-sandbox/paddock/internal/blueprint"
	"github.com/paddock-sandbox/paddock/internal/builds"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// buildTimeout bounds a build, from its start and with the wait for its turn.
const buildTimeout = time.Hour

func mayBuild(c access.Caller) error { return cmp.Or(c.Need(access.Manage), c.Need(access.Exec)) }

// ReserveBuild begins the build of a snapshot in a series, for which files can then be uploaded. name is SERIES[:TAG].
func (m *Manager) ReserveBuild(ctx context.Context, name string, tags []string, limits sandbox.Limits) (id string, _ sandbox.Label, _ error) {
	c := access.From(ctx)
	label, err := sandbox.ParseLabel(c.Project, name, tags)
	_, tooLarge := m.quota(c.Project).Shape(sandbox.Request{Limits: limits})
	if err = cmp.Or(mayBuild(c), err, limits.Validate(), tooLarge); err != nil {
		return "", label, err
	} else if err := m.admitEdition(c, c.Project, label, 0); err != nil {
		return "", label, err
	}
	return m.builds.Reserve(c, label, limits).ID, label, nil
}

// mayUpload fails unless the caller has reserved a build of a series, and not yet started it.
func (m *Manager) mayUpload(c access.Caller, series string) error {
	if err := cmp.Or(mayBuild(c), c.Need(access.Files)); err != nil {
		return err
	} else if !slices.ContainsFunc(m.builds.Of(c.Project, series), func(b *builds.Build) bool { return b.Caller.KeyID == c.KeyID && b.State() == builds.Reserved }) {
		return sandbox.Errorf(sandbox.NotFound, "no build of %.200q by this key is waiting for files; ask for a new one", series)
	}
	return nil
}

// HasBuildFiles reports whether the caller has uploaded an archive under a name.
func (m *Manager) HasBuildFiles(ctx context.Context, series, name string) (bool, error) {
	c := access.From(ctx)
	if err := m.mayUpload(c, series); err != nil {
		return false, err
	}
	return m.buildFiles.Has(c, name), nil
}

// AddBuildFiles receives a tar archive for the caller's builds to copy from.
func (m *Manager) AddBuildFiles(ctx context.Context, series, name string, archive io.Reader) error {
	c := access.From(ctx)
	if err := m.mayUpload(c, series); err != nil {
		return err
	}
	done, err := m.takeTurn(ctx, "upload", c.Project)
	if err != nil {
		return err
	}
	defer done()
	return m.explainDisk(ctx, m.buildFiles.Add(c, name, archive, func(w io.Writer) io.Writer {
		return &sparingWriter{w: w, sparing: sparing{dir: m.Dir, least: 4 * reserve}}
	}))
}

func (m *Manager) findBuild(c access.Caller, series, id string) (*builds.Build, error) {
	for _, b := range m.builds.Of(c.Project, series) {
		if b.ID == id {
			return b, nil
		}
	}
	return nil, sandbox.Errorf(sandbox.NotFound, "there is no build %.80q of %.200q; one that made no template is forgotten after %s, or when the daemon restarts, so build again",
		id, series, sandbox.FormatSpan(builds.Patience))
}

// StartBuild has a build that the caller reserved run in the background, for as long as the caller's key works.
func (m *Manager) StartBuild(ctx context.Context, series, id string, plan blueprint.Blueprint) error {
	c := access.From(ctx)
	b, err := m.findBuild(c, series, id)
	if err = cmp.Or(mayBuild(c), err); err != nil {
		return err
	} else if b.Caller.KeyID != c.KeyID {
		return sandbox.Errorf(sandbox.Refused, "build %s was asked for with another key; start it with that one", id)
	}
	plan.Request.Limits = b.Limits
	if err := cmp.Or(c.MayAsk(plan.Request), plan.Validate()); err != nil {
		return err
	}
	files, release, err := m.buildFiles.Hold(c, plan.Steps)
	if err != nil {
		return err
	} else if err := m.builds.Queue(b); err != nil {
		release()
		return err
	}
	m.spawnOrRun(func() {
		defer release()
		b.End(m.runBuild(&construction{m: m, Build: b, plan: plan, files: files}))
	})
	return nil
}

func (m *Manager) runBuild(c *construction) (err error) {
	ctx, cancel := m.Serving(access.With(context.Background(), c.Caller))
	defer cancel(nil)
	defer func() {
		m.Audit.Note(ctx, audit.Entry{Action: audit.TemplateAdd, Project: c.Caller.Project, Detail: labelText(c.Label) + " by build " + c.ID}, err)
		err = m.explainDisk(ctx, err)
	}()
	within := ctx
	if c.Caller.KeyID != "" {
		var leave func()
		if within, leave, err = m.Keys.EnterAs(ctx, c.Caller.KeyID); err != nil {
			return err
		}
		defer leave()
	}
	within, stop := context.WithTimeoutCause(sandbox.WithReporter(within, c.Report), buildTimeout,
		sandbox.Errorf(sandbox.Exhausted, "the build was not done after %s; build part of it as a template of its own", sandbox.FormatSpan(buildTimeout)))
	defer stop()
	turn, err := m.takeTurn(within, "template", c.Caller.Project)
	if err == nil {
		defer turn()
		err = c.run(within)
	}
	if err != nil && m.closing.Err() != nil {
		return sandbox.Errorf(sandbox.Unavailable, "the daemon stopped during the build; build again")
	} else if err != nil && within.Err() != nil {
		return fmt.Errorf("the build was ended: %w", context.Cause(within))
	}
	return err
}

// BuildStatus describes a build of the caller's project. Of one that an earlier daemon ran, only its template is left, and no log.
func (m *Manager) BuildStatus(ctx context.Context, series, id string) (builds.Status, error) {
	c := access.From(ctx)
	if err := c.Need(access.Exec); err != nil { // the log has the output of commands
		return builds.Status{}, err
	}
	b, err := m.findBuild(c, series, id)
	if err != nil {
		if e, found := m.findEdition(c.Project, series+":"+id); found && e.Built && e.Describe().Edition() == id {
			return builds.Status{State: builds.Succeeded}, nil
		}
		return builds.Status{}, err
	}
	for _, grant := range b.Caller.Grants {
		if err := c.NeedGrant(grant, "", "read the log of a build by a key with more grants"); err != nil {
			return builds.Status{}, err
		}
	}
	return b.Status(), nil
}

func (m *Manager) trimBuilds() {
	m.builds.Trim()
	if err := m.buildFiles.Trim(); err != nil {
		m.Log.Error("delete old uploads", "error", err)
	}
}

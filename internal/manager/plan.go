package manager

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/internal/access"
	"github.com/paddock-sandbox/paddock/internal/choose"
	"github.com/paddock-sandbox/paddock/internal/driver"
	"github.com/paddock-sandbox/paddock/internal/fstree"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/store"
	"github.com/paddock-sandbox/paddock/internal/workspace"
)

// reserve is the free space below which nothing is created, so that what
// exists can still be saved and removed.
const reserve = 32 * sandbox.MiB

// plan decides everything about a sandbox, and makes nothing.
func (m *Manager) plan(ctx context.Context, req sandbox.Request, idempotency store.Idempotency) (*box, workspace.Source, error) {
	var source workspace.Source
	c := access.From(ctx)
	req, err := m.quota(c.Project).Shape(req)
	if err != nil {
		return nil, source, err
	}
	req.Clocks = req.Clocks.WithDefaults()
	now := time.Now().UTC()
	r := store.Record{Idempotency: idempotency, Sandbox: sandbox.Sandbox{
		ID: sandbox.NewID(), Project: c.Project, Owner: c.Name, State: sandbox.Creating, CreatedAt: now, UsedAt: now, ExpiresAt: now.Add(req.Clocks.Lifetime)}}
	d, err := m.chooseDriver(req, &r.Sandbox)
	if err == nil && d.Traits().Isolation == sandbox.NoIsolation {
		err = c.NeedGrant(access.HostBoundary, "boundary", "use a boundary that isolates nothing")
	}
	if err != nil {
		return nil, source, err
	}
	if free, err := freeSpace(m.Dir); err != nil {
		return nil, source, err
	} else if free < reserve {
		return nil, source, sandbox.Errorf(sandbox.NoSpace, "%s is free, and a sandbox needs %s", sandbox.FormatSize(free), sandbox.FormatSize(reserve))
	}
	req.Code = sandbox.PlaceNone
	if req.Repo != "" {
		if source, err = m.findSource(ctx, req.Repo); err != nil {
			return nil, source, err
		}
		if d.Traits().OwnRoot && m.Private.IsHome(source.Top) {
			return nil, source, sandbox.Errorf(sandbox.Refused,
				"the repository here is the home directory %s, whose files a sandbox must not get; name another with --repo, or use --code none", source.Top)
		}
		source.Origin.Linked = !d.Traits().OwnRoot
		req.Code, req.Repo, r.Origin = sandbox.PlaceClone, source.Top, &source.Origin
	}
	req.Name = cmp.Or(req.Name, sandbox.NameFor(r.ID))
	req.Boundary, req.Template, req.Limits = d.Traits().Name, sandbox.BaseTemplate, req.Limits.WithDefaults()
	r.Request = req
	if len(req.Mounts) > 0 { // refuse a bad one before the code is copied
		if _, err = m.rootFor(d, req); err == nil && d.Owner(r.ID) != fstree.Self() {
			err = checkReadable(req.Mounts)
		}
	}
	return m.newBox(r, d), source, err
}

// findSource refuses a sandbox's own files, from which the host's git would run that sandbox's filters.
func (m *Manager) findSource(ctx context.Context, dir string) (workspace.Source, error) {
	state, err := filepath.EvalSymlinks(m.Dir)
	if err != nil {
		return workspace.Source{}, err
	}
	refusal := sandbox.Refused.At("repo", "the repository at %s lies in Paddock's own state, where sandboxes write; name a checkout of yours, or use --code none", dir)
	resolved, err := filepath.EvalSymlinks(dir)
	if err != nil {
		return workspace.Source{}, sandbox.Invalid.At("repo", "the repository %s is not a directory; name a git checkout with --repo", dir)
	} else if sandbox.Within(resolved, state) {
		return workspace.Source{}, refusal
	}
	source, err := workspace.Find(ctx, resolved) // not dir, whose links may have changed since
	if err == nil && (sandbox.Within(source.Top, state) || sandbox.Within(source.Origin.GitDir, state)) {
		err = refusal
	}
	return source, err
}

// checkReadable refuses a mount that a sandbox with a host id of its own could not open.
func checkReadable(mounts []sandbox.Mount) error {
	for _, mount := range mounts {
		if info, err := os.Stat(mount.Source); err == nil && info.Mode()&0o004 == 0 {
			return sandbox.Refused.At("mounts", "cannot mount %s: a root daemon's sandbox reads it as any other user would; allow that with chmod o+rX, or copy it in with paddock cp", mount.Source)
		}
	}
	return nil
}

// chooseDriver also notes in s what the choice means for its limits.
func (m *Manager) chooseDriver(req sandbox.Request, s *sandbox.Sandbox) (driver.Driver, error) {
	var candidates []choose.Candidate
	var support driver.Support // of the last one probed, which is the one chosen
	for _, d := range m.Drivers {
		candidates = append(candidates, choose.Candidate{Name: d.Traits().Name, Isolation: d.Traits().Isolation, Probe: func() (err error) {
			support, err = d.Probe()
			return err
		}})
	}
	choice, err := choose.Boundary(candidates, req.Boundary, req.Trusted)
	if err != nil {
		return nil, err
	}
	if unkept := support.Enforcement.Unkept(req.Limits); len(unkept) > 0 {
		return nil, sandbox.Errorf(sandbox.Unsupported, "the %s boundary cannot enforce a limit of %s here; %s", choice.Name, strings.Join(unkept, " or "), support.Fix)
	}
	d, err := m.driverNamed(choice.Name)
	if err != nil {
		return nil, err
	}
	s.Enforcement = support.Enforcement
	if choice.Notice != "" {
		s.Notices = append(s.Notices, choice.Notice)
	}
	if unkept := support.Enforcement.Unkept(req.Limits.WithDefaults()); len(unkept) > 0 && d.Traits().Isolation > sandbox.NoIsolation {
		s.Notices = append(s.Notices, fmt.Sprintf("the default limit of %s is not enforced here; see paddock doctor", strings.Join(unkept, " and ")))
	}
	return d, nil
}

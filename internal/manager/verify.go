package manager

import (
	"context"
	"errors"
	"slices"

	"github.com/paddock-sandbox/paddock/internal/access"
	"github.com/paddock-sandbox/paddock/internal/driver"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/verify"
	"github.com/paddock-sandbox/paddock/internal/workspace"
)

// Verification says what a sandbox could and could not reach.
type Verification struct {
	driver.Traits
	Emulated bool
	Notices  []string
	Checks   []verify.Check
}

// Verify tests the boundary named or, if there is none, the one that Create would take.
func (m *Manager) Verify(ctx context.Context, boundary string, trusted bool) (v Verification, err error) {
	if err := access.From(ctx).NeedHost(); err != nil {
		return v, err
	}
	canaries, err := verify.Plant(ctx, m.Dir)
	if err != nil {
		return v, m.explainDisk(ctx, err)
	}
	defer func() { err = errors.Join(err, canaries.Close()) }()
	// Only Paddock's own probe runs, so any boundary may be named.
	req := sandbox.Request{Boundary: boundary, Trusted: trusted || boundary != "", Repo: canaries.Repo}
	err = m.withTrial(ctx, req, func(subject trial) error {
		d, err := m.driverNamed(subject.Boundary)
		if err != nil {
			return err
		}
		v.Traits, v.Emulated, v.Notices = d.Traits(), subject.Emulated, subject.Notices
		if v.Isolation = subject.Isolation; v.Remote {
			v.Notices = append(slices.Clone(v.Notices), verify.RemoteNotice)
		}
		return m.withTrial(ctx, sandbox.Request{Boundary: subject.Boundary, Trusted: req.Trusted}, func(sibling trial) error {
			v.Checks, err = canaries.Run(ctx, v.Traits, subject.subject(), sibling.subject())
			return err
		})
	})
	return v, err
}

func (t trial) subject() verify.Subject {
	return verify.Subject{Workspace: t.Workspace, Files: workspace.Files(t.m.sandboxDir(t.ID)), Try: t.try,
		Allow: func(ctx context.Context, rule string) error {
			_, err := t.m.AllowEgress(ctx, t.ID, []string{rule})
			return err
		}}
}

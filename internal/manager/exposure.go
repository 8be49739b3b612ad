package manager

import (
	"context"
	"slices"

	"github.com/paddock-sandbox/paddock/internal/access"
	"github.com/paddock-sandbox/paddock/internal/preview"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/store"
)

// planExposure drops one that cannot be had, so that a later daemon with a preview domain opens nothing unawares.
func (m *Manager) planExposure(c access.Caller, r *store.Record) {
	if !m.Previews.ForKeys || c.KeyID == "" || c.Need(access.Exec) != nil {
		r.Exposure = sandbox.Exposure{}
	} else if r.Exposure.To == sandbox.Anyone {
		r.Notices = append(r.Notices, "its ports are public previews, open to anyone who knows its id")
	}
}

// admitExposed is AdmitVisitor for a port that no link opens. Its visitors act for the key that made the sandbox, or for that of their token.
func (m *Manager) admitExposed(ctx context.Context, b *box, port int, tokens []string) (context.Context, preview.Pass, func(), bool) {
	r, _ := b.snapshot()
	pass := preview.Pass{Link: preview.Link{Port: port, Public: r.Exposure.To == sandbox.Anyone, ExpiresAt: r.ExpiresAt}}
	switch {
	case r.Exposure.To == "" || slices.Contains(r.Exposure.Except, port) || !m.Previews.ForKeys:
	case pass.Public:
		ctx, leave, err := m.Keys.EnterAs(ctx, r.Holders[0])
		return ctx, pass, leave, err == nil
	default:
		for _, pass.Token = range tokens {
			if ctx, leave, err := m.EnterWith(ctx, b.id, sandbox.ForVisits, pass.Token); err == nil {
				return ctx, pass, leave, true
			}
		}
	}
	return nil, pass, nil, false
}

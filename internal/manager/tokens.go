package manager

import (
	"context"
	"slices"

	"github.com/paddock-sandbox/paddock/internal/access"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// maxHolders bounds the working keys that have a sandbox's tokens, and so the cost of FindToken.
const maxHolders = 16

func subjectOf(id string, use sandbox.TokenUse) string { return "sandbox " + id + " " + string(use) }

// Token returns what stands in for the caller's key, for one use of one sandbox.
func (m *Manager) Token(ctx context.Context, ref string, use sandbox.TokenUse) (string, error) {
	b, err := m.find(ctx, ref, access.Manage)
	if err != nil {
		return "", err
	}
	keyID := access.From(ctx).KeyID
	token, err := m.Keys.Token(keyID, subjectOf(b.id, use))
	if r, _ := b.snapshot(); err != nil || slices.Contains(r.Holders, keyID) {
		return token, err
	} else if err := m.lock(b); err != nil {
		return "", err
	}
	defer b.op.Unlock()
	r := b.record
	r.Holders = nil
	for i, id := range b.record.Holders {
		if id != keyID && (i == 0 || m.Keys.Works(id)) {
			r.Holders = append(r.Holders, id)
		}
	}
	if r.Holders = append(r.Holders, keyID); len(r.Holders) > maxHolders {
		return "", sandbox.Errorf(sandbox.Exhausted, "%d keys already have tokens of sandbox %s; use one of them, or revoke one", maxHolders, b.name)
	} else if err := m.store.Put(ctx, r); err != nil {
		return "", m.explainDisk(ctx, err)
	}
	b.change(r, b.live)
	return token, nil
}

// EnterWith is keyring.Ring.Enter for the holder of a sandbox's token, for whom no other sandbox exists. That one may have ended.
func (m *Manager) EnterWith(ctx context.Context, id string, use sandbox.TokenUse, token string) (_ context.Context, leave func(), _ error) {
	ctx, leave, err := m.Keys.EnterWith(ctx, token, subjectOf(id, use))
	if err != nil {
		return nil, nil, err
	}
	c := access.From(ctx)
	c.Sandbox = id
	return access.With(ctx, c), leave, nil
}

// FindToken returns the first token for calls that fits, and its sandbox. It needs no caller.
func (m *Manager) FindToken(ctx context.Context, fits func(token string) bool) (id, token string, found bool) {
	for _, b := range m.all() {
		r, _ := b.snapshot()
		for _, keyID := range r.Holders {
			if token, err := m.Keys.Token(keyID, subjectOf(b.id, sandbox.ForCalls)); err == nil && fits(token) {
				return b.id, token, true
			}
		}
		if ctx.Err() != nil {
			break
		}
	}
	return "", "", false
}

// Glance is Get for one who may use the sandbox in any way, as the holder of its token may.
func (m *Manager) Glance(ctx context.Context, ref string) (sandbox.Sandbox, error) {
	c := access.From(ctx)
	if c.Sandbox != "" {
		c.Scopes = []access.Scope{access.Read}
	}
	return m.Get(access.With(ctx, c), ref)
}

// Package keyring makes, checks and revokes machine keys. It keeps only their hashes.
package keyring

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/paddock-sandbox/paddock/internal/access"
	"github.com/paddock-sandbox/paddock/internal/audit"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/store"
	"github.com/paddock-sandbox/paddock/internal/vault"
)

const (
	// prefix lets a scanner for secrets recognise a key.
	prefix  = "pdk_"
	maxKeys = 10_000
	// remembered is how long a dead key is listed, and its holder told why it fails.
	remembered = 30 * 24 * time.Hour
)

// Ring is safe for concurrent use. Only the host's user may change or list it.
type Ring struct {
	store *store.Store
	audit *audit.Log
	// signer makes tokens. Its key is not in the database, so a copy of that opens nothing.
	signer *vault.Vault

	// changing is held through a change, so that mu is never held over the disk.
	changing sync.Mutex

	mu     sync.Mutex
	byHash map[string]*held
	byID   map[string]*held
}

type held struct {
	access.Key
	// calls end those that are in progress under the key.
	calls map[context.Context]context.CancelCauseFunc
}

// Open loads the keys.
func Open(ctx context.Context, s *store.Store, log *audit.Log, signer *vault.Vault) (*Ring, error) {
	r := &Ring{store: s, audit: log, signer: signer, byHash: make(map[string]*held), byID: make(map[string]*held)}
	keys, err := s.Keys(ctx)
	for _, k := range keys {
		r.add(k)
	}
	return r, err
}

func (r *Ring) add(k access.Key) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.byHash[k.Hash] = &held{k, make(map[context.Context]context.CancelCauseFunc)}
	r.byID[k.ID] = r.byHash[k.Hash]
}

func hash(secret string) string {
	sum := sha256.Sum256([]byte(secret))
	return hex.EncodeToString(sum[:])
}

// Enter returns the context for a call made with a secret. It ends when the key
// is revoked or expires, with that as its cause. Call leave after the call.
func (r *Ring) Enter(ctx context.Context, secret string) (_ context.Context, leave func(), _ error) {
	digest := hash(secret)
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.enterLocked(ctx, r.byHash[digest])
}

// EnterAs is Enter for one who holds something that the key with that id made.
func (r *Ring) EnterAs(ctx context.Context, id string) (_ context.Context, leave func(), _ error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.enterLocked(ctx, r.byID[id])
}

// Works reports whether the key with that id does.
func (r *Ring) Works(id string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	h := r.byID[id]
	return h != nil && h.Check(time.Now()) == nil
}

func (r *Ring) enterLocked(ctx context.Context, h *held) (_ context.Context, leave func(), _ error) {
	if h == nil {
		return nil, nil, sandbox.Errorf(sandbox.Unauthenticated, "the key is not one of this daemon's; make one on its host with paddock key create")
	} else if err := h.Check(time.Now()); err != nil {
		return nil, nil, err
	}
	ctx, stop := context.WithDeadlineCause(access.With(ctx, h.Caller()), h.ExpiresAt, h.Check(h.ExpiresAt))
	ctx, cancel := context.WithCancelCause(ctx)
	h.calls[ctx] = cancel
	return ctx, func() {
		cancel(nil)
		stop()
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(h.calls, ctx)
	}, nil
}

// List returns the keys, oldest first.
func (r *Ring) List(ctx context.Context) ([]access.Key, error) {
	if err := access.From(ctx).NeedHost(); err != nil {
		return nil, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	var keys []access.Key
	for _, h := range r.byHash {
		keys = append(keys, h.Key)
	}
	slices.SortFunc(keys, func(a, b access.Key) int { return cmp.Or(a.CreatedAt.Compare(b.CreatedAt), cmp.Compare(a.ID, b.ID)) })
	return keys, nil
}

// Create returns a new key and its secret, which cannot be had again.
func (r *Ring) Create(ctx context.Context, request access.KeyRequest) (_ access.Key, secret string, _ error) {
	r.changing.Lock()
	defer r.changing.Unlock()
	now := time.Now().UTC()
	keys, err := r.List(ctx)
	k, planErr := request.Plan(now)
	if err := cmp.Or(err, planErr); err != nil {
		return k, "", err
	}
	if err := r.forgetDead(ctx, keys, now); err != nil {
		return k, "", err
	}
	keys = slices.DeleteFunc(keys, func(other access.Key) bool { return other.Check(now) != nil })
	if len(keys) >= maxKeys {
		return k, "", sandbox.Errorf(sandbox.Exhausted, "there are already %d keys; revoke some", maxKeys)
	} else if slices.ContainsFunc(keys, func(other access.Key) bool { return other.Name == k.Name && other.Project == k.Project }) {
		return k, "", sandbox.Conflict.At("name", "project %s already has a key %s; choose another name, or revoke that one", k.Project, k.Name)
	}
	var random [32]byte
	_, _ = rand.Read(random[:]) // it never fails
	secret = prefix + hex.EncodeToString(random[:])
	k.Hash = hash(secret)
	// The entry goes first, so that no key exists off the record and the key's sync covers both.
	detail := fmt.Sprintf("%s (%s), with the scopes %v and the grants %v, until %s", k.Name, k.ID, k.Scopes, k.Grants, k.ExpiresAt.Format(time.RFC3339))
	if _, err := r.audit.Append(ctx, audit.Entry{Action: audit.KeyCreate, Project: k.Project, Detail: detail}, nil); err != nil {
		return k, "", err
	}
	if err := r.store.PutKey(ctx, k); err != nil {
		return k, "", err
	}
	r.add(k)
	return k, secret, nil
}

func (r *Ring) forgetDead(ctx context.Context, keys []access.Key, now time.Time) error {
	for _, k := range keys {
		if died := cmp.Or(k.RevokedAt, k.ExpiresAt); now.Sub(died) > remembered {
			if err := r.store.DeleteKey(ctx, k.ID); err != nil {
				return err
			}
			r.mu.Lock()
			delete(r.byHash, k.Hash)
			delete(r.byID, k.ID)
			r.mu.Unlock()
		}
	}
	return nil
}

// Revoke ends a key, named by its id or its name, and the calls in progress under
// it. If that cannot be stored, it holds until the daemon stops, and may be repeated.
func (r *Ring) Revoke(ctx context.Context, ref string) (access.Key, error) {
	r.changing.Lock()
	defer r.changing.Unlock()
	keys, err := r.List(ctx)
	if err != nil {
		return access.Key{}, err
	}
	now := time.Now().UTC()
	k, err := pick(keys, ref, now)
	if err != nil {
		return k, err
	}
	k.RevokedAt = cmp.Or(k.RevokedAt, now)
	r.mu.Lock()
	h := r.byHash[k.Hash]
	h.Key = k
	for _, cancel := range h.calls {
		cancel(k.Check(now))
	}
	r.mu.Unlock()
	err = r.store.PutKey(ctx, k)
	r.audit.Note(ctx, audit.Entry{Action: audit.KeyRevoke, Project: k.Project, Detail: fmt.Sprintf("%s (%s)", k.Name, k.ID)}, err)
	return k, err
}

// pick prefers an id to a name, and a key that works to one that does not.
func pick(keys []access.Key, ref string, now time.Time) (access.Key, error) {
	var working, dead []access.Key
	for _, k := range keys {
		switch {
		case k.ID == ref:
			return k, nil
		case k.Name != ref:
		case k.Check(now) == nil:
			working = append(working, k)
		default:
			dead = append(dead, k)
		}
	}
	switch {
	case len(working) == 1:
		return working[0], nil
	case len(working) > 1:
		return access.Key{}, sandbox.Errorf(sandbox.Invalid, "%d projects have a key %s; give its id, from paddock key ls", len(working), ref)
	case len(dead) > 0:
		return dead[len(dead)-1], nil
	}
	// ref is not repeated, since it may be a secret given by mistake.
	return access.Key{}, sandbox.Errorf(sandbox.NotFound, "there is no key of that name or id; paddock key ls lists them")
}

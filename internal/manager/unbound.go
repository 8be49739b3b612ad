package manager

import (
	"cmp"
	"context"
	"regexp"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/internal/access"
	"github.com/paddock-sandbox/paddock/internal/egress"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/store"
)

const (
	unboundIDPrefix   = "sec_"
	maxSecretMetadata = 8 << 10
)

var unboundName = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_.-]{0,127}$`)

// quoteSecretName leaves out what is no name, since people put the value there.
func quoteSecretName(name string) string {
	if !unboundName.MatchString(name) {
		return "of that name"
	}
	return name
}

// findSecret takes a name, or the id or the name in any case of an unbound secret.
func findSecret(stored map[string]store.Secret, ref string) (store.Secret, bool) {
	if s, found := stored[ref]; found {
		return s, true
	}
	for _, s := range stored {
		if s.Unbound != nil && (s.Unbound.ID == ref || s.Name == strings.ToLower(ref)) {
			return s, true
		}
	}
	return store.Secret{}, false
}

// Secret describes one of the caller's project's stored secrets, bound or not.
func (m *Manager) Secret(ctx context.Context, ref string) (sandbox.StoredSecret, error) {
	return m.secretFor(ctx, ref, access.Read)
}

func (m *Manager) secretFor(ctx context.Context, ref string, scope access.Scope) (sandbox.StoredSecret, error) {
	project, err := projectFor(ctx, "", scope)
	if err != nil {
		return sandbox.StoredSecret{}, err
	}
	s, found := findSecret(m.shelf.of(project), ref)
	if !found {
		return s.StoredSecret, sandbox.Errorf(sandbox.NotFound, "project %s has no secret %s; paddock secret ls lists them", project, quoteSecretName(ref))
	}
	return s.StoredSecret, nil
}

// unboundSecret returns one that the caller may change. The caller holds shelf.changing.
func (m *Manager) unboundSecret(ctx context.Context, ref string) (sandbox.StoredSecret, error) {
	s, err := m.secretFor(ctx, ref, access.Manage)
	if err == nil && s.Unbound == nil {
		err = sandbox.Errorf(sandbox.Refused, "the secret %s is bound to its hosts; change it with paddock secret set, or remove it with paddock secret rm", s.Name)
	}
	return s, err
}

// AddUnboundSecret stores a new secret that has no hosts, under its name in lower case.
func (m *Manager) AddUnboundSecret(ctx context.Context, name, value string, metadata map[string]string) (sandbox.StoredSecret, error) {
	project, err := projectFor(ctx, "", access.Manage)
	if err != nil {
		return sandbox.StoredSecret{}, err
	} else if !unboundName.MatchString(name) || strings.HasPrefix(strings.ToLower(name), unboundIDPrefix) {
		return sandbox.StoredSecret{}, sandbox.Invalid.At("name", "a secret's name has up to 128 letters, digits, underscores, dots and hyphens, and does not begin with a dot, a hyphen or %s; write one such as openai-key", unboundIDPrefix)
	}
	m.shelf.changing.Lock()
	defer m.shelf.changing.Unlock()
	for other := range m.shelf.of(project) {
		if strings.EqualFold(other, name) {
			return sandbox.StoredSecret{}, sandbox.Conflict.At("name", "there is already a secret %s; update that one, or choose another name", other)
		}
	}
	now := time.Now().UTC()
	return m.putUnbound(ctx, sandbox.StoredSecret{Project: project, Name: strings.ToLower(name), Hosts: []string{}, UpdatedAt: now,
		Unbound: &sandbox.Unbound{Format: sandbox.UnboundFormat, ID: unboundIDPrefix + sandbox.NewID(), Revision: 1, Metadata: metadata, CreatedAt: now}}, value)
}

// UpdateUnboundSecret gives one a new value, which sandboxes get at once. Its metadata stays if that is nil.
func (m *Manager) UpdateUnboundSecret(ctx context.Context, ref, value string, metadata map[string]string) (sandbox.StoredSecret, error) {
	m.shelf.changing.Lock()
	defer m.shelf.changing.Unlock()
	s, err := m.unboundSecret(ctx, ref)
	if err != nil {
		return sandbox.StoredSecret{}, err
	}
	next := *s.Unbound
	if next.Revision++; metadata != nil {
		next.Metadata = metadata
	}
	s.Unbound, s.UpdatedAt = &next, time.Now().UTC()
	return m.putUnbound(ctx, s, value)
}

func (m *Manager) putUnbound(ctx context.Context, s sandbox.StoredSecret, value string) (sandbox.StoredSecret, error) {
	size := 0
	for key, text := range s.Unbound.Metadata {
		size += len(key) + len(text)
	}
	value, err := egress.CleanSecret(s.Name, value)
	if err != nil {
		err = invalid("value", err)
	} else if size > maxSecretMetadata {
		err = sandbox.Invalid.At("metadata", "the metadata has %d bytes; the limit is %d", size, maxSecretMetadata)
	}
	if err = cmp.Or(err, sandbox.Request{Metadata: s.Unbound.Metadata}.Validate()); err != nil {
		return sandbox.StoredSecret{}, err
	}
	return s, m.putSecret(ctx, s, value)
}

// RemoveUnboundSecret is RemoveSecret that leaves a bound one alone.
func (m *Manager) RemoveUnboundSecret(ctx context.Context, ref string) error {
	m.shelf.changing.Lock()
	defer m.shelf.changing.Unlock()
	s, err := m.unboundSecret(ctx, ref)
	if err != nil {
		return err
	}
	return m.deleteSecret(ctx, s.Project, s.Name)
}

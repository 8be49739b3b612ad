package manager

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/access"
	"github.com/paddock-sandbox/paddock/internal/egress"
	"github.com/paddock-sandbox/paddock/internal/gate"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/store"
	"github.com/paddock-sandbox/paddock/internal/vault"
)

func ownLabel(id, name string) string { return fmt.Sprintf("sandbox %s %s", id, name) }

// planSecrets gives each secret of a new sandbox its hosts and its placeholder, and leaves no value in the record but sealed.
func (m *Manager) planSecrets(r *store.Record) error {
	asked, stored := r.Secrets, m.shelf.of(r.Project)
	r.Secrets = nil
	first := make(map[string]sandbox.Secret)
	for _, s := range asked {
		hosts, err := hostsOf(s, stored[s.Name].Hosts)
		if err != nil {
			return err
		} else if _, clash := r.Env[s.Name]; clash {
			return sandbox.Invalid.At("secrets", "%s is both a secret and a variable, which the sandbox would see; leave out --env %[1]s", s.Name)
		}
		if earlier, seen := first[s.Name]; seen && earlier.Value != s.Value {
			return sandbox.Invalid.At("secrets", "the secret %s is given two values; give each a name of its own", s.Name)
		} else if !seen {
			s.Placeholder = newPlaceholder()
			first[s.Name] = s
			if err := m.keepValue(r, s, stored); err != nil {
				return err
			}
		}
		for _, place := range hosts {
			if place, err = guardRepo(r, s.Name, place); err != nil {
				return err
			}
			planned := sandbox.Secret{Name: s.Name, Host: place.String(), Stored: s.Value == "", Placeholder: first[s.Name].Placeholder}
			if !slices.Contains(r.Secrets, planned) {
				r.Secrets = append(r.Secrets, planned)
			}
		}
		if len(r.Secrets) > egress.MaxSecrets {
			return sandbox.Invalid.At("secrets", "a sandbox can have %d secrets, counting each host; leave some out", egress.MaxSecrets)
		}
	}
	return nil
}

func newPlaceholder() string { return "paddock-secret-" + strings.ToLower(rand.Text()) }

// reissueSecrets gives a fork its parent's secrets, under placeholders and seals of its own.
func (m *Manager) reissueSecrets(r *store.Record, parent store.Record) error {
	placeholders := make(map[string]string)
	r.Secrets, r.Sealed = slices.Clone(parent.Secrets), maps.Clone(parent.Sealed)
	for i, s := range r.Secrets {
		placeholders[s.Name] = cmp.Or(placeholders[s.Name], newPlaceholder())
		r.Secrets[i].Placeholder = placeholders[s.Name]
	}
	for name, sealed := range parent.Sealed {
		value, err := m.vault.Open(ownLabel(parent.ID, name), sealed)
		if err == nil {
			r.Sealed[name], err = m.vault.Seal(ownLabel(r.ID, name), value)
		}
		if err != nil {
			return sandbox.Errorf(sandbox.Conflict, "the secret %s cannot be passed on: %v", name, err)
		}
	}
	return nil
}

// hostsOf returns where a secret is to go. bound are the hosts of the stored one of its name.
func hostsOf(s sandbox.Secret, bound []string) ([]egress.Place, error) {
	if err := egress.ValidateSecretName(s.Name); err != nil {
		return nil, invalid("secrets", err)
	}
	var asked egress.Place
	var err error
	host := "HOST"
	if s.Host != "" || s.Value != "" {
		if asked, err = egress.ParsePlace(s.Host); err != nil {
			return nil, invalid("secrets", err)
		} else if s.Value != "" {
			return []egress.Place{asked}, nil
		}
		host = asked.String()
	}
	if len(bound) == 0 {
		return nil, sandbox.NotFound.At("secrets", "the secret %s has no value: none came with it, and the project has stored none that is bound to a host; export %[1]s, or run paddock secret set %[1]s@%s", s.Name, host)
	}
	var places []egress.Place
	for _, text := range bound {
		switch place, _ := egress.ParsePlace(text); { // it was checked when it was stored
		case s.Host != "" && place.Covers(asked):
			return []egress.Place{asked}, nil
		case s.Host == "" || asked.Covers(place):
			places = append(places, place)
		}
	}
	if len(places) == 0 {
		return nil, sandbox.Refused.At("secrets", "the stored secret %s is bound to %.400s, and not to %s; store it again for all of them, as with paddock secret set %[1]s@%[3]s %.600[4]s",
			s.Name, strings.Join(bound, ", "), asked, s.Name+"@"+strings.Join(bound, " "+s.Name+"@"))
	}
	return places, nil
}

// keepValue seals a value that the caller gave, or checks that the stored one can be read.
func (m *Manager) keepValue(r *store.Record, s sandbox.Secret, stored map[string]store.Secret) error {
	if s.Value == "" {
		if _, err := m.vault.Open(storedLabel(stored[s.Name].StoredSecret), stored[s.Name].Value); err != nil {
			return sandbox.Conflict.At("secrets", "the stored secret %s cannot be read: %v", s.Name, err)
		}
		return nil
	}
	value, err := egress.CleanSecret(s.Name, s.Value)
	if err != nil {
		return invalid("secrets", err)
	} else if r.Sealed == nil {
		r.Sealed = make(map[string]vault.Sealed)
	}
	r.Sealed[s.Name], err = m.vault.Seal(ownLabel(r.ID, s.Name), value)
	return err
}

// guardRepo confines a secret for the host that the sandbox's code came from to that repository, unless the caller said otherwise.
func guardRepo(r *store.Record, name string, place egress.Place) (egress.Place, error) {
	if !sandbox.IsURL(r.Repo) || place.Repo != "" || place.Whole {
		return place, nil
	}
	authority, path, _ := strings.Cut(r.Repo, ":") // as in git@example.com:acme/app
	if rest, hasScheme := strings.CutPrefix(path, "//"); hasScheme {
		authority, path, _ = strings.Cut(rest, "/")
	}
	host := (&url.URL{Host: authority[strings.LastIndex(authority, "@")+1:]}).Hostname()
	if ascii, err := egress.ParseName(host); err == nil {
		host = ascii
	}
	if strings.TrimPrefix(host, "www.") != strings.TrimPrefix(place.Host(), "www.") {
		return place, nil
	}
	whole := place
	whole.Whole = true
	confined, err := egress.ParsePlace(place.String() + "/" + strings.TrimPrefix(path, "/"))
	if err != nil || confined.Repo == "" {
		return place, sandbox.Unsupported.At("secrets", "the secret %s cannot be confined to the repository %.200q; to allow it the whole host, write --secret '%[1]s@%[3]s'", name, path, whole)
	}
	r.Notices = append(r.Notices, fmt.Sprintf("the secret %s works only for git, on %s; for the whole host, write --secret '%[1]s@%[3]s'", name, confined, whole))
	return confined, nil
}

// secretsOf returns a sandbox's secrets for its gate. One that is gone, or no longer bound to its host, has no value.
func (m *Manager) secretsOf(r store.Record) (all []gate.Secret) {
	if len(r.Secrets) == 0 {
		return nil
	}
	stored := m.shelf.of(r.Project)
	for _, s := range r.Secrets {
		place, err := egress.ParsePlace(s.Host)
		secret := gate.Secret{Name: s.Name, Placeholder: s.Placeholder, Place: place}
		switch {
		case err != nil:
		case !s.Stored:
			secret.Value, err = m.vault.Open(ownLabel(r.ID, s.Name), r.Sealed[s.Name])
		case isBound(stored[s.Name], place):
			secret.Value, err = m.vault.Open(storedLabel(stored[s.Name].StoredSecret), stored[s.Name].Value)
		}
		if err != nil {
			m.Log.Error("read a secret", "sandbox", r.ID, "secret", s.Name, "error", err)
		}
		all = append(all, secret)
		for _, secret.Placeholder = range r.Former[s.Name] {
			all = append(all, secret)
		}
	}
	return all
}

func isBound(s store.Secret, place egress.Place) bool {
	return slices.ContainsFunc(s.Hosts, func(text string) bool {
		bound, err := egress.ParsePlace(text)
		return err == nil && bound.Covers(place)
	})
}

// secretsAsKey returns what of a sandbox's secrets decides who may have a result that they helped to fetch.
func (m *Manager) secretsAsKey(r store.Record) (secrets []sandbox.Secret, err error) {
	secrets = slices.Clone(r.Secrets)
	for i, secret := range secrets {
		secrets[i].Placeholder = ""
		if !secret.Stored && r.Project != access.LocalProject { // or a key with a wrong value would get what a right one had fetched
			if secrets[i].Value, err = m.vault.Open(ownLabel(r.ID, secret.Name), r.Sealed[secret.Name]); err != nil {
				return nil, err
			}
		}
	}
	for _, rule := range m.headersOf(r) {
		for _, h := range rule.Headers {
			secrets = append(secrets, sandbox.Secret{Name: h.Name, Host: rule.Site.String(), Value: h.Value})
		}
	}
	return secrets, nil
}

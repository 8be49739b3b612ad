package manager

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/access"
	"github.com/paddock-sandbox/paddock/internal/audit"
	"github.com/paddock-sandbox/paddock/internal/driver"
	"github.com/paddock-sandbox/paddock/internal/egress"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/store"
)

// planEgress checks a new sandbox's rules, added hosts and secrets, and records each in its one spelling.
func (m *Manager) planEgress(ctx context.Context, d driver.Driver, r *store.Record) error {
	switch {
	case !d.Traits().OwnNetwork && m.Egress.Ceiling != nil:
		return sandbox.Refused.At("boundary", "the %s boundary shares the host's network, where the operator's ceiling on egress cannot hold; choose another boundary", r.Boundary)
	case len(r.Allow)+len(r.AddHosts)+len(r.Secrets) == 0:
		return nil
	case !d.Traits().OwnNetwork:
		return errUngated(r.Boundary)
	}
	rules, notes, err := egress.ParseRules(r.Allow)
	if err != nil {
		return invalid("allow", err)
	} else if err := m.planHosts(r); err != nil {
		return err
	} else if err := m.planSecrets(r); err != nil {
		return err
	}
	given := egress.Policy{Rules: egress.Expand(rules), Hosts: hostsIn(r.AddHosts)}
	for _, s := range r.Secrets {
		if place, _ := egress.ParsePlace(s.Host); !given.Names(place.Target) { // planSecrets wrote it
			rule, _, err := egress.ParseRule(place.Allow().String())
			if err != nil {
				return sandbox.Invalid.At("secrets", "the secret %s needs a port; write one such as %[1]s@%s:8080", s.Name, place.Host())
			}
			rules = append(rules, rule)
		}
	}
	r.Allow, r.Notices = nil, append(r.Notices, notes...)
	internal, err := m.addRules(ctx, r, rules)
	r.Internal = internal || len(r.AddHosts) > 0
	return err
}

func errUngated(boundary string) error {
	return sandbox.Unsupported.At("allow", "the %s boundary shares the host's network, so it can enforce no egress rule and keep no secret outside; "+
		"leave out --allow, --add-host and --secret, or choose another boundary", boundary)
}

func (m *Manager) planHosts(r *store.Record) error {
	if len(r.AddHosts) > egress.MaxRules {
		return sandbox.Invalid.At("add_hosts", "there are %d added hosts; the limit is %d", len(r.AddHosts), egress.MaxRules)
	}
	hosts := make(map[string]string)
	for written, address := range r.AddHosts {
		name, addr, err := egress.ParseHost(written, address)
		if err != nil {
			return invalid("add_hosts", err)
		} else if other, seen := hosts[name]; seen && other != addr.String() {
			return sandbox.Invalid.At("add_hosts", "%s is given two addresses; give it one", name)
		} else if name == r.Name {
			return sandbox.Invalid.At("add_hosts", "%s is the sandbox's own name; choose another for one of the two", name)
		}
		hosts[name] = addr.String()
	}
	r.AddHosts = hosts
	return nil
}

func hostsIn(added map[string]string) map[string]netip.Addr {
	hosts := make(map[string]netip.Addr)
	for name, address := range added {
		hosts[name], _ = netip.ParseAddr(address) // the zero address is denied
	}
	return hosts
}

// addRules puts rules in a record, if the caller and the operator's ceiling allow them. It reports whether one opens more than public addresses.
func (m *Manager) addRules(ctx context.Context, r *store.Record, rules []egress.Rule) (internal bool, _ error) {
	if m.Egress.Unusable != nil {
		return false, sandbox.Unsupported.At("allow", "%v", m.Egress.Unusable)
	}
	hosts, all := hostsIn(r.AddHosts), slices.Clone(r.Allow)
	for _, rule := range rules {
		if rule.IsInternal(m.outside.Own()) {
			internal = true
			if err := access.From(ctx).NeedGrant(access.HostNetwork, "allow", "open the host's ports, or addresses that are not public"); err != nil {
				return false, err
			}
		}
		if err := m.Egress.Ceiling.Admit(rule, hosts); err != nil {
			return false, sandbox.Refused.At("allow", "%v", err)
		} else if !slices.Contains(all, rule.String()) {
			all = append(all, rule.String())
		}
	}
	if len(all) > egress.MaxRules {
		return false, sandbox.Invalid.At("allow", "that makes %d rules; the limit is %d, so use wildcards", len(all), egress.MaxRules)
	}
	r.Allow = all
	return internal, nil
}

// EgressOf returns a sandbox's rules, and what it has been kept from.
func (m *Manager) EgressOf(ctx context.Context, ref string) (sandbox.Egress, error) {
	b, err := m.find(ctx, ref, access.Read)
	if err != nil {
		return sandbox.Egress{}, err
	}
	return sandbox.Egress{Allow: b.describe().Allow, Blocked: b.gate.Blocked()}, nil
}

// EgressLog returns the gate's decisions about a sandbox.
func (m *Manager) EgressLog(ctx context.Context, ref string) (sandbox.EgressLog, error) {
	b, err := m.find(ctx, ref, access.Read)
	if err != nil {
		return sandbox.EgressLog{}, err
	} else if !b.driver.Traits().OwnNetwork {
		return sandbox.EgressLog{}, sandbox.Errorf(sandbox.Unsupported, "sandbox %s shares the host's network, so nothing of it passes the gate; choose another boundary to have a log", b.name)
	}
	return b.gate.Log(), nil
}

// AllowEgress adds rules, which hold at once.
func (m *Manager) AllowEgress(ctx context.Context, ref string, texts []string) (sandbox.Egress, error) {
	return m.changeRules(ctx, ref, audit.EgressAllow, texts, func(b *box, rules []egress.Rule) (notes []string, err error) {
		r := b.record
		if b.live != nil && b.live.network.failure != nil {
			return nil, b.live.network.failure
		}
		internal, err := m.addRules(ctx, &r, rules)
		if err != nil {
			return nil, err
		}
		// What one key was granted must not pass to the others. The operator may open what it likes to them.
		r.Internal = r.Internal || internal && !access.From(ctx).Host
		if !m.intercepts(b.record.Sandbox) && m.intercepts(r.Sandbox) && b.live != nil {
			notes = append(notes, "commands that are already running do not trust the gate's CA; start them again")
		}
		if err = m.store.Put(ctx, r); err == nil {
			b.change(r, b.live)
			m.setGate(b)
		}
		return notes, err
	})
}

// RevokeEgress takes rules away, and returns once the connections that no other rule allows have ended.
func (m *Manager) RevokeEgress(ctx context.Context, ref string, texts []string) (sandbox.Egress, error) {
	return m.changeRules(ctx, ref, audit.EgressRevoke, texts, func(b *box, rules []egress.Rule) (notes []string, err error) {
		r := b.record
		for _, rule := range rules {
			if !slices.Contains(r.Allow, rule.String()) {
				return nil, sandbox.NotFound.At("rules", "sandbox %s has no rule %s; revoke one of those that it has, as written: %.600s", b.name, rule, strings.Join(append(slices.Clone(b.record.Allow), "(no more)"), "  "))
			}
			r.Allow = slices.DeleteFunc(slices.Clone(r.Allow), func(text string) bool { return text == rule.String() })
		}
		b.change(r, b.live) // on a full disk it must hold all the same
		m.setGate(b)
		for _, rule := range rules {
			if wider := egress.Covering(rulesIn(r.Allow), rule); wider != "" {
				notes = append(notes, fmt.Sprintf("the rule %s still allows what %s did", wider, rule))
			}
		}
		return notes, m.store.Put(ctx, r)
	})
}

func (m *Manager) changeRules(ctx context.Context, ref string, action audit.Action, texts []string, change func(*box, []egress.Rule) ([]string, error)) (sandbox.Egress, error) {
	b, err := m.find(ctx, ref, access.Manage)
	if err != nil {
		return sandbox.Egress{}, err
	}
	rules, notes, err := egress.ParseRules(texts)
	switch {
	case err != nil:
		return sandbox.Egress{}, invalid("rules", err)
	case len(rules) == 0:
		return sandbox.Egress{}, invalid("rules", errors.New("there is no rule; give one, such as example.com"))
	case !b.driver.Traits().OwnNetwork:
		return sandbox.Egress{}, errUngated(b.driver.Traits().Name)
	case b.describe().State == sandbox.Creating:
		return sandbox.Egress{}, sandbox.Errorf(sandbox.Unavailable, "sandbox %s is still being created; try again in a moment, or remove it", b.name)
	case action == audit.EgressRevoke:
		b.interruptLook()
		notes = nil
	}
	if err := m.lock(b); err != nil {
		return sandbox.Egress{}, err
	}
	defer b.op.Unlock()
	more, err := change(b, rules)
	var spelt []string
	for _, rule := range rules {
		spelt = append(spelt, rule.String())
	}
	if !access.IsDenial(err) { // which the front end records
		m.Audit.Note(ctx, b.entry(action, strings.Join(spelt, "  ")), err)
	}
	return sandbox.Egress{Allow: b.record.Allow, Blocked: b.gate.Blocked(), Notices: append(notes, more...)}, m.explainDisk(ctx, err)
}

package manager

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/paddock-sandbox/paddock/internal/driver"
	"github.com/paddock-sandbox/paddock/internal/egress"
	"github.com/paddock-sandbox/paddock/internal/gate"
	"github.com/paddock-sandbox/paddock/internal/link"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/store"
	"github.com/paddock-sandbox/paddock/internal/template"
	"github.com/paddock-sandbox/paddock/internal/trust"
	"github.com/paddock-sandbox/paddock/internal/vault"
	"github.com/paddock-sandbox/paddock/internal/wire"
)

// EgressConfig is what the operator says about the way out. Its zero value is a direct one.
type EgressConfig struct {
	// Ceiling, if set, holds under later managers too, until another is set or LiftCeiling is.
	Ceiling     *egress.Ceiling
	LiftCeiling bool
	Proxy       gate.Proxy
	// Unusable, if set, is why no rule can work, which must not keep sandboxes without one from running.
	Unusable error
	// UpstreamCA are files of certificates to trust beside the host's.
	UpstreamCA []string
	// KeyFile holds the key of stored secrets. The default is in the manager's directory.
	KeyFile string
	// Resolver and Dialer, if set, stand in for the host's.
	Resolver gate.Resolver
	Dialer   gate.Dialer
}

func (m *Manager) openEgress(ctx context.Context) (err error) {
	if m.authority, err = trust.Open(filepath.Join(m.Dir, "trust"), m.Egress.UpstreamCA); err != nil {
		return err
	}
	if m.authority.Warning != "" {
		m.Log.Warn(m.authority.Warning)
	}
	m.outside = &gate.Outside{Resolver: m.Egress.Resolver, Dialer: m.Egress.Dialer,
		Own: gate.OwnAddresses(), Proxy: m.Egress.Proxy, Roots: m.authority.Roots, Issue: m.authority.Issue, Log: m.Log}
	m.vault, m.shelf.projects = vault.New(cmp.Or(m.Egress.KeyFile, filepath.Join(m.Dir, "secret.key"))), make(map[string]map[string]store.Secret)
	if m.Egress.KeyFile != "" { // the operator is to hear of a bad one now
		if _, err := m.vault.Seal("", ""); err != nil {
			return err
		}
	}
	secrets, err := m.store.Secrets(ctx)
	for _, secret := range secrets {
		m.shelf.put(secret)
	}
	return cmp.Or(err, m.settleCeiling(ctx))
}

// egressDir holds the gate's log, and the addresses that the sandbox was given for names.
func egressDir(dir string) string { return filepath.Join(dir, "egress") }

func namesFile(dir string) string { return filepath.Join(egressDir(dir), "names") }

// rulesIn reads a record's rules. One that a later version no longer takes allows nothing.
func rulesIn(texts []string) (rules []egress.Rule) {
	for _, text := range texts {
		if rule, _, err := egress.ParseRule(text); err == nil {
			rules = append(rules, rule)
		}
	}
	return egress.Expand(rules)
}

// setGate has a sandbox's gate follow its record, and the stored secrets, as they now are.
func (m *Manager) setGate(b *box) {
	b.gateMu.Lock()
	defer b.gateMu.Unlock()
	r, _ := b.snapshot()
	r.Allow = without(r.Allow, b.withdrawn)
	b.gate.Set(gate.Rules{Policy: m.policyOf(r), Secrets: m.secretsOf(r), Headers: m.headersOf(r), Branch: "refs/heads/paddock/" + b.name, Peers: m.peersOf(b)})
}

func (m *Manager) policyOf(r store.Record) egress.Policy {
	if m.Egress.Unusable != nil { // going round a proxy would be weaker than asked
		r.Allow = nil
	}
	return egress.Policy{Rules: rulesIn(r.Allow), Hosts: hostsIn(r.AddHosts), Pins: pinsOf(r.Application), Ceiling: m.Egress.Ceiling}
}

// intercepts reports whether a sandbox may meet a certificate that the host's own roots do not vouch for.
func (m *Manager) intercepts(s sandbox.Sandbox) bool {
	return len(s.Secrets)+len(s.HeaderRules) > 0 || len(s.Allow) > 0 && (m.Egress.Ceiling.Inspects() || m.authority.HasUpstream() || egress.Inspects(rulesIn(s.Allow)))
}

// addNetwork completes a root. Every sandbox gets the files of the CA, since a rule that needs them can come at any time.
// The programs of one that is restored keep the addresses that they were given.
func (m *Manager) addNetwork(b *box, s sandbox.Sandbox, root *template.Root, restored bool) {
	var named []string
	for _, rule := range rulesIn(s.Allow) {
		if rule.Name != "" && !rule.Subdomains && !b.driver.Traits().NamesOnly { // there, a name takes ports once it has an address
			named = append(named, rule.Name)
		}
	}
	if !restored {
		root.AddHosts(b.names.Begin(slices.Compact(slices.Sorted(slices.Values(named)))))
	}
	root.Show(m.authority.Public(), trust.Inside)
	if !m.intercepts(s) {
		return
	}
	for target, file := range trust.Covers() { // for programs that run without their variables
		if root.Image == nil {
			root.Cover(filepath.Join(m.authority.Public(), file), target)
		} else if file == trust.Bundle {
			root.Image.Trust, root.Image.Bundles = trust.Inside+"/"+trust.Extra, append(root.Image.Bundles, target)
		}
	}
}

// envOf returns the variables of a sandbox's commands.
func (m *Manager) envOf(s sandbox.Sandbox) map[string]string {
	env := make(map[string]string)
	if m.intercepts(s) {
		maps.Copy(env, trust.Env(trust.Inside))
	}
	const java = "JAVA_TOOL_OPTIONS" // a list, in which the caller's come last
	ours := env[java]
	if maps.Copy(env, s.Env); ours != "" && s.Env[java] != "" {
		env[java] = ours + " " + s.Env[java]
	}
	if a := s.Application; a != nil && !a.IsComposed() { // a Compose service has them in its Boot, beneath its own
		maps.Copy(env, a.Env)
	}
	for _, secret := range s.Secrets {
		env[secret.Name] = secret.Placeholder
	}
	return env
}

// unplugged is the log's reason for the connections that unplug ends.
const unplugged = "the sandbox was stopped, paused or copied, or the daemon stopped"

// network is the part of a running instance that joins it to its gate.
type network struct {
	// failure is why the instance has no way to the gate. box.op guards it.
	failure error
	// streamed is the line of an instance that has no device, while there is one.
	streamed atomic.Pointer[wire.Streamed]

	mu sync.Mutex
	// cancel ends the latest plugIn. served is closed once its connections have ended, and wire is then its last.
	cancel context.CancelFunc
	served chan struct{}
	wire   *wire.Wire
}

// begin returns what unplug ends, and what it then waits for.
func (n *network) begin(ctx context.Context) (_ context.Context, served chan<- struct{}) {
	n.mu.Lock()
	defer n.mu.Unlock()
	ctx, n.cancel = context.WithCancel(ctx)
	n.served = make(chan struct{})
	return ctx, n.served
}

// unplug returns once every connection has been reset, and no other can begin.
func (n *network) unplug() {
	n.mu.Lock()
	cancel, served := n.cancel, n.served
	if n.mu.Unlock(); cancel != nil {
		cancel()
		<-served
	}
}

// closeWire is unplug that also takes the device away. The caller holds op.
func (n *network) closeWire() {
	if n.unplug(); n.wire != nil {
		_ = n.wire.Close() // nothing is lost with it
	}
}

// plugIn joins an instance that is not plugged in to its gate. The function that it returns waits until
// the device is up. That fails only for a sandbox that has rules: one without is as closed as it was asked to be.
func (m *Manager) plugIn(b *box, l *live) (await func() error) {
	if !b.driver.Traits().OwnNetwork {
		return func() error { return nil }
	}
	m.setGate(b)
	up := make(chan error, 1)
	if instance, ok := l.instance.(driver.Streamed); ok {
		return m.plugInStreams(b, l, instance)
	} else if instance, ok := l.instance.(driver.Wired); ok && l.conn.Wired {
		ctx, served := l.network.begin(l.ctx)
		m.background.Go(func() { m.serveWire(ctx, b, l, instance, up, served) })
	} else {
		up <- errors.New("it was started without one")
	}
	return sync.OnceValue(func() error {
		err := <-up
		if err != nil && !errors.Is(err, link.ErrBroken) {
			err = sandbox.Unsupported.At("allow", "sandbox %s has no network device, so no egress rule can work: %v; mend that and start it again, or choose another boundary", b.name, err)
		}
		if l.network.failure = err; len(b.record.Allow) == 0 && b.group == "" {
			return nil
		}
		return err
	})
}

// serveWire tells up how its first ring went. After that it rings again whenever the wire breaks.
func (m *Manager) serveWire(ctx context.Context, b *box, l *live, instance driver.Wired, up chan<- error, served chan<- struct{}) {
	w, err := wire.Open(ctx, instance.DialWire, b.gate, b.names)
	up <- err
	for err == nil {
		if err = w.Serve(ctx); ctx.Err() != nil {
			break
		}
		m.Log.Debug("a sandbox's wire broke", "sandbox", b.id, "error", err)
		_ = w.Close()
		select {
		case <-ctx.Done():
		case <-time.After(time.Second):
		}
		w, err = wire.Open(ctx, instance.DialWire, b.gate, b.names)
	}
	b.gate.EndAll(unplugged)
	l.network.wire = w
	if close(served); w == nil {
		return
	}
	// Whoever closes a packet socket last waits for the kernel, and that must not be a sandbox that is being removed.
	select {
	case <-l.gone:
	case <-m.closing.Done():
	case <-time.After(grace):
	}
	_ = w.Close() // nothing is lost with it
}

// blockedHint names what a sandbox was kept from, for an error that this may explain.
func blockedHint(blocked []sandbox.Blocked) string {
	var flags []string
	for _, b := range blocked {
		if flag := fmt.Sprintf("--allow '%s'", b.Fix); b.Fix != "" && !strings.ContainsAny(b.Fix, "'*") && !slices.Contains(flags, flag) && len(flags) < 5 {
			flags = append(flags, flag)
		}
	}
	if len(flags) == 0 {
		return ""
	}
	return "; it was kept from hosts that need " + strings.Join(flags, " ")
}

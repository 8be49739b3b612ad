package e2b

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"net/netip"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/egress"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/server/e2b/interpreter"
)

// allTraffic is how the SDKs write every address.
const allTraffic = "0.0.0.0/0"

// hostInside is the Host that a preview's requests have.
const hostInside = "localhost:${PORT}"

// outbound is the part of the settings that can be replaced.
type outbound struct {
	AllowOut    []string                   `json:"allowOut"`
	DenyOut     []string                   `json:"denyOut"`
	Rules       transforms                 `json:"rules,omitempty"`
	EgressProxy map[string]json.RawMessage `json:"egressProxy,omitempty"`
	DNSServers  *[]string                  `json:"dnsServers,omitempty"`
}

type network struct {
	outbound
	AllowPublicTraffic *bool  `json:"allowPublicTraffic"`
	MaskRequestHost    string `json:"maskRequestHost"`
	HTTPSPorts         []int  `json:"httpsPorts,omitempty"`
}

type networkUpdate struct {
	outbound
	Internet *bool `json:"allow_internet_access"`
}

func (s *Server) addNetwork() {
	control(s, "PUT /sandboxes/{id}/network", http.StatusNoContent, func(ctx context.Context, r *http.Request, in networkUpdate) (none, error) {
		rules, rulesErr := s.rulesFor(in.outbound, in.Internet)
		headers, headersErr := in.Rules.headerRules()
		box, err := s.findShown(ctx, r)
		if err = cmp.Or(err, rulesErr, headersErr); err != nil {
			return none{}, err
		}
		return none{}, s.Manager.ReplaceEgress(ctx, box.ID, rules, headers)
	})
}

func (n network) check() error {
	if len(n.HTTPSPorts) > 0 {
		return unsupported("network.httpsPorts", "have the server inside speak plain HTTP")
	} else if n.MaskRequestHost != "" && n.MaskRequestHost != hostInside {
		return unsupported("this network.maskRequestHost", "a server inside always sees "+hostInside+", so give that or leave it out")
	}
	return nil
}

// exposure leaves out the ports on which E2B's own services run code for whoever reaches them.
func (n network) exposure() sandbox.Exposure {
	e := sandbox.Exposure{To: sandbox.Anyone, Except: []int{envdPort, interpreter.Port}}
	if isFalse(n.AllowPublicTraffic) {
		e.To = sandbox.TokenHolders
	}
	return e
}

// rulesFor turns E2B's lists, which make exceptions to an open network, into rules that only allow.
func (s *Server) rulesFor(o outbound, internet *bool) (rules []string, _ error) {
	switch {
	case o.EgressProxy != nil:
		return nil, unsupported("network.egressProxy", "the operator can send all egress through one, with paddockd --upstream-proxy")
	case o.DNSServers != nil:
		return nil, unsupported("network.dnsServers", "the daemon answers every DNS question itself, so leave it out")
	case len(o.AllowOut)+len(o.DenyOut) > egress.MaxRules:
		return nil, sandbox.Errorf(sandbox.Invalid, "allowOut and denyOut have %d entries; the limit is %d, so use wildcards and ranges", len(o.AllowOut)+len(o.DenyOut), egress.MaxRules)
	}
	for _, entry := range o.AllowOut {
		rules = append(rules, ruleOf(entry))
	}
	open, err := s.openBut(o.DenyOut, isFalse(internet))
	for _, rule := range open {
		rules = append(rules, rule.String())
	}
	return rules, err
}

func prefixOf(entry string) (netip.Prefix, bool) {
	entry = strings.TrimSpace(entry)
	if addr, err := netip.ParseAddr(entry); err == nil && addr.Zone() == "" {
		return netip.PrefixFrom(addr, addr.BitLen()), true
	}
	prefix, err := netip.ParsePrefix(entry)
	return prefix.Masked(), err == nil
}

// ruleOf opens every port of an address. Anything else is read as Paddock's own rules are, in which a name has E2B's ports.
func ruleOf(entry string) string {
	if prefix, ok := prefixOf(entry); ok && prefix.String() == allTraffic {
		return "*"
	} else if ok {
		return egress.Rule{Prefix: prefix, Ports: egress.AllPorts}.String()
	}
	return entry
}

// openBut returns the operator's rules, or none if all is denied. It refuses a denial that they would break.
func (s *Server) openBut(denyOut []string, closed bool) ([]egress.Rule, error) {
	opensInternal := slices.ContainsFunc(s.Egress, func(r egress.Rule) bool { return r.IsInternal(nil) })
	var broken string
	for _, entry := range denyOut {
		switch prefix, ok := prefixOf(entry); {
		case !ok:
			return nil, sandbox.Errorf(sandbox.Invalid, "denyOut has %.80q; give an address or a range, such as %s", entry, allTraffic)
		case prefix.String() == allTraffic:
			closed = true
		case opensInternal || !(egress.Rule{Prefix: prefix}).IsInternal(nil):
			broken = cmp.Or(broken, prefix.String())
		}
	}
	if closed || len(s.Egress) == 0 {
		return nil, nil
	} else if broken != "" {
		return nil, unsupported("network.denyOut of only "+broken, "its rules can only allow, so deny "+allTraffic+" and list what is needed in allowOut")
	}
	return s.Egress, nil
}

// networkOf describes what is enforced, which may be less than was asked for.
func networkOf(box sandbox.Sandbox) network {
	n := network{outbound: outbound{AllowOut: []string{}, DenyOut: []string{allTraffic}}, AllowPublicTraffic: new(box.Exposure.To == sandbox.Anyone), MaskRequestHost: hostInside}
	n.Rules = transformsOf(box.HeaderRules)
	for _, rule := range box.Allow {
		address := strings.Trim(strings.TrimSuffix(rule, ":*"), "[]")
		if _, isAddress := prefixOf(address); rule == "*" {
			rule = allTraffic
		} else if isAddress && strings.HasSuffix(rule, ":*") {
			rule = address
		}
		n.AllowOut = append(n.AllowOut, rule)
	}
	return n
}

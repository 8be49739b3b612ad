package profile

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/egress"
)

// endpoint is the base URL of an API, as seen from inside.
type endpoint struct {
	url, path string
	place     egress.Place
	// moved is set if the user chose it.
	moved bool
}

func hostAt(name, path string) endpoint {
	return endpoint{url: "https://" + name + path, path: path, place: egress.Place{Target: egress.Target{Name: name}}}
}

// service is an endpoint and all that may be asked of it. The same host may have
// calls that make a new key out of the credential, which the sandbox would then see.
type service struct {
	endpoint
	requests []string
}

func (s service) rules() (rules []string) {
	host := s.place.Rule()
	if host.Name == "" { // methods and paths need a name
		return []string{host.String()}
	}
	for _, request := range s.requests {
		methods, path, _ := strings.Cut(request, " ")
		rules = append(rules, methods+" "+host.String()+s.path+path)
	}
	return rules
}

// openedBy returns the one of some rules that allows every request to the service's host, or "".
func (s service) openedBy(texts []string) string {
	var rules []egress.Rule
	for _, text := range texts {
		if rule, _, err := egress.ParseRule(text); err == nil { // the daemon refuses the others
			rules = append(rules, rule)
		}
	}
	target := s.place.Target
	target.Port = cmp.Or(target.Port, 443)
	if v := (egress.Policy{Rules: egress.Expand(rules)}).Decide(target, nil); v.Allow && !v.Inspect {
		return v.Rule
	}
	return ""
}

func (p Profile) endpoint(user User) (endpoint, error) {
	text := strings.TrimRight(cmp.Or(strings.TrimSpace(user.Getenv(p.BaseVariable)), p.base), "/")
	u, err := url.Parse(text)
	if err != nil || u.Scheme != "https" && u.Scheme != "http" || u.Hostname() == "" || u.User != nil || u.RawQuery+u.Fragment != "" || strings.Contains(u.Path, "*") {
		// It is not quoted, since it may hold a password.
		return endpoint{}, fmt.Errorf("%s is not a plain URL; write one such as %s, with no user and no query, or unset it", p.BaseVariable, p.base)
	}
	name := strings.TrimSuffix(strings.ToLower(u.Hostname()), ".")
	if addr, _ := netip.ParseAddr(name); name == "localhost" || addr.IsLoopback() || addr.IsUnspecified() {
		if user.Remote {
			return endpoint{}, fmt.Errorf("%s names this machine, which a remote daemon's sandbox cannot reach; unset it, or name a host that the daemon can reach", p.BaseVariable)
		}
		u.Host = net.JoinHostPort(egress.HostName, cmp.Or(u.Port(), map[string]string{"http": "80", "https": "443"}[u.Scheme]))
	}
	place, err := egress.ParsePlace(u.Scheme + "://" + u.Host)
	if err != nil {
		return endpoint{}, fmt.Errorf("%s cannot be used: %w", p.BaseVariable, err)
	}
	return endpoint{url: u.String(), path: u.EscapedPath(), place: place, moved: text != p.base}, nil
}

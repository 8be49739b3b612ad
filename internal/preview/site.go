// Package preview gives the ports of sandboxes URLs: it keeps the links that
// admit visitors, and is the proxy that serves them. Each port is an origin of
// its own, and both the app behind it and its visitors are taken to be hostile.
package preview

import (
	"fmt"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// LocalDomain needs no DNS: browsers and curl take every name beneath it for loopback.
const LocalDomain = "localhost"

// Site is where browsers find previews.
type Site struct {
	// Domain has a name PORT-ID beneath it for each preview.
	Domain string
	Port   int
	Secure bool
	// Proxies are the peers whose X-Forwarded-For is believed.
	Proxies []netip.Prefix
}

var (
	domainForm = regexp.MustCompile(`^([a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?\.)*[a-z]([a-z0-9-]{0,61}[a-z0-9])?$`)
	labelForm  = regexp.MustCompile(`^([1-9][0-9]{0,4})-([a-z0-9]+)$`)
)

// maxDomainBytes leaves room in a name for PORT-ID.
const maxDomainBytes = 253 - len("65535-123456789012.")

// ParseDomain reads DOMAIN or DOMAIN:PORT, with or without the wildcard before it. port is 0 if there is none.
func ParseDomain(text string) (domain string, port int, err error) {
	domain, portText, hasPort := strings.Cut(strings.TrimPrefix(strings.ToLower(strings.TrimSpace(text)), "*."), ":")
	if hasPort {
		port, err = strconv.Atoi(portText)
	}
	if domain = strings.TrimSuffix(domain, "."); err != nil || hasPort && !isPort(port) || len(domain) > maxDomainBytes || !domainForm.MatchString(domain) {
		return "", 0, fmt.Errorf("%.300q is not a domain; write one such as preview.example.com, or preview.example.com:8443", text)
	}
	return domain, port, nil
}

func isPort(n int) bool { return n >= 1 && n <= 65535 }

func hostName(host string) string {
	return strings.TrimSuffix(strings.ToLower((&url.URL{Host: host}).Hostname()), ".")
}

// Contains reports whether a preview's page could set cookies for host, which may have a port.
func (s Site) Contains(host string) bool {
	return s.Domain != LocalDomain && strings.HasSuffix("."+hostName(host), "."+s.Domain)
}

func (s Site) scheme() string {
	if s.Secure {
		return "https"
	}
	return "http"
}

// Host is the domain, with the port unless that is the scheme's own.
func (s Site) Host() string {
	if s.Secure && s.Port == 443 || !s.Secure && s.Port == 80 {
		return s.Domain
	}
	return s.Domain + ":" + strconv.Itoa(s.Port)
}

// Origin is that of one port's preview.
func (s Site) Origin(id string, port int) string {
	return fmt.Sprintf("%s://%d-%s.%s", s.scheme(), port, id, s.Host())
}

// URL is what a visitor opens. token may be empty.
func (s Site) URL(id string, port int, token string) string {
	if token == "" {
		return s.Origin(id, port) + "/"
	}
	return s.Origin(id, port) + "/?" + tokenParameter + "=" + token
}

// target is the preview that a request is for.
type target struct {
	site Site
	id   string
	port int
	// alias is set if it is asked for by one. Then id and port are set only once it has been routed.
	alias, subdomain string
}

func (s Site) find(host string) (target, bool) {
	label, beneath := strings.CutSuffix(hostName(host), "."+s.Domain)
	parts, alias := labelForm.FindStringSubmatch(label), aliasForm.FindStringSubmatch(label)
	if !beneath || parts == nil && alias == nil {
		return target{}, false
	}
	// A tunnel, such as ssh's, may bring the browser by another port. A proxy may leave the port out.
	if port, err := strconv.Atoi((&url.URL{Host: host}).Port()); err == nil && isPort(port) && len(s.Proxies) == 0 {
		s.Port = port
	}
	if alias != nil {
		return target{site: s, alias: alias[2], subdomain: alias[1]}, true
	}
	port, _ := strconv.Atoi(parts[1]) // they are digits
	return target{site: s, id: parts[2], port: port}, isPort(port)
}

func (s Site) isProxy(addr netip.Addr) bool {
	return slices.ContainsFunc(s.Proxies, func(p netip.Prefix) bool { return p.Contains(addr.Unmap()) })
}

// origin is the preview's as browsers know it.
func (t target) origin() string {
	if t.alias != "" {
		return t.site.AliasOrigin(t.alias, t.subdomain)
	}
	return t.site.Origin(t.id, t.port)
}

// localHost is the preview's host as the app knows it.
func (t target) localHost() string { return "localhost:" + strconv.Itoa(t.port) }

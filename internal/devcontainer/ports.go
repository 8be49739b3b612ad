package devcontainer

import (
	"slices"
	"strconv"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// PortLabel names the ports from First to Last.
type PortLabel struct {
	First, Last int
	Label       string
}

func parsePort(text string) (int, bool) {
	port, err := strconv.ParseUint(strings.TrimSuffix(strings.TrimSpace(text), ".0"), 10, 16)
	return int(port), err == nil && port > 0
}

// parseRange reads 80 or 8000-8010.
func parseRange(text string) (first, last int, ok bool) {
	from, to, isRange := strings.Cut(text, "-")
	if first, ok = parsePort(from); !ok || !isRange {
		return first, first, ok
	}
	last, ok = parsePort(to)
	return first, last, ok && first <= last
}

func (r *reader) forwardPorts(n *node) (ports []sandbox.ForwardedPort) {
	for _, item := range r.list(n) {
		host, number, named := strings.Cut(r.scalar(item), ":")
		if !named {
			host, number = "", host
		} else if host = strings.ToLower(host); host == "localhost" || host == "127.0.0.1" {
			host = ""
		}
		if port, ok := parsePort(number); ok {
			ports = append(ports, sandbox.ForwardedPort{Service: host, Port: port})
		} else {
			r.unsupported(item, "%.80q is not forwarded; write a port from 1 to 65535, or SERVICE:PORT", item.text)
		}
	}
	return ports
}

// published reads Docker's [[ADDRESS:]HOST:]PORT[/tcp], of which only the sandbox's side counts.
func (r *reader) published(n *node, text string) (ports []sandbox.ForwardedPort) {
	const maxRange = 128
	first, last, ok := parseRange(strings.TrimSuffix(text[strings.LastIndex(text, ":")+1:], "/tcp"))
	if !ok || last-first >= maxRange {
		r.unsupported(n, "%.80q is not forwarded; write a TCP port, or a range of up to %d", text, maxRange)
		return nil
	}
	for port := first; port <= last; port++ {
		ports = append(ports, sandbox.ForwardedPort{Port: port})
	}
	return ports
}

func (r *reader) portLabels(n *node) (labels []PortLabel) {
	for _, m := range r.members(n) {
		first, last, ok := parseRange(m.name[strings.LastIndex(m.name, ":")+1:])
		if !ok {
			r.unsupported(m, "matches a process and not a port, and has no effect")
			continue
		}
		for _, attribute := range r.members(m) {
			if attribute.name == "label" {
				labels = append(labels, PortLabel{first, last, r.text(attribute)})
			} else {
				r.unsupported(attribute, "is for editors, and has no effect")
			}
		}
	}
	return labels
}

// Forwarded returns each port once, with its label. Its service is "" for the main one.
// Those of a host that is none of the services are returned apart.
func (f *File) Forwarded(m Metadata) (ports, strangers []sandbox.ForwardedPort) {
	hosts := map[string]string{"": ""}
	for _, s := range f.Services {
		for _, host := range s.Hosts {
			if hosts[host] = s.Name; s.Name == f.Service {
				hosts[host] = ""
			}
		}
	}
	seen := make(map[sandbox.ForwardedPort]bool)
	for _, p := range m.Ports {
		service, known := hosts[p.Service]
		if !known {
			strangers = append(strangers, p)
			continue
		}
		if p.Service = service; seen[p] {
			continue
		}
		seen[p] = true
		for _, l := range slices.Backward(m.PortLabels) {
			if l.First <= p.Port && p.Port <= l.Last {
				p.Label = l.Label
				break
			}
		}
		ports = append(ports, p)
	}
	return ports, strangers
}

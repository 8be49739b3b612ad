package compose

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/services"
)

const defaultNetwork = "default"

func (c *member) ports() error {
	var bound, datagrams bool
	for _, port := range c.config.Ports {
		if port.Target < 1 || port.Target > 65535 {
			return c.by.key("ports").errorf("has the port %d; give one from 1 to 65535", port.Target)
		} else if !strings.EqualFold(cmp.Or(port.Protocol, "tcp"), "tcp") {
			datagrams = true
			continue
		}
		c.out.Published, bound = append(c.out.Published, int(port.Target)), bound || port.Published != ""
	}
	if bound {
		c.unsupported(c.by.key("ports"), services.NoHostPort)
	}
	if datagrams {
		c.unsupported(c.by.key("ports"), "only TCP passes between services")
	}
	c.out.Ports = slices.Clone(c.out.Published)
	for i, text := range c.config.Expose {
		numbers, protocol, _ := strings.Cut(text, "/")
		low, high, _ := strings.Cut(numbers, "-")
		first, err := strconv.ParseUint(low, 10, 16)
		last, lastErr := strconv.ParseUint(cmp.Or(high, low), 10, 16)
		if err != nil || lastErr != nil || first < 1 || last < first {
			return c.by.key("expose").item(i).errorf("is not a port; write one such as 5432 or 8000-8010")
		} else if !strings.EqualFold(cmp.Or(protocol, "tcp"), "tcp") {
			c.unsupported(c.by.key("expose").item(i), "only TCP passes between services")
			continue
		}
		for port := first; port <= last; port++ {
			c.out.Ports = append(c.out.Ports, int(port))
		}
	}
	c.out.Ports, c.out.Published = sortedSet(c.out.Ports), sortedSet(c.out.Published)
	return nil
}

func sortedSet[T cmp.Ordered](items []T) []T {
	slices.Sort(items)
	return slices.Compact(items)
}

func (c *member) addHosts(names ...string) {
	for _, name := range names {
		if name != "" {
			c.out.Hosts = append(c.out.Hosts, strings.ToLower(name))
		}
	}
}

func (c *member) networks() error {
	c.addHosts(c.out.Name, c.config.ContainerName, c.config.Hostname)
	for _, name := range slices.Sorted(maps.Keys(c.config.Networks)) {
		by := c.by.key("networks").key(name)
		if _, ok := c.resources.Networks[name]; !ok && name != defaultNetwork {
			return by.errorf("is not declared; add it to the file's networks")
		} else if joined := c.config.Networks[name]; joined != nil {
			c.addHosts(joined.Aliases...)
		}
		c.out.Networks = append(c.out.Networks, name)
		c.others(by, mapping(c.written["networks"])[name], "a service has names, and no address or interface of its own choosing", "aliases")
	}
	mode, by := c.config.NetworkMode, c.by.key("network_mode")
	switch other, shares := strings.CutPrefix(mode, "service:"); {
	case mode == "":
	case len(c.out.Networks) > 0:
		return c.by.errorf("has both network_mode and networks; remove one")
	case shares:
		c.out.NetworkOf = other
	case mode == "host":
		c.needsApproval(by, "network:host", "it asks for the host's network"+withheld)
	case mode == "none":
		c.out.Networks = []string{"none:" + c.out.Name} // no declared network has a colon
		c.unsupported(by, "the service reaches no other, but the egress rules decide what it reaches outside")
	default:
		c.unsupported(by, "there are no networks but the file's own, so the service is on the default one")
	}
	if len(c.out.Networks) == 0 {
		c.out.Networks = []string{defaultNetwork}
	}
	return nil
}

// dependencies fills in After, from depends_on and from the keys that imply it.
func (c *member) dependencies(members map[string]*member) error {
	c.out.After = make(map[string]sandbox.Condition)
	await := func(name string, condition sandbox.Condition, by setting) error {
		if members[name] == nil {
			return by.errorf("names the service %.100q, which no file has; correct the name", name)
		}
		c.out.After[name] = cmp.Or(c.out.After[name], condition, sandbox.ServiceStarted)
		return nil
	}
	for _, name := range slices.Sorted(maps.Keys(c.config.DependsOn)) {
		d, by := c.config.DependsOn[name], c.by.key("depends_on").key(name)
		if !d.Required && members[name] == nil {
			continue
		} else if err := await(name, sandbox.Condition(d.Condition), by); err != nil {
			return err
		}
		if !d.Required && name != c.out.NetworkOf {
			c.out.Optional = append(c.out.Optional, name)
		}
		if d.Restart {
			c.unsupported(by.key("restart"), "services start and stop together, never one alone")
		}
	}
	for i, link := range c.config.Links {
		name, alias, _ := strings.Cut(link, ":")
		if err := await(name, sandbox.ServiceStarted, c.by.key("links").item(i)); err != nil {
			return err
		}
		members[name].addHosts(alias)
	}
	if strings.HasPrefix(c.config.NetworkMode, "service:") {
		return await(c.out.NetworkOf, sandbox.ServiceStarted, c.by.key("network_mode"))
	}
	return nil
}

// connect returns the services, each after those that it awaits. The library's search for cycles takes exponential time.
func connect(members map[string]*member) ([]services.Service, error) {
	names := slices.Sorted(maps.Keys(members))
	for _, name := range names {
		if err := members[name].dependencies(members); err != nil {
			return nil, err
		}
	}
	var ordered []services.Service
	placed := make(map[string]bool)
	var visit func(name string, through []string) error
	visit = func(name string, through []string) error {
		c := members[name]
		if i := slices.Index(through, name); i >= 0 {
			return c.by.errorf("waits for itself (%s, %s); remove one of those dependencies", strings.Join(through[i:], ", "), name)
		} else if placed[name] {
			return nil
		}
		through = append(slices.Clip(through), name)
		for _, before := range slices.Sorted(maps.Keys(c.out.After)) {
			if err := visit(before, through); err != nil {
				return err
			}
		}
		if owner := members[c.out.NetworkOf]; owner != nil {
			c.out.NetworkOf, c.out.Networks = cmp.Or(owner.out.NetworkOf, owner.out.Name), owner.out.Networks
		}
		c.out.Hosts = sortedSet(c.out.Hosts)
		ordered, placed[name] = append(ordered, c.out), true
		return nil
	}
	for _, name := range names {
		if err := visit(name, nil); err != nil {
			return nil, err
		}
	}
	return ordered, nil
}

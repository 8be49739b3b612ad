package services

import (
	"maps"
	"slices"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// Select returns the part of p that runs, with its findings: main, the services in run, and all that those depend on.
// A nil run stands for every service that has no profile or an active one.
func (p Project) Select(main string, run []string) (Project, error) {
	byName := make(map[string]Service, len(p.Services))
	wanted := append([]string{main}, run...)
	for _, s := range p.Services {
		byName[s.Name] = s
		if run == nil && p.active(s) {
			wanted = append(wanted, s.Name)
		}
	}
	chosen := make(map[string]bool)
	for i := 0; i < len(wanted); i++ {
		s, ok := byName[wanted[i]]
		if !ok {
			return Project{}, sandbox.Errorf(sandbox.Invalid, "the Compose files have no service %q; name one of %q", wanted[i], slices.Sorted(maps.Keys(byName)))
		} else if chosen[s.Name] {
			continue
		}
		chosen[s.Name] = true
		for name := range s.After {
			if !slices.Contains(s.Optional, name) || p.active(byName[name]) {
				wanted = append(wanted, name)
			}
		}
	}
	p.Services = slices.DeleteFunc(slices.Clone(p.Services), func(s Service) bool { return !chosen[s.Name] })
	for i, s := range p.Services {
		p.Services[i].After = maps.Clone(s.After)
		maps.DeleteFunc(p.Services[i].After, func(name string, _ sandbox.Condition) bool { return !chosen[name] })
	}
	p.Findings = slices.DeleteFunc(slices.Clone(p.Findings), func(f Finding) bool { return f.Service != "" && !chosen[f.Service] })
	p.Findings = slices.CompactFunc(p.Findings, func(a, b Finding) bool { // services that share a build share its findings
		a.Service = b.Service
		return a == b
	})
	return p, nil
}

func (p Project) active(s Service) bool {
	return len(s.Profiles) == 0 || slices.ContainsFunc(p.Profiles, func(on string) bool { return on == "*" || slices.Contains(s.Profiles, on) })
}

package overlay

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/environment"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// service is what is deployed, or left to the baseline, as one: Services and workloads that selectors join.
// Any of their names stands for it.
type service []object

func servicesOf(objects []object) (services []service) {
	for _, o := range objects {
		if o.pod == nil && o.service == nil {
			continue
		}
		var joined service
		services = slices.DeleteFunc(services, func(s service) bool {
			related := slices.ContainsFunc(s, func(member object) bool { return o.selects(member) || member.selects(o) })
			if related {
				joined = append(joined, s...)
			}
			return related
		})
		services = append(services, append(joined, o))
	}
	return services
}

func (s service) has(name string) bool {
	return slices.ContainsFunc(s, func(o object) bool { return o.name == name })
}

// names are those of its Services, or that of its workload if it has none.
func (s service) names() (names []string) {
	for _, o := range s {
		if o.service != nil || len(s) == 1 {
			names = append(names, o.name)
		}
	}
	return names
}

func checkNames(r environment.Release, objects []object) error {
	services := servicesOf(objects)
	for i, name := range slices.Concat(r.Only, slices.Sorted(maps.Keys(r.Spec.Services))) {
		if slices.ContainsFunc(services, func(s service) bool { return s.has(name) }) {
			continue
		}
		field, known := "services", []string(nil)
		if i < len(r.Only) {
			field = "only"
		}
		for _, s := range services {
			known = append(known, s.names()...)
		}
		slices.Sort(known)
		return sandbox.Invalid.At(field, "the application has no Service or workload named %.80q; name one of: %.500s", name, strings.Join(known, ", "))
	}
	return nil
}

// comparison decides which services an overlay has of its own.
type comparison struct {
	release environment.Release
	base    record
	sources map[string]string
	// asBaseline are the objects that the overlay's code would give in the baseline's place. Whatever a chart
	// makes of the facts, in a checksum or in base64, is the same in them as in the baseline's.
	asBaseline map[string]object
	notices    []string
}

func compare(in Input, base record) (*comparison, error) {
	c := &comparison{release: in.Release, base: base}
	if len(in.Release.Only) > 0 {
		return c, nil
	}
	var err error
	if c.sources, err = sourceDigests(in.Release); err != nil {
		return nil, err
	}
	manifests, err := in.Render(base.Facts)
	if err != nil {
		return nil, fmt.Errorf("render it in the baseline's place: %w", err)
	}
	objects, err := readObjects(manifests)
	c.asBaseline = byKey(objects)
	return c, err
}

func byKey(objects []object) map[string]object {
	index := make(map[string]object)
	for _, o := range objects {
		index[o.key()] = o
	}
	return index
}

func (c *comparison) isChanged(s service) bool {
	switch {
	case slices.ContainsFunc(s, func(o object) bool { return o.service != nil && c.base.Objects[o.key()] == "" }):
		return true // nobody else has it
	case c.release.Login != nil && s[0].kind == "Job" && len(c.release.Only) == 0:
		return true // a database of its own needs its migrations
	case len(c.release.Only) > 0:
		return slices.ContainsFunc(c.release.Only, s.has)
	}
	listed := false
	for name, sum := range c.sources {
		if s.has(name) && sum != c.base.Sources[name] {
			return true
		}
		listed = listed || s.has(name)
	}
	return !listed && c.differs(s)
}

func (c *comparison) differs(s service) bool {
	keys := make(map[string]bool)
	for _, o := range s {
		if _, found := c.asBaseline[o.key()]; !found {
			return true
		}
		include(keys, c.asBaseline, o.key())
	}
	for key := range keys {
		if c.asBaseline[key].digest != c.base.Objects[key] {
			return true
		}
	}
	if !slices.ContainsFunc(s, func(o object) bool { return !slices.Equal(o.images(), c.asBaseline[o.key()].images()) }) {
		return false
	}
	c.notices = append(c.notices, fmt.Sprintf("%s is deployed because its image is named after the commit or the branch. To deploy it only when its files change, list them under services.", s.names()[0]))
	return true
}

// include adds an object's key, and those of what it mounts.
func include(keys map[string]bool, objects map[string]object, key string) {
	if !keys[key] {
		keys[key] = true
		for _, mounted := range objects[key].mounts() {
			include(keys, objects, mounted)
		}
	}
}

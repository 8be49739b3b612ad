package config

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/environment"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

const environmentKey = "environment"

// Environment returns the block environment, if the file has one. Parse has checked it.
func (f File) Environment() (_ environment.Spec, found bool) { return f.block.spec, f.block.at != nil }

// EnvironmentAt returns where a key of the block stands, such as database.dump, or else the nearest above it that is there.
func (f File) EnvironmentAt(key string) Position { return f.block.position(key) }

// block is what the key environment holds.
type block struct {
	spec environment.Spec
	// at has where each key stands, by its path. The block's own is "".
	at map[string]Position
}

// position also takes the API's names, which end in their units.
func (b block) position(key string) Position {
	key = strings.TrimSuffix(strings.TrimSuffix(key, "_seconds"), "_bytes")
	for key != "" && !b.at[key].InFile() {
		key = key[:max(0, strings.LastIndexByte(key, '.'))]
	}
	return b.at[key]
}

// field is a key within the block: the one source of what is read and of what the schema describes.
type field struct {
	name, doc string
	form
}

// form reads one kind of value into its place. key is the value's path.
type form struct {
	schema schema
	read   func(n node, key string) error
}

func (b *block) fields() []field {
	s := &b.spec
	return []field{
		{"chart", "The directory of a Helm chart. A cluster needs one of chart, kustomize and manifests.", single(&s.Chart, asPath)},
		{"values_files", "Files of the chart's values. A later one wins.", several(&s.ValuesFiles, asPath)},
		{"values", "Values of the chart, over those of the files. ${commit}, ${url} and the like are filled in.", valuesForm(&s.Values)},
		{"kustomize", "The directory of a kustomization.", single(&s.Kustomize, asPath)},
		{"manifests", "Files or directories of plain manifests.", several(&s.Manifests, asPath)},
		{"images", "Images to use in place of others, by the others' names without a tag.", named(&s.Images, func(into *string) form { return single(into, asText) })},
		{"run", "Without a cluster, a shell command that serves the application on $PORT.", single(&s.Run, asText)},
		{"compose", "Without a cluster, a Compose file.", single(&s.Compose, asPath)},
		{"routes", "Where requests go, each as SERVICE:PORT or with keys. The default is the only port of the only service.", b.routesForm()},
		{"database", "A PostgreSQL database of its own. With true it starts empty.", b.databaseForm()},
		{"ttl", "How long after its last update it is removed. More than the default needs approval.", single(&s.TTLSeconds, asSeconds)},
		{"idle", "How long it may have no request before it sleeps, or never.", single(&s.IdleSeconds, asIdle)},
		{"awake", "The hours outside which it sleeps, such as Mon-Fri 08:00-19:00 Europe/Berlin.", single(&s.Awake, asText)},
		{"quota", "Bounds on all its pods together. More than the default needs approval.", b.record(quotaFields(&s.Quota))},
		{"timeout", "How long a rollout may take.", single(&s.TimeoutSeconds, asSeconds)},
		{"wait_for_images", "Takes a missing image for one that is still being built, until the timeout.", switchForm(&s.WaitForImages)},
		{"provider", "The operator's provider of an API server or a cluster for it alone. It needs approval.", single(&s.Provider, asText)},
		{"baseline", "The branch whose environment runs the services that others have not changed. It needs approval.", single(&s.Baseline, asText)},
		{"services", "With a baseline, globs of the files that each service is built from.", named(&s.Services, func(into *[]string) form { return several(into, asText) })},
		{"allow", "On a cluster, the RANGE:PORT that trusted code may reach. They need approval.", several(&s.Allow, asText)},
		{"secrets", "On a cluster, the operator's Secrets to copy in for trusted code. They need approval.", several(&s.Secrets, asText)},
	}
}

func quotaFields(q *environment.Quota) []field {
	return []field{
		{"cpus", "Such as 4 or 0.5.", single(&q.CPUs, asCPUs)},
		{"memory", "Such as 8G.", single(&q.MemoryBytes, asBytes)},
		{"disk", "Such as 20G.", single(&q.DiskBytes, asBytes)},
		{"pods", "How many may run at once.", single(&q.Pods, asCount)},
	}
}

func parseEnvironment(n node) (block, error) {
	if n.shape == null {
		return block{}, nil
	}
	b := block{at: map[string]Position{"": n.key.at}}
	isVariable := func(item node) bool { return item.key.text == strings.ToUpper(item.key.text) }
	if n.shape != mapping || len(n.items) > 0 && !slices.ContainsFunc(n.items, func(item node) bool { return !isVariable(item) || b.knows(item.key.text) }) {
		return b, n.key.at.errorf("environment describes an application, with keys such as chart or run; variables go under env")
	} else if err := b.record(b.fields()).read(n, ""); err != nil {
		return b, err
	} else if err := environment.CheckSpec(b.spec); err != nil {
		return b, b.position(sandbox.FieldOf(err)).errorf("%v", err)
	}
	return b, nil
}

func (b *block) knows(key string) bool {
	return slices.ContainsFunc(b.fields(), func(f field) bool { return fold(f.name) == fold(key) })
}

// record reads keys that are known beforehand. One with no value is left out.
func (b *block) record(fields []field) form {
	var names []string
	properties := make(map[string]schema)
	for _, f := range fields {
		names, properties[f.name] = append(names, f.name), schema{Description: f.doc, AnyOf: []schema{f.schema, {Type: []string{"null"}}}}
	}
	return form{schema{Type: []string{"object"}, Properties: properties, Patterned: anchors(), Additional: new(false)}, func(n node, key string) error {
		if n.shape != mapping {
			return n.at.errorf("%s takes keys with values: %s", key, strings.Join(names, ", "))
		}
		lines := make(map[int]int)
		for _, item := range n.items {
			i := slices.IndexFunc(names, func(name string) bool { return fold(name) == fold(item.key.text) })
			switch line, twice := lines[i]; {
			case strings.HasPrefix(item.key.text, "x-"):
				continue
			case i < 0:
				return unknownField(*item.key, key, names)
			case twice:
				return twiceError(*item.key, line)
			}
			if lines[i] = item.key.at.Line; item.shape == null {
				continue
			}
			inner := strings.TrimPrefix(key+"."+names[i], ".")
			b.at[inner] = item.key.at
			if err := fields[i].read(item, inner); err != nil {
				return err
			}
		}
		return nil
	}}
}

func unknownField(k node, within string, names []string) error {
	name := fold(k.text)
	switch {
	case within != "":
		return k.at.errorf("%s has no key %.80q; %s", within, k.text, suggest(k.text, names))
	case name == "port":
		return k.at.errorf("environment has no key %.80q; give the port under routes, as in routes: 3000", k.text)
	case name == CPUs || name == Memory || name == Disk:
		return k.at.errorf("environment has no key %.80q; it goes under quota for a cluster, and at the top level for a local sandbox", k.text)
	case name == Image || name == Env || name == Setup || name == Start || name == Dockerfile || name == Mounts:
		return k.at.errorf("environment has no key %.80q; a local sandbox takes that from the top level, and a cluster from values or images", k.text)
	}
	return k.at.errorf("environment has no key %.80q; the nearest is %s", k.text, nearest(k.text, names))
}

func (b *block) databaseForm() form {
	seed, wanted := new(environment.Seed), true
	keys, word := b.record([]field{
		{"template", "A database of the server to copy, which the operator has listed. It needs approval.", single(&seed.Template, asText)},
		{"dump", "A file of SQL, as pg_dump writes it.", single(&seed.Dump, asPath)},
		{"fixture", "A shell command that runs once, in the environment. Beside a template or a dump, it is only for a fork.", single(&seed.Fixture, asText)},
		{"fixture_in", "The workload or Compose service that runs the fixture. The default is that of the first route.", single(&seed.FixtureIn, asText)},
	}), switchForm(&wanted)
	return form{schema{AnyOf: []schema{keys.schema, word.schema}}, func(n node, key string) error {
		switch {
		case n.shape == mapping:
			b.spec.Database = seed
			return keys.read(n, key)
		case word.read(n, key) != nil:
			return n.at.errorf("database takes one of template, dump and fixture, as in {dump: db/seed.sql}, or true for an empty one")
		case wanted:
			b.spec.Database = seed
		}
		return nil
	}}
}

func (b *block) routesForm() form {
	route := func(r *environment.Route) form {
		return b.record([]field{
			{"service", "A Service of the cluster, or a service of the Compose file.", single(&r.Service, asText)},
			{"port", "The default is its only one.", single(&r.Port, asCount)},
			{"path", "A prefix of whole segments. The default is /.", single(&r.Path, asText)},
			{"subdomain", "Serves it at SUBDOMAIN--NAME, and not at NAME.", single(&r.Subdomain, asText)},
		})
	}
	one := schema{AnyOf: []schema{route(new(environment.Route)).schema, {Type: []string{"string", "integer"}}}}
	return form{schema{AnyOf: append(one.AnyOf, schema{Type: []string{"array"}, Items: &one})}, func(n node, key string) error {
		for _, item := range n.asList() {
			var r environment.Route
			var err error
			if text, isShort := shortRoute(item); !isShort {
				err = route(&r).read(item, key)
			} else if r, err = parseRoute(text); err != nil {
				err = item.at.errorf("%v", err)
			}
			if b.spec.Routes = append(b.spec.Routes, r); err != nil {
				return err
			} else if err := environment.CheckSpec(environment.Spec{Run: "-", Routes: b.spec.Routes}); err != nil { // now, to blame this one
				return item.at.errorf("%v", err)
			}
		}
		return nil
	}}
}

// shortRoute also takes web: 80, which YAML reads as a key with a value.
func shortRoute(n node) (text string, isShort bool) {
	if n.shape != mapping || len(n.items) != 1 {
		return n.text, n.shape == scalar
	}
	only := n.items[0]
	isKey := slices.ContainsFunc([]string{"service", "port", "path", "subdomain"}, func(key string) bool { return distance(fold(only.key.text), key) <= 1 })
	return only.key.text + ":" + only.text, !isKey && only.text != "" && strings.Trim(only.text, digits) == ""
}

// parseRoute reads [SERVICE][:PORT][/PATH], or a lone port.
func parseRoute(text string) (r environment.Route, err error) {
	place, prefix, hasPath := strings.Cut(strings.TrimSpace(text), "/")
	service, port, hasPort := strings.Cut(place, ":")
	if strings.Trim(service, digits) == "" && !hasPort {
		service, port, hasPort = "", service, service != "" || !hasPath
	}
	if r.Service = service; hasPath {
		r.Path = "/" + prefix
	}
	if hasPort {
		r.Port, err = strconv.Atoi(port)
	}
	if err != nil || hasPort && r.Port < 1 || service != "" && strings.Trim(service, digits) == "" {
		return r, fmt.Errorf("the route %.80q is not valid; write one such as web:80, api:8080/api or 3000", text)
	}
	return r, nil
}

// asPath drops a leading ./ and a last slash.
var asPath = kind[string]{asText.schema, func(text string) (string, error) {
	text, err := asText.parse(text)
	if strings.Contains(text, "://") {
		return text, err
	}
	return path.Clean(cmp.Or(text, ".")), err
}}

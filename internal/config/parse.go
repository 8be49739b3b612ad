package config

import (
	"slices"
	"strconv"
	"strings"
)

// The keys that only the top level has.
const (
	versionKey  = "version"
	profilesKey = "profiles"
)

// Parse reads the contents of a file. Its error is an [*Error].
func Parse(name string, data []byte) (File, error) {
	f := File{Name: name}
	top, err := readDocument(name, data)
	if err != nil {
		return f, err
	}
	// The version comes first, since a newer file has keys that are unknown here.
	for _, item := range top.items {
		if item.key == nil || fold(item.key.text) != versionKey {
			continue
		}
		if n, err := strconv.ParseFloat(item.text, 64); err == nil && n > Version {
			return f, item.at.errorf("the file is of version %.20s, and this Paddock reads version %d; upgrade Paddock", item.text, Version)
		} else if n != Version {
			return f, item.at.errorf("the version is not valid; write version: %d", Version)
		}
	}
	if f.top, err = parseLayer(top, versionKey, profilesKey, environmentKey); err != nil {
		return f, err
	}
	for _, item := range top.items {
		switch fold(item.key.text) {
		case profilesKey:
			f.profiles, err = parseProfiles(item)
		case environmentKey:
			f.block, err = parseEnvironment(item)
		}
		if err != nil {
			return f, err
		}
	}
	return f, nil
}

// ProfileName is the spelling under which a profile is known.
func ProfileName(text string) string { return strings.ToLower(text) }

func parseProfiles(n node) (profiles []layer, err error) {
	if n.shape != mapping && n.shape != null {
		return nil, n.at.errorf("profiles takes names, each with its keys indented below it")
	} else if len(n.items) > maxProfiles {
		return nil, n.key.at.errorf("there are %d profiles; the limit is %d", len(n.items), maxProfiles)
	}
	for _, item := range n.items {
		name := ProfileName(item.key.text)
		if name == "" || len(name) > 63 || strings.Trim(item.key.text, letters+digits+"._-") != "" {
			return nil, item.key.at.errorf("the profile name %.80q is not valid; use up to 63 letters, digits, dots, hyphens and underscores", item.key.text)
		} else if i := slices.IndexFunc(profiles, func(p layer) bool { return p.name == name }); i >= 0 {
			return nil, twiceError(*item.key, profiles[i].at.Line)
		}
		p, err := parseLayer(item)
		if err != nil {
			return nil, err
		}
		p.name, p.at = name, item.key.at
		profiles = append(profiles, p)
	}
	return profiles, nil
}

// parseLayer leaves the keys named in others to its caller.
func parseLayer(n node, others ...string) (layer, error) {
	l := layer{at: n.at, replaces: make(map[string]bool)}
	if n.shape != mapping && n.shape != null {
		return l, n.at.errorf("keys with values belong here; write lines such as memory: 2G, with a space after the colon")
	}
	known, keyLines, slotLines := keys(), make(map[string]int), make(map[string]int)
	for _, item := range n.items {
		if strings.HasPrefix(item.key.text, "x-") { // a place for anchors
			continue
		}
		name := fold(item.key.text)
		if name == "mount" { // as the flag is called
			name = Mounts
		}
		if line, twice := keyLines[name]; twice {
			return l, twiceError(*item.key, line)
		} else if keyLines[name] = item.key.at.Line; slices.Contains(others, name) {
			continue
		}
		i := slices.IndexFunc(known, func(k key) bool { return fold(k.name) == name })
		if i < 0 {
			return l, unknownKey(*item.key, others)
		}
		k := known[i]
		settings, err := k.read(item)
		if err != nil {
			return l, err
		}
		for _, s := range settings {
			if line, twice := slotLines[s.slot()]; twice && s.Name != "" {
				return l, twiceError(node{at: s.At, text: s.Name}, line)
			}
			slotLines[s.slot()] = s.At.Line
		}
		l.settings, l.replaces[k.name] = append(l.settings, settings...), k.shape != mapping || item.shape == null
	}
	return l, l.settings.checkRivals()
}

func unknownKey(k node, others []string) error {
	name := fold(k.text)
	if why := refusal(name); why != "" {
		return k.at.errorf("%.80q is refused: %s", k.text, why)
	} else if name == versionKey || name == profilesKey {
		return k.at.errorf("%s belongs at the top level; move it there", name)
	} else if name == environmentKey {
		return k.at.errorf("environment belongs at the top level; move it there, or put variables under env")
	}
	var names []string
	for _, known := range keys() {
		names = append(names, known.name)
	}
	return k.at.errorf("the key %.80q is unknown; the nearest is %s", k.text, nearest(k.text, append(names, others...)))
}

// read returns a setting for the value of k, or for each of its items.
func (k key) read(n node) (settings Settings, err error) {
	items, named := n.asList(), k.shape == mapping && n.shape == mapping
	if named {
		items = n.items
	}
	if k.shape == scalar && n.shape > scalar {
		return nil, n.at.errorf("%s takes one value; write it after the colon", k.name)
	} else if len(items) > k.maxItems() {
		return nil, n.key.at.errorf("%s has %d items; the limit is %d", k.name, len(items), k.maxItems())
	}
	for _, item := range items {
		s := Setting{Key: k.name, Value: item.text, At: item.at}
		if named {
			s.Name, s.At = item.key.text, item.key.at
		} else if k.shape == scalar {
			s.Value, s.At = strings.TrimSpace(s.Value), n.key.at
		}
		switch {
		case named && s.Name == "":
			return nil, s.At.errorf("%s: a name is empty; write KEY: VALUE", k.name)
		case named && item.shape == null && k.name == Env:
			return nil, s.At.errorf(`env: %.80q has no value; write "" for an empty one, or name it under pass_env to copy the caller's`, s.Name)
		case item.shape == null:
			return nil, s.At.errorf("%s: a value is missing; give one, or remove the item", k.name)
		case item.shape != scalar && k.name == Secrets:
			return nil, item.at.errorf("secrets: %s", secretForm)
		case item.shape != scalar && k.name == Allow:
			return nil, item.at.errorf(`allow: a rule belongs here; write one such as db.example.com:5432, with no space, and put quotes around "[2001:db8::1]:443"`)
		case item.shape != scalar:
			return nil, item.at.errorf(`%s: text belongs here; put quotes around a value that has ": " or starts with { or [`, k.name)
		case strings.ContainsRune(s.Value, 0):
			return nil, item.at.errorf("%s: a value cannot hold NUL; remove it", k.name)
		}
		if err := k.value.parse(&s); err != nil {
			return nil, item.at.errorf("%s: %v", k.name, err)
		}
		settings = append(settings, s)
	}
	return settings, nil
}

func (k key) maxItems() int {
	if k.name == Mounts || k.name == Metadata || k.name == AddHosts || k.name == Secrets {
		return 64 // as the daemon has it
	}
	return maxItems
}

package compose

import (
	"maps"
	"path"
	"slices"

	"github.com/compose-spec/compose-go/v2/override"
	"github.com/compose-spec/compose-go/v2/transform"
)

// extender resolves the extends of one document.
type extender struct {
	*load
	scope scope
	// files are the others that it has read, with their relative paths already from the scope's directory.
	files map[string]*base
}

// base is a document whose services may be extended.
type base struct {
	*document
	// dir is its own, from the scope's.
	dir string
}

func (l *load) extend(s scope, d *document) error {
	e := extender{l, s, make(map[string]*base)}
	for _, name := range slices.Sorted(maps.Keys(mapping(d.dict["services"]))) {
		if err := e.resolve(&base{d, "."}, name, 0); err != nil {
			return err
		}
	}
	return nil
}

// resolve replaces a service with its merge over the one that it extends.
func (e extender) resolve(in *base, name string, depth int) error {
	service, at := mapping(mapping(in.dict["services"])[name]), in.at.key("services").key(name)
	extends, ok := service["extends"]
	if !ok {
		return nil
	}
	by := setting{property: "services." + name, at: at}.key("extends")
	parent, isName := extends.(string)
	if !isName {
		parent, isName = mapping(extends)["service"].(string)
	}
	file, hasFile := mapping(extends)["file"].(string)
	switch {
	case !isName || !hasFile && len(mapping(extends)) > 1 || len(mapping(extends)) > 2:
		return by.errorf("is not a service's name, or a mapping with service and perhaps file; write one of those")
	case depth >= maxNesting:
		return by.errorf("leads back to itself, or is nested more than %d deep; remove it", maxNesting)
	}
	source := in
	if hasFile {
		var err error
		if source, err = e.file(from(in.dir, file), by); err != nil {
			return err
		}
	}
	if mapping(mapping(source.dict["services"])[parent]) == nil {
		return by.errorf("names the service %.100q, which its file lacks; correct the name", parent)
	} else if err := e.resolve(source, parent, depth+1); err != nil {
		return err
	}
	under, err := e.clone(mapping(source.dict["services"])[parent], by.at)
	if err != nil {
		return err
	}
	in.drop(mapping(under), "services", name)
	delete(service, "extends")
	merged, err := override.ExtendService(mapping(under), service)
	if err != nil {
		return by.errorf("cannot be merged: %.200v; give each key one form in both services", err)
	}
	mapping(in.dict["services"])[name] = merged
	if parts := in.at.key("services").parts; parts != nil {
		parts[name] = at.over(source.at.key("services").key(parent))
	}
	return nil
}

// file reads a file by its path from the scope's directory.
func (e extender) file(name string, by setting) (*base, error) {
	if b, ok := e.files[name]; ok {
		return b, nil
	}
	documents, err := e.documents(e.scope, reference{name: from(e.scope.dir, name), by: by})
	if err != nil {
		return nil, err
	}
	b := &base{&document{model: model{dict: make(map[string]any)}}, path.Dir(name)}
	for _, d := range documents {
		d.drop(b.dict)
		b.at, b.dropped = d.at.over(b.at), d.dropped
		if b.dict, err = override.Merge(b.dict, d.dict); err != nil {
			return nil, b.at.blame(err)
		}
	}
	if b.dict, err = transform.Canonical(b.dict, false); err != nil {
		return nil, b.at.blame(err)
	}
	rebase(b.dict, b.dir)
	e.files[name] = b
	return b, nil
}

// clone copies a value, since a merge changes what it merges into.
func (e extender) clone(value any, at place) (_ any, err error) {
	switch v := value.(type) {
	case map[string]any:
		dict := make(map[string]any, len(v))
		for key, part := range v {
			if dict[key], err = e.clone(part, at); err != nil {
				return nil, err
			}
		}
		value = dict
	case []any:
		items := make([]any, len(v))
		for i, part := range v {
			if items[i], err = e.clone(part, at); err != nil {
				return nil, err
			}
		}
		value = items
	case string:
		if err := e.spend(bytesMade, len(v), at); err != nil {
			return nil, err
		}
	}
	return value, e.spend(valuesMade, 1, at)
}

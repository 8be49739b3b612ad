package compose

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"path"
	"reflect"
	"slices"

	"github.com/compose-spec/compose-go/v2/loader"
	"github.com/compose-spec/compose-go/v2/override"
	"github.com/compose-spec/compose-go/v2/schema"
	"github.com/compose-spec/compose-go/v2/transform"
	"github.com/compose-spec/compose-go/v2/types"
	"github.com/compose-spec/compose-go/v2/validation"
)

// model is a project as plain values, and where they are written.
type model struct {
	dict map[string]any
	at   place
}

// model merges the files of a scope. The result is valid and canonical, and its relative paths are from the scope's directory.
func (l *load) model(ctx context.Context, s scope, files []reference) (model, error) {
	var documents []document
	var incomplete error
	for _, file := range files {
		if err := l.adoptName(s, file); err != nil {
			return model{}, err
		}
	}
	for _, file := range files {
		more, err := l.documents(s, file)
		if errors.Is(err, errIncomplete) {
			incomplete = err // the others may be missing too
		} else if err != nil {
			return model{}, err
		}
		documents = append(documents, more...)
	}
	if incomplete != nil {
		return model{}, incomplete
	}
	m := model{dict: make(map[string]any)}
	for _, d := range documents {
		delete(d.dict, "version")
		if err := cmp.Or(context.Cause(ctx), l.spend(valuesMerged, l.spent[valuesMade]+8*l.spent[portsMade], d.at)); err != nil {
			return model{}, err
		} else if err := l.include(ctx, s, &d); err != nil {
			return model{}, err
		} else if err := l.extend(s, &d); err != nil {
			return model{}, err
		}
		d.drop(m.dict)
		if err := m.merge(d.model); err != nil {
			return model{}, m.at.blame(err)
		}
	}
	_, err := transform.SetDefaultValues(m.dict)
	if err = cmp.Or(err, validation.Validate(m.dict)); err != nil {
		return model{}, m.at.blame(err)
	}
	return m, nil
}

// adoptName takes the project's name from a file ahead of the rest, which may use it as a variable.
func (l *load) adoptName(s scope, r reference) error {
	if l.named || len(s.within) > 0 {
		return nil
	}
	r.optional, r.by = true, setting{} // documents reports what is wrong with it
	name, text, err := l.read(r)
	if err != nil {
		return err
	}
	tops, err := parse(name, text)
	for _, top := range tops {
		for pair := range slices.Chunk(top.Content, 2) {
			if len(pair) == 2 && pair[0].Value == "name" {
				by := setting{property: "name", at: place{file: name, line: pair[1].Line, column: pair[1].Column}}
				written, err := l.interpolate(s, pair[1].Value, by)
				if err != nil {
					return err
				}
				l.name = cmp.Or(loader.NormalizeProjectName(written), l.name)
			}
		}
	}
	return err
}

// merge takes the steps of the library's own loader.
func (m *model) merge(over model) (err error) {
	m.at = over.at.over(m.at)
	if m.dict, err = override.Merge(m.dict, over.dict); err != nil {
		return err
	} else if m.dict, err = override.EnforceUnicity(m.dict); err != nil {
		return err
	} else if err = schema.Validate(m.dict); err != nil {
		return err
	} else if m.dict, err = transform.Canonical(m.dict, false); err != nil {
		return err
	}
	m.dict, err = override.EnforceUnicity(loader.OmitEmpty(m.dict))
	return err
}

// include lays a document over the projects that it includes.
func (l *load) include(ctx context.Context, s scope, d *document) error {
	by := setting{at: d.at}.key("include")
	entries, ok := d.dict["include"].([]any)
	if !ok && d.dict["include"] != nil {
		return by.errorf("must be a list; start each file's line with a dash")
	}
	delete(d.dict, "include")
	for i, entry := range entries {
		if name, ok := entry.(string); ok {
			entry = map[string]any{"path": name}
		}
		var config types.IncludeConfig
		if err := loader.Transform(entry, &config); err != nil || len(config.Path) == 0 {
			return by.item(i).errorf("names no file; give a path, or a mapping with path, project_directory and env_file")
		}
		for key := range mapping(entry) {
			if key != "path" && key != "project_directory" && key != "env_file" {
				return by.item(i).key(key).errorf("is not a key of include; write path, project_directory or env_file")
			}
		}
		m, err := l.included(ctx, s, config, by.item(i))
		if err != nil {
			return err
		}
		delete(m.dict, "name")
		d.drop(m.dict)
		for section, resources := range m.dict { // a file that is reached twice must not be merged with itself
			maps.DeleteFunc(mapping(resources), func(name string, r any) bool { return reflect.DeepEqual(r, mapping(d.dict[section])[name]) && r != nil })
		}
		d.at = d.at.over(m.at)
		if d.dict, err = override.Merge(m.dict, d.dict); err != nil {
			return d.at.blame(err)
		}
	}
	return nil
}

func (l *load) included(ctx context.Context, s scope, config types.IncludeConfig, by setting) (model, error) {
	dir := path.Dir(config.Path[0])
	if config.ProjectDirectory != "" {
		dir = config.ProjectDirectory
	}
	inner := scope{dir: from(s.dir, dir), env: maps.Clone(s.env), within: append(slices.Clip(s.within), by.at.file)}
	if err := l.spend(valuesMerged, len(s.env), by.at); err != nil {
		return model{}, err
	}
	var files []reference
	for _, name := range config.Path {
		files = append(files, reference{name: from(s.dir, name), by: by})
		if name, _ := l.inCode(from(s.dir, name)); slices.Contains(inner.within, name) || len(inner.within) > maxNesting {
			return model{}, by.errorf("leads back to its own file, or is nested more than %d deep; remove it", maxNesting)
		}
	}
	envFiles := []reference{{name: from(inner.dir, ".env"), optional: true}}
	if len(config.EnvFile) > 0 {
		envFiles = nil
	}
	for _, name := range slices.Backward(config.EnvFile) { // the last wins
		if name != "/dev/null" {
			envFiles = append(envFiles, reference{name: from(s.dir, name), by: by.key("env_file")})
		}
	}
	for _, file := range envFiles {
		if err := l.dotEnv(inner, file); err != nil {
			return model{}, err
		}
	}
	m, err := l.model(ctx, inner, files)
	rebase(m.dict, dir)
	return m, err
}

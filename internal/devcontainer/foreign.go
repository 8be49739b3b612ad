package devcontainer

import (
	"fmt"
	"slices"

	"github.com/paddock-sandbox/paddock/internal/services"
)

// Label is the one in which an image carries settings.
const Label = "devcontainer.metadata"

// ReadLabel returns the settings in the value of an image's Label, and what in them is not applied.
func (f *File) ReadLabel(text string) (Metadata, []services.Finding, error) {
	r, err := f.foreignReader("the image's label "+Label, Label, []byte(text))
	if err != nil {
		return Metadata{}, nil, err
	}
	var all []Metadata
	for _, entry := range r.oneOrList(r.top) {
		var m Metadata
		origin := " of the image"
		if id := r.text(entry.member("id")); id != "" {
			origin = fmt.Sprintf(" of Feature %.200s", id)
		}
		r.foreignEntry(entry, &m, r.labelProperties(&m, origin), origin)
		all = append(all, m)
	}
	return Merge(all...), r.findings, r.err
}

// ReadFeature returns the settings in a devcontainer-feature.json that bear on the running sandbox, and what in them is not applied.
func (f *File) ReadFeature(id string, data []byte) (Metadata, []services.Finding, error) {
	r, err := f.foreignReader(id+"/"+featureFile, "features."+id, data)
	if err != nil {
		return Metadata{}, nil, err
	}
	var m Metadata
	origin := " of Feature " + id
	r.foreignEntry(r.top, &m, r.featureProperties(&m, origin), origin)
	return m, r.findings, r.err
}

func (f *File) foreignReader(name, property string, data []byte) (*reader, error) {
	d, err := parse(name, data)
	if err != nil {
		return nil, err
	}
	d.top.name = property
	r := &reader{document: d, folders: f.folders, foreign: true}
	// These are for editors and for the Feature's own script, so what they say is no finding.
	for _, entry := range r.oneOrList(d.top) {
		entry.items = slices.DeleteFunc(entry.items, func(m *node) bool { return m.name == "customizations" || m.name == "options" })
	}
	r.substitute(d.top, r.local(func(string) (string, bool) { return "", false }))
	r.substitute(d.top, f.resolveID)
	return r, nil
}

// foreignEntry passes over what it does not know, which describes a Feature or is another tool's.
func (r *reader) foreignEntry(entry *node, m *Metadata, known properties, origin string) {
	known["entrypoint"] = func(n *node) {
		if privileged := entry.member("privileged"); privileged != nil && privileged.kind == kindTrue {
			r.unsupported(n, "is not run, since it counts on privileged mode")
		} else if r.text(n) != "" {
			m.Entrypoints = r.hooks(n, origin)
		}
	}
	for _, n := range r.members(entry) {
		if read := known[n.name]; read != nil && !absent(n) {
			read(n)
		}
	}
}

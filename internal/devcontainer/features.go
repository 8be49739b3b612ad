package devcontainer

import (
	"path"
	"slices"
	"strings"
)

const featureFile = "devcontainer-feature.json"

func (l *loader) features(n *node) {
	for _, m := range l.members(n) {
		f := Feature{ID: strings.TrimSpace(m.name), Options: make(map[string]string)}
		switch m.kind {
		case kindObject:
			f.Options = l.values(m)
		case kindString, kindNumber:
			f.Options["version"] = l.scalar(m)
		case kindFalse:
			l.unsupported(m, "is false, so it is not installed")
			continue
		case kindArray:
			l.fail(m, "must be an object of options, or a version")
		}
		if ref, err := ParseFeatureID(f.ID, path.Dir(l.name)); err != nil {
			l.refuse(m, "%v", err)
		} else if ref.Origin == InCode {
			l.localFeature(m, f.ID, ref.Resource)
		}
		l.file.Features = append(l.file.Features, f)
	}
}

// localFeature reports, with no build, what is missing from one and what of it will not be applied.
func (l *loader) localFeature(n *node, id, dir string) {
	data, found := l.read(n, path.Join(dir, featureFile))
	if !found {
		return
	}
	if names, _ := l.source.List(dir); !slices.Contains(names, "install.sh") { // it may be too large to read
		l.notFound(n, path.Join(dir, "install.sh"))
	}
	_, findings, err := l.file.ReadFeature(id, data)
	if err != nil {
		l.refuse(n, "%v", err)
	}
	for _, f := range findings {
		l.add(n, f)
	}
}

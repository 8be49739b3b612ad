package devcontainer

import (
	"path"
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
		host, _, nested := strings.Cut(f.ID, "/")
		switch {
		case host == "." || host == "..":
			l.localFeature(m, f.ID)
		case nested && host != "localhost" && !strings.ContainsAny(host, ".:"):
			l.refuse(m, "is not in a registry, at an https address or under ./; name it as REGISTRY/PATH:VERSION")
		}
		l.file.Features = append(l.file.Features, f)
	}
}

// localFeature reports, with no build, what is missing from one and what of it will not be applied.
func (l *loader) localFeature(n *node, id string) {
	dir := l.relative(n, id)
	if dir == "" {
		return
	}
	data, found := l.read(n, path.Join(dir, featureFile))
	if !found {
		return
	}
	l.read(n, path.Join(dir, "install.sh"))
	_, findings, err := l.file.ReadFeature(id, data)
	if err != nil {
		l.refuse(n, "%v", err)
	}
	for _, f := range findings {
		l.add(n, f)
	}
}

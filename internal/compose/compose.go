// Package compose reads Compose files into services and findings.
//
// compose-go's loader opens the files that a Compose file names, and expands ~ with its own process's HOME. So this package
// follows include, extends and env_file itself, through the request's Read, and uses only those parts of the library that are
// pure: interpolation, merging, the schema, the canonical forms and the types.
package compose

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/loader"
	"github.com/sirupsen/logrus"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/services"
)

// The library logs what it thinks of a file, which would let one fill the daemon's log.
func init() { logrus.SetOutput(io.Discard) }

// load is the state of one Load.
type load struct {
	request services.Request
	// top is the request's LocalFolder as a clean, absolute slash path.
	top  string
	name string
	// named is set if .env gives the name, which the files then cannot change.
	named    bool
	texts    map[string]string
	asked    map[string]bool
	findings []services.Finding
	spent    [len(limits)]int
}

// Load reads the files of r. It reads nothing else of this machine, and none of this process's variables.
func Load(ctx context.Context, r services.Request) (project services.Project, err error) {
	if len(r.Files) == 0 {
		return project, sandbox.Errorf(sandbox.Invalid, "no Compose file is named; give at least one")
	}
	// The library asserts the types of values that it merges before the schema has seen them.
	defer func() {
		if cause := recover(); cause != nil {
			project, err = services.Project{}, place{file: r.Files[0]}.errorf("a value is not of the form that its key takes (%.200v); correct it", cause)
		}
	}()
	l := &load{request: r, texts: make(map[string]string), asked: make(map[string]bool),
		top: path.Join("/", cmp.Or(strings.ReplaceAll(r.LocalFolder, `\`, "/"), "workspace"))}
	project, err = l.project(ctx)
	if err != nil && !errors.Is(err, errIncomplete) {
		return services.Project{}, err
	}
	project.Name, project.HostEnv = l.name, slices.Sorted(maps.Keys(l.asked))
	slices.SortStableFunc(l.findings, func(a, b services.Finding) int {
		return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line), cmp.Compare(a.Column, b.Column), cmp.Compare(a.Property, b.Property))
	})
	project.Findings = slices.Compact(l.findings)
	return project, nil
}

// errIncomplete ends a load for a reason that is already a fatal finding.
var errIncomplete = errors.New("a part of the project is missing")

func (l *load) project(ctx context.Context) (services.Project, error) {
	dir := path.Dir(l.request.Files[0])
	l.name = loader.NormalizeProjectName(path.Base(path.Join(l.top, dir)))
	if path.Clean(dir) == ".devcontainer" {
		l.name = loader.NormalizeProjectName(path.Base(l.top) + "_devcontainer")
	}
	root := scope{dir: dir, env: make(map[string]string)}
	if err := l.dotEnv(root, reference{name: path.Join(dir, ".env"), optional: true}); err != nil {
		return services.Project{}, err
	}
	if name := loader.NormalizeProjectName(root.env[projectVariable]); name != "" {
		l.name, l.named = name, true
	}
	var files []reference
	for i, name := range l.request.Files {
		files = append(files, reference{name: name, by: setting{property: fmt.Sprintf("dockerComposeFile[%d]", i)}})
	}
	m, err := l.model(ctx, root, files)
	if err != nil {
		return services.Project{}, err
	}
	all, err := l.convert(root, m)
	profiles := strings.FieldsFunc(root.env["COMPOSE_PROFILES"], func(r rune) bool { return r == ',' || r == ' ' })
	return services.Project{Services: all, Profiles: profiles}, err
}

// setting is a property, and where it is written.
type setting struct {
	property string
	at       place
	// service is set if it is a part of one.
	service string
}

func (s setting) key(name string) setting {
	return setting{strings.TrimPrefix(s.property+"."+name, "."), s.at.key(name), s.service}
}

func (s setting) item(i int) setting {
	return setting{fmt.Sprintf("%s[%d]", s.property, i), s.at.key(fmt.Sprint(i)), s.service}
}

func (s setting) errorf(format string, args ...any) error {
	return s.at.errorf("%.200s %s", s.property, fmt.Sprintf(format, args...))
}

func (l *load) find(s setting, f services.Finding) {
	f.Property, f.Service, f.File, f.Line, f.Column = s.property, s.service, s.at.file, s.at.line, s.at.column
	l.findings = append(l.findings, f)
}

func (l *load) unsupported(s setting, format string, args ...any) {
	l.find(s, services.Finding{Kind: services.Unsupported, Reason: fmt.Sprintf(format, args...)})
}

func (l *load) refuse(s setting, format string, args ...any) {
	l.find(s, services.Finding{Kind: services.Unsupported, Reason: fmt.Sprintf(format, args...), Fatal: true})
}

func (l *load) needsApproval(s setting, grant, reason string) {
	l.find(s, services.Finding{Kind: services.NeedsApproval, Grant: grant, Reason: reason})
}

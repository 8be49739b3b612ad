// Package devcontainer reads a devcontainer.json, and the settings that images and Features add to it.
// It reaches files and variables only through a Source, and is light enough for the CLI to import.
package devcontainer

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/services"
)

// How the grants begin whose settings are applied. With any other, the sandbox starts without the setting.
const (
	// VariableGrant is followed by the name of a variable of the host.
	VariableGrant = "env:"
	mountGrant    = "mount:"
	commandGrant  = "initializeCommand:"
)

// Source is the code, and the caller's machine as far as a devcontainer may know it.
type Source struct {
	Read services.Reader
	// List returns the names in a directory. Those of directories end with a slash.
	List func(dir string) ([]string, error)
	// LocalFolder is where the top of the code is on the caller's machine, written with slashes. It is never opened.
	LocalFolder string
	LookupEnv   func(string) (string, bool)
	// Compose is called only for Compose files that exist.
	Compose func(context.Context, services.Request) (services.Project, error)
}

// File is a valid devcontainer.json. Its paths in the code are from the top.
type File struct {
	Path string
	// Configuration is the file as standard JSON, with the variables resolved that do not depend on a sandbox.
	Configuration json.RawMessage
	Findings      []services.Finding

	// Unless a finding is fatal, one of Image, Build and Services is set.
	Image string
	Build *services.Build
	// Services are those that run, each after those that it depends on. Service names the main one.
	Services []services.Service
	Service  string

	Features     []Feature
	FeatureOrder []string
	Metadata     Metadata
	// Initialize is for the caller to run on its own machine, in LocalFolder.
	Initialize  []sandbox.Hook
	LocalFolder string
	// Workspace is where the top of the code lies in the sandbox, and Workdir is workspaceFolder.
	Workspace, Workdir string

	folders folders
	id      string
}

// Feature is one that the file asks for, with its options as text.
type Feature struct {
	ID      string
	Options map[string]string
}

// Load reads the file that name stands for; see Locate. It fails only if that is absent, is not JSON or
// has a value of the wrong type. Whatever else is amiss is a finding.
func Load(ctx context.Context, src Source, name string) (*File, error) {
	name, err := Locate(src, name)
	if err != nil {
		return nil, err
	}
	return loadAt(ctx, src, name)
}

func loadAt(ctx context.Context, src Source, name string) (*File, error) {
	data, err := readFile(src, name)
	if err != nil {
		return nil, err
	}
	d, err := parse(name, data)
	if err != nil {
		return nil, err
	} else if d.top.kind != kindObject {
		return nil, d.errorAt(0, `the file is not an object; write one such as {"image": "debian"}`)
	}
	if src.LookupEnv == nil {
		src.LookupEnv = func(string) (string, bool) { return "", false }
	}
	project, _ := ProjectOf(name)
	r := &reader{document: d, folders: folders{top: path.Clean(cmp.Or(src.LocalFolder, "/workspace")), project: project}}
	l := loader{reader: r, source: src, file: &File{Path: name, LocalFolder: r.folders.local()}}
	l.resolve()
	l.properties()
	l.origin(ctx)
	if err := cmp.Or(l.err, ctx.Err()); err != nil {
		return nil, err
	}
	l.file.Findings = append([]services.Finding{}, l.findings...)
	rank := func(f services.Finding) string { return strings.TrimPrefix(f.File, name) }
	slices.SortStableFunc(l.file.Findings, func(a, b services.Finding) int {
		return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(a.Line, b.Line), cmp.Compare(a.Column, b.Column))
	})
	return l.file, nil
}

// Grants returns what must be approved, sorted.
func (f *File) Grants() (grants []string) {
	for _, finding := range f.Pending(nil) {
		grants = append(grants, finding.Grant)
	}
	slices.Sort(grants)
	return slices.Compact(grants)
}

// Pending returns the findings that need a grant which is not among those approved.
func (f *File) Pending(approved []string) (pending []services.Finding) {
	for _, finding := range f.Findings {
		if finding.Kind == services.NeedsApproval && !slices.Contains(approved, finding.Grant) {
			pending = append(pending, finding)
		}
	}
	return pending
}

// Refusal is an error that has the fatal findings, or nil.
func (f *File) Refusal() error {
	const most = 10
	var causes []string
	for _, finding := range f.Findings {
		if finding.Fatal && len(causes) < most {
			causes = append(causes, Describe(finding))
		}
	}
	if len(causes) == 0 {
		return nil
	}
	return sandbox.Errorf(sandbox.Refused, "%s", strings.Join(causes, ". "))
}

// Applied reports whether a finding's setting takes effect once it is approved.
func Applied(f services.Finding) bool {
	return slices.ContainsFunc([]string{VariableGrant, mountGrant, commandGrant}, func(start string) bool { return strings.HasPrefix(f.Grant, start) })
}

// Place is FILE:LINE:COLUMN, as far as a finding has them.
func Place(f services.Finding) string {
	if f.Line == 0 {
		return f.File
	}
	return fmt.Sprintf("%s:%d:%d", f.File, f.Line, f.Column)
}

// Describe writes a finding as one line.
func Describe(f services.Finding) string {
	return strings.TrimPrefix(Place(f)+": "+f.Property+": "+f.Reason, ": ")
}

package e2b

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/internal/access"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// One of E2B's templates is a series of snapshots. Its id is its name, and a build's id is that of an edition.

// interpreterTemplate is what the code interpreter's SDK asks for.
const interpreterTemplate = "code-interpreter-v1"

// theirTemplates are E2B's own, with programs that are not public.
var theirTemplates = map[string]string{
	"mcp-gateway":  "install the MCP server with runCmd",
	"devcontainer": "create the sandbox with paddock create --devcontainer, and build from a snapshot of it",
}

func (s *Server) addTemplates() {
	s.addBuilds()
	s.addSnapshots()
	control(s, "POST /templates/tags", http.StatusCreated, s.assignTags)
	control(s, "DELETE /templates/tags", http.StatusNoContent, func(ctx context.Context, _ *http.Request, in untagging) (none, error) {
		return none{}, s.Manager.Untag(ctx, in.Name, in.Tags)
	})
	// As two patterns, /templates/aliases/NAME and /templates/NAME/tags would clash.
	s.route("GET /templates/{first}/{second}", s.byKey, func(w http.ResponseWriter, r *http.Request) error {
		if first, second := r.PathValue("first"), r.PathValue("second"); first == "aliases" {
			return s.findAlias(w, r, second)
		} else if second == "tags" {
			return s.listTags(w, r, first)
		}
		return statusError{http.StatusNotImplemented, sandbox.Errorf(sandbox.Unsupported, "Paddock does not serve E2B's route GET %.200s; its docs/e2b-templates.md lists what it does", r.URL.Path)}
	})
}

// fromTemplate fills in what a request starts from.
func (s *Server) fromTemplate(ctx context.Context, templateID string, req *sandbox.Request) error {
	req.Template = templateID
	switch instead := theirTemplates[templateID]; {
	case instead == "" && templateID != interpreterTemplate || s.Manager.HasTemplate(ctx, templateID):
	case instead != "":
		return unsupported("E2B's template "+templateID, instead)
	default:
		req.Template = sandbox.BaseTemplate
	}
	return nil
}

// templateOf returns the id and the name of a sandbox's template.
func (s *Server) templateOf(box sandbox.Sandbox) (id, alias string) {
	if id = box.Template; box.Image == "" {
		id, _, _ = strings.Cut(id, ":")
	}
	return id, id
}

// snapshotsNamed returns those that a name with a tag leads to, or without one, all of that name. They are oldest first.
func (s *Server) snapshotsNamed(ctx context.Context, name string) ([]sandbox.Template, error) {
	if strings.HasSuffix(name, ":") { // a caller's empty variable must not delete them all
		return nil, sandbox.Errorf(sandbox.Invalid, "the tag in %.200q is empty; give one, or leave out the colon", name)
	}
	all, err := s.Manager.Snapshots(ctx)
	series, tag := sandbox.SplitTag(access.From(ctx).Project, name)
	return slices.DeleteFunc(all, func(t sandbox.Template) bool {
		return t.ID != name && !t.Answers(series, tag) && (tag != "" || cmp.Or(t.Series, t.Name) != series)
	}), err
}

func errNoTemplate(name string) error {
	return sandbox.Errorf(sandbox.NotFound, "there is no template %.200q; paddock template ls lists them", name)
}

type aliased struct {
	TemplateID string `json:"templateID"`
	Public     bool   `json:"public"`
}

func (s *Server) findAlias(w http.ResponseWriter, r *http.Request, name string) error {
	found, err := s.snapshotsNamed(r.Context(), name)
	switch {
	case sandbox.CodeOf(err) == sandbox.Refused: // the SDKs take 403 to mean that it exists
		return statusError{http.StatusBadRequest, err}
	case err != nil:
		return err
	case len(found) > 0:
		name = cmp.Or(found[0].Series, found[0].Name)
	case name != sandbox.BaseTemplate && name != interpreterTemplate && !s.Manager.HasTemplate(r.Context(), name):
		return errNoTemplate(name)
	}
	writeJSON(w, http.StatusOK, aliased{TemplateID: name})
	return nil
}

type templateTag struct {
	Tag       string    `json:"tag"`
	BuildID   string    `json:"buildID"`
	CreatedAt time.Time `json:"createdAt"`
}

func (s *Server) listTags(w http.ResponseWriter, r *http.Request, name string) error {
	found, err := s.snapshotsNamed(r.Context(), name)
	if err != nil || len(found) == 0 {
		return cmp.Or(err, errNoTemplate(name))
	}
	tags := []templateTag{}
	for _, t := range found {
		for _, tag := range t.Tags {
			tags = append(tags, templateTag{tag.Name, t.Edition(), tag.AssignedAt})
		}
	}
	writeJSON(w, http.StatusOK, tags)
	return nil
}

type tagging struct {
	Target string   `json:"target"`
	Tags   []string `json:"tags"`
}

type untagging struct {
	Name string   `json:"name"`
	Tags []string `json:"tags"`
}

type tagged struct {
	BuildID string   `json:"buildID"`
	Tags    []string `json:"tags"`
}

func (s *Server) assignTags(ctx context.Context, _ *http.Request, in tagging) (tagged, error) {
	t, err := s.Manager.Tag(ctx, in.Target, in.Tags)
	tags, _ := sandbox.ParseTags(in.Tags) // the manager has refused what is wrong
	return tagged{t.Edition(), tags}, err
}

package reaper

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/url"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/paddock-sandbox/paddock/internal/environment"
	"github.com/paddock-sandbox/paddock/internal/environment/database"
	"github.com/paddock-sandbox/paddock/internal/environment/program"
)

const (
	factsVersion = 1
	hookTimeout  = 5 * time.Minute
)

// facts are what is known of an environment that ends, and what the hook reads.
type facts struct {
	Version      int    `json:"version"`
	Installation string `json:"installation"`
	Name         string `json:"name"`
	Project      string `json:"project"`
	App          string `json:"app"`
	Owner        string `json:"owner"`
	Branch       string `json:"branch"`
	PullRequest  int    `json:"pull_request"`
	Commit       string `json:"commit"`
	Namespace    string `json:"namespace"`
	Host         string `json:"host"`
	Database     string `json:"database"`
	Provider     string `json:"provider"`

	id string
}

func (r *Reaper) factsOfNamespace(ns *corev1.Namespace) facts {
	mark := func(key string) string { return cmp.Or(ns.Annotations[key], ns.Labels[key]) }
	f := facts{
		Version: factsVersion, Installation: r.file.Name, Name: r.nameOf(ns), Namespace: ns.Name, id: ns.Annotations[environment.AnnotationID],
		Project: mark(environment.LabelProject), App: mark(environment.AnnotationApp), Owner: mark(environment.LabelOwner),
		Branch: mark(environment.LabelBranch), Commit: mark(environment.AnnotationCommit), Provider: ns.Annotations[environment.AnnotationProvider],
	}
	f.PullRequest, _ = strconv.Atoi(mark(environment.LabelPullRequest)) // a branch has none
	if domain, _, _ := strings.Cut(ns.Annotations[environment.AnnotationDomain], ":"); domain != "" {
		f.Host = f.Name + "." + domain
	}
	// The annotation says that there is one, but cannot name another's.
	if ns.Annotations[environment.AnnotationDatabase] != "" {
		f.Database = database.Name(r.file.Name, f.Name)
	}
	return f
}

// factsOfRecord adds to those of the namespace. A provider is not taken from the Spec, which may have been refused: it has a mark.
func (r *Reaper) factsOfRecord(e environment.Environment, f facts) facts {
	f.Version, f.Installation, f.Name, f.id = factsVersion, r.file.Name, e.Name, e.ID
	f.Project, f.App, f.Owner, f.Branch = cmp.Or(e.Project, f.Project), cmp.Or(e.App, f.App), cmp.Or(e.Owner, f.Owner), cmp.Or(e.Branch, f.Branch)
	f.PullRequest, f.Commit, f.Namespace = cmp.Or(e.PullRequest, f.PullRequest), cmp.Or(e.Commit, f.Commit), cmp.Or(f.Namespace, e.Namespace)
	if u, err := url.Parse(e.URL); err == nil {
		f.Host = cmp.Or(f.Host, u.Hostname())
	}
	if r.databases != nil && (e.Database != "" || e.Spec.Database != nil) || e.Database != "" && e.Seeded {
		f.Database = database.Name(r.file.Name, e.Name)
	}
	if r.providers.Has(e.Name) {
		f.Provider = cmp.Or(f.Provider, e.Spec.Provider)
	}
	return f
}

func (f facts) variables() (all []string) {
	pull := ""
	if f.PullRequest != 0 {
		pull = strconv.Itoa(f.PullRequest)
	}
	all = []string{"PADDOCK_INSTALLATION=" + f.Installation, "PADDOCK_ENVIRONMENT=" + f.Name}
	for name, value := range map[string]string{
		"PROJECT": f.Project, "APP": f.App, "OWNER": f.Owner, "BRANCH": f.Branch, "PULL_REQUEST": pull, "COMMIT": f.Commit,
		"NAMESPACE": f.Namespace, "HOST": f.Host, "DATABASE": f.Database, "PROVIDER": f.Provider,
	} {
		// No variable can hold a zero byte, and the hook would never start.
		all = append(all, "PADDOCK_ENVIRONMENT_"+name+"="+strings.ReplaceAll(value, "\x00", ""))
	}
	return all
}

func (n *ending) runHook(ctx context.Context) error {
	input, err := json.Marshal(n.facts)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, hookTimeout, errors.New("it did not finish within 5m"))
	defer cancel()
	return program.Program{Pass: n.file.CleanupEnv, Env: n.facts.variables(), Dir: "/", Stdin: append(input, '\n')}.Run(ctx, n.file.CleanupHook...)
}

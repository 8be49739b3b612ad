package devcontainer

import (
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// FeatureOrigin is the kind of place that has a Feature.
type FeatureOrigin int

// The origins.
const (
	InRegistry FeatureOrigin = iota
	AtURL
	InCode
)

// FeatureRef says where a Feature is.
type FeatureRef struct {
	Origin FeatureOrigin
	// Resource is a repository, a URL or a path from the top of the code. Version is a repository's :TAG or @DIGEST.
	Resource, Version string
	// Implied are the options that an old short name stands for.
	Implied map[string]string
}

const official = "ghcr.io/devcontainers/features/"

// The short names from before Features were published, and what has become of them.
var (
	moved = []string{"aws-cli", "azure-cli", "desktop-lite", "docker-in-docker", "docker-from-docker", "dotnet", "git", "git-lfs", "github-cli",
		"java", "kubectl-helm-minikube", "node", "powershell", "python", "ruby", "rust", "sshd", "terraform"}
	renamed = map[string]string{"golang": "go", "common": "common-utils"}
	merged  = map[string]struct{ into, option string }{
		"gradle": {"java", "installGradle"}, "maven": {"java", "installMaven"}, "jupyterlab": {"python", "installJupyterlab"}}
)

// ParseFeatureID reads an id that is written in dir. No id has a default registry.
func ParseFeatureID(id, dir string) (FeatureRef, error) {
	invalid := func(text string) (FeatureRef, error) {
		return FeatureRef{}, sandbox.Errorf(sandbox.Invalid, "%s", text)
	}
	id = strings.TrimSpace(id)
	lower := strings.ToLower(id)
	host, _, hasPath := strings.Cut(lower, "/")
	switch {
	case host == "." || host == "..":
		name := path.Join(dir, id)
		if sandbox.Within(name, "..") {
			return invalid("it is outside the code; move it beside devcontainer.json")
		}
		return FeatureRef{Origin: InCode, Resource: name}, nil
	case strings.Contains(id, "://"):
		if u, err := url.Parse(id); err != nil || u.Scheme != "https" || u.Host == "" {
			return invalid("a Feature's URL must start with https://; correct it")
		}
		return FeatureRef{Origin: AtURL, Resource: id}, nil
	case slices.Contains(moved, lower):
		return FeatureRef{Resource: official + lower, Version: ":1"}, nil
	case renamed[lower] != "":
		return FeatureRef{Resource: official + renamed[lower], Version: ":1"}, nil
	case merged[lower].into != "":
		return FeatureRef{Resource: official + merged[lower].into, Version: ":1", Implied: map[string]string{merged[lower].option: "true"}}, nil
	case !hasPath || host != "localhost" && !strings.ContainsAny(host, ".:"):
		return invalid("it names no registry, and GitHub releases are not read; write an id such as " + official + "go:1, an https:// URL or a ./path")
	}
	r := FeatureRef{Resource: lower, Version: ":latest"}
	name, digest, pinned := strings.Cut(id, "@")
	if colon := strings.LastIndex(name, ":"); colon > strings.LastIndex(name, "/") {
		name, r.Version = name[:colon], name[colon:]
	}
	if r.Resource = strings.ToLower(name); pinned {
		r.Version = "@" + digest
	}
	return r, nil
}

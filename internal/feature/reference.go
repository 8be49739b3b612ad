package feature

import (
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

type origin int

const (
	inRegistry origin = iota
	atURL
	inCode
)

// reference says where a Feature is.
type reference struct {
	origin origin
	// resource is a repository, a URL or a path from the top of the code. version is a repository's :TAG or @DIGEST.
	resource, version string
	// implied are the options that an old short name stands for.
	implied map[string]string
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

// parseReference reads an id that is written in dir. No id has a default registry.
func parseReference(id, dir string) (reference, error) {
	invalid := func(text string) (reference, error) { return reference{}, sandbox.Errorf(sandbox.Invalid, "%s", text) }
	id = strings.TrimSpace(id)
	lower := strings.ToLower(id)
	host, _, hasPath := strings.Cut(lower, "/")
	switch {
	case host == "." || host == "..":
		name := path.Join(dir, id)
		if sandbox.Within(name, "..") {
			return invalid("it is outside the code; move it beside devcontainer.json")
		}
		return reference{origin: inCode, resource: name}, nil
	case strings.Contains(id, "://"):
		if u, err := url.Parse(id); err != nil || u.Scheme != "https" || u.Host == "" {
			return invalid("a Feature's URL must start with https://; correct it")
		}
		return reference{origin: atURL, resource: id}, nil
	case slices.Contains(moved, lower):
		return reference{resource: official + lower, version: ":1"}, nil
	case renamed[lower] != "":
		return reference{resource: official + renamed[lower], version: ":1"}, nil
	case merged[lower].into != "":
		return reference{resource: official + merged[lower].into, version: ":1", implied: map[string]string{merged[lower].option: "true"}}, nil
	case !hasPath || host != "localhost" && !strings.ContainsAny(host, ".:"):
		return invalid("it names no registry, and GitHub releases are not read; write an id such as " + official + "go:1, an https:// URL or a ./path")
	}
	r := reference{resource: lower, version: ":latest"}
	name, digest, pinned := strings.Cut(id, "@")
	if colon := strings.LastIndex(name, ":"); colon > strings.LastIndex(name, "/") {
		name, r.version = name[:colon], name[colon:]
	}
	if r.resource = strings.ToLower(name); pinned {
		r.version = "@" + digest
	}
	return r, nil
}

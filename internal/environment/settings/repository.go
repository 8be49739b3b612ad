package settings

import (
	"cmp"
	"net/url"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/access"
	"github.com/paddock-sandbox/paddock/internal/config"
	"github.com/paddock-sandbox/paddock/internal/environment"
	"github.com/paddock-sandbox/paddock/internal/git"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// The forges.
const (
	GitHub = "github"
	GitLab = "gitlab"
)

// What becomes of a pull request from a fork.
const (
	ForksApprove = "approve"
	ForksDeploy  = "deploy"
	ForksIgnore  = "ignore"
)

// Repository is one whose pull requests get environments.
type Repository struct {
	// Name is the last part of its webhook's URL.
	Name    string `json:"name"`
	Project string `json:"project"`
	Forge   string `json:"forge"`
	// URL is the forge's, and Path the repository's there, as in team/shop.
	URL  string `json:"url"`
	Path string `json:"path"`
	// TokenFile is for the API and for git, and SecretFile for deliveries. CAFile replaces the system's authorities.
	TokenFile  string `json:"token_file"`
	SecretFile string `json:"secret_file"`
	CAFile     string `json:"ca_file"`
	// Account is the login that the token writes under, if the token cannot ask for it.
	Account string `json:"account"`

	// TrustBranches never covers a fork.
	TrustBranches bool   `json:"trust_branches"`
	Forks         string `json:"forks"`
	SkipDrafts    bool   `json:"skip_drafts"`
	// PublicLinks has a public repository's comment give the token of a local URL too.
	PublicLinks bool `json:"public_links"`
	// Label, if set, is one that a pull request must have.
	Label string `json:"label"`
	// Profile is one of paddock.yaml's, for local sandboxes.
	Profile string            `json:"profile"`
	Place   environment.Place `json:"place"`
	Grants  Grants            `json:"grants"`
}

// Grants stand in for paddock approve: they say how far a repository's paddock.yaml may loosen things.
type Grants struct {
	Allow     []string `json:"allow"`
	Secrets   []string `json:"secrets"`
	Templates []string `json:"templates"`
	Providers []string `json:"providers"`
	// Baselines are branches. Each has an environment, which a push to it updates.
	Baselines []string    `json:"baselines"`
	TTL       config.Span `json:"ttl,omitzero"`
	Quota     Quota       `json:"quota"`
}

// Settle fills in the defaults, makes paths absolute from dir, and returns the first fault.
func (r *Repository) Settle(dir string) error {
	if err := sandbox.ValidateName("repositories.name", r.Name); err != nil {
		return err
	}
	r.Project, r.Forks = cmp.Or(r.Project, access.DefaultProject), cmp.Or(r.Forks, ForksApprove)
	for _, file := range []*string{&r.TokenFile, &r.SecretFile, &r.CAFile} {
		if *file != "" && !filepath.IsAbs(*file) {
			*file = filepath.Join(dir, *file)
		}
	}
	switch {
	case r.Project == access.LocalProject:
		return r.fault("project", "is the host user's own, which a webhook cannot use; name another")
	case r.TokenFile == "":
		return r.fault("token_file", "is missing; name a file with a token that may read the code and write comments")
	case r.SecretFile == "":
		return r.fault("secret_file", "is missing; name a file with the webhook's secret")
	case !slices.Contains([]string{ForksApprove, ForksDeploy, ForksIgnore}, r.Forks):
		return r.fault("forks", "must be approve, deploy or ignore")
	case !slices.Contains([]environment.Place{"", environment.Cluster, environment.Local}, r.Place):
		return r.fault("place", "must be cluster or local")
	case slices.ContainsFunc(r.Grants.Baselines, func(branch string) bool { return !git.IsRefName("refs/heads/" + branch) }):
		return r.fault("grants.baselines", "must be whole names of branches")
	case !r.TrustBranches && len(r.Grants.Baselines)+len(r.Grants.Providers)+len(r.Grants.Templates) > 0:
		return r.fault("grants", "has baselines, providers or templates, which are for trusted code alone; remove them, or set trust_branches: true")
	}
	return cmp.Or(sandbox.ValidateName("repositories.project", r.Project), r.settleAddress(), environment.CheckQuota("repositories.grants.quota", r.Grants.Quota.Amounts()))
}

func (r *Repository) settleAddress() error {
	usual, known := map[string]string{GitHub: "https://github.com", GitLab: "https://gitlab.com"}[r.Forge]
	if !known {
		return r.fault("forge", "must be github or gitlab")
	}
	r.URL, r.Path = strings.TrimRight(cmp.Or(r.URL, usual), "/"), strings.TrimSuffix(strings.Trim(r.Path, "/"), ".git")
	if u, err := url.Parse(r.URL); err != nil || u.Scheme != "https" && u.Scheme != "http" || u.Hostname() == "" || strings.ContainsAny(r.URL, "@?#* ") {
		return r.fault("url", "must be the forge's own, as in "+usual+", with no user and no query")
	}
	parts, word := strings.Split(r.Path, "/"), regexp.MustCompile(`^\.*[\w-][\w.-]*$`)
	if len(parts) < 2 || len(parts) > 2 && r.Forge == GitHub || len(r.Path) > 200 || slices.ContainsFunc(parts, func(part string) bool { return !word.MatchString(part) }) {
		return r.fault("path", "must be as in the repository's URL, such as team/shop")
	}
	return nil
}

func (r *Repository) fault(key, text string) error {
	return sandbox.Invalid.At("repositories."+key, "%s of the repository %s %s", key, r.Name, text)
}

func (f *File) settleRepositories(dir string) error {
	for i := range f.Repositories {
		r := &f.Repositories[i]
		if err := r.Settle(dir); err != nil {
			return err
		}
		for _, other := range f.Repositories[:i] {
			if other.Name == r.Name {
				return r.fault("name", "is that of another too; give each its own")
			} else if other.Project == r.Project && strings.EqualFold(other.Path, r.Path) {
				return r.fault("path", "is that of "+other.Name+" too, so they would share their environments; give one another project")
			}
		}
		if r.Place == environment.Cluster && f.Cluster == nil {
			return r.fault("place", "is cluster, and the file has none; add that section, or remove place")
		}
	}
	return nil
}

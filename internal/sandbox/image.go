package sandbox

import (
	"cmp"
	"context"
	"path"
	"strings"
)

// Recipe is the part of a request that has a sandbox start from an image. At most one of Image, Dockerfile and Devcontainer is set.
type Recipe struct {
	// Image is a registry's reference, or the name of an image that the project has.
	Image string `json:"image,omitempty"`
	// Dockerfile and BuildContext are paths from the top of the code. The default context is that top.
	Dockerfile   string            `json:"dockerfile,omitempty"`
	BuildContext string            `json:"build_context,omitempty"`
	BuildTarget  string            `json:"build_target,omitempty"`
	BuildArgs    map[string]string `json:"-"`
	// Devcontainer is the path of a devcontainer.json, or of a directory in which to find one.
	Devcontainer string `json:"devcontainer,omitempty"`
	// BuildFrom is a host directory that has those files, for a sandbox with no code.
	BuildFrom string `json:"build_from,omitempty"`
	// Approved are the grants of the devcontainer's findings that the caller allows, and LocalEnv the caller's variables that it asks for.
	Approved []string          `json:"-"`
	LocalEnv map[string]string `json:"-"`
	// LocalFolder is what the devcontainer knows the top of the code as, on the caller's machine.
	LocalFolder string `json:"-"`
	// Logins are by registry.
	Logins map[string]Login `json:"-"`
}

// LoginPrefix begins the name of a stored secret that holds USER:PASSWORD for the registries to which it is bound.
const LoginPrefix = "REGISTRY_LOGIN"

// Login opens a registry. The zero value stands for a caller who has none.
type Login struct{ Username, Password, IdentityToken, RegistryToken string }

// HasImage reports whether it names one, or a way to build one.
func (r Recipe) HasImage() bool { return r.Image+r.Dockerfile+r.Devcontainer != "" }

const (
	maxRecipeText  = 4096
	maxRecipeItems = 1024
)

func (r Request) validateRecipe() error {
	var given []string
	for _, field := range [][2]string{{"template", strings.TrimPrefix(r.Template, BaseTemplate)}, {"image", r.Image}, {"dockerfile", r.Dockerfile}, {"devcontainer", r.Devcontainer}} {
		if field[1] != "" {
			given = append(given, field[0])
		}
	}
	builds := r.Dockerfile+r.Devcontainer != ""
	switch {
	case len(given) > 1:
		return Invalid.At(given[1], "both %s and %s say what it starts from; give one of them", given[0], given[1])
	case len(r.Image) > maxRecipeText || len(r.BuildTarget) > maxRecipeText || len(r.LocalFolder) > maxRecipeText:
		return Invalid.At("image", "image, build_target and local_folder may have up to %d bytes", maxRecipeText)
	case len(r.Approved) > maxRecipeItems || len(r.Logins) > maxRecipeItems:
		return Invalid.At("approved", "approved and logins may have up to %d items", maxRecipeItems)
	case r.Dockerfile == "" && (r.BuildContext+r.BuildTarget != "" || len(r.BuildArgs) > 0):
		return Invalid.At("dockerfile", "a build's context, target and arguments need a Dockerfile; name one with --dockerfile")
	case r.Devcontainer == "" && (r.LocalFolder != "" || len(r.Approved)+len(r.LocalEnv) > 0):
		return Invalid.At("devcontainer", "approved, local_env and local_folder are about a devcontainer; name one")
	case r.BuildFrom != "" && (!builds || r.Repo+r.Upload != "" || !path.IsAbs(r.BuildFrom)):
		return Invalid.At("build_from", "build_from is the absolute directory of a Dockerfile or a devcontainer, for a sandbox with no repo or upload")
	case builds && r.BuildFrom+r.Repo+r.Upload == "":
		return Invalid.At(given[0], "the %s is read from the code, and there is none; give repo, upload or build_from", given[0])
	}
	for _, field := range [][2]string{{"dockerfile", r.Dockerfile}, {"build_context", r.BuildContext}, {"devcontainer", r.Devcontainer}} {
		if name := field[1]; path.IsAbs(name) || Within(path.Clean(name), "..") || len(name) > maxRecipeText || strings.ContainsRune(name, 0) {
			return Invalid.At(field[0], "%.200q is outside the code; give a path from its top", name)
		}
	}
	return cmp.Or(validateEnv(r.BuildArgs), validateEnv(r.LocalEnv))
}

// Progress is news of a pull or a build. Its text may be a sandbox's or a registry's.
type Progress struct {
	// Text is one line.
	Text string `json:"text"`
	// ID, if set, is the same for each report on one transfer, which has reached Done of Total bytes. Total may be unknown, and 0.
	ID    string `json:"id,omitempty"`
	Done  int64  `json:"done,omitempty"`
	Total int64  `json:"total,omitempty"`
	// Output is set if a command wrote Text.
	Output bool `json:"output,omitempty"`
}

type reporterKey struct{}

// WithReporter returns a context whose calls tell report of their progress, perhaps from several goroutines, and even after they have returned.
func WithReporter(ctx context.Context, report func(Progress)) context.Context {
	return context.WithValue(ctx, reporterKey{}, report)
}

// Report tells the caller of ctx, if it listens.
func Report(ctx context.Context, p Progress) {
	if report, ok := ctx.Value(reporterKey{}).(func(Progress)); ok {
		report(p)
	}
}

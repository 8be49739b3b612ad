package hazard

import (
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// Secrets are the patterns that a writable mount hides unless told otherwise. Only one that ends in a slash means a directory.
var Secrets = strings.Fields(`.env* *.pem *.key *.p12 *.pfx *.jks *.keystore *.ppk id_rsa* id_dsa* id_ecdsa* id_ed25519*
	.netrc .npmrc .pgpass .pypirc .git-credentials credentials.json *.tfstate *.tfstate.* *.tfvars .ssh/ .aws/ .gnupg/ .kube/`)

// IsSecret reports whether a file, named from the top of a directory, is to be hidden.
// more are read as lines of .gitignore are: the last that fits it, or a directory above it, decides.
func IsSecret(name string, isDir bool, more []string) bool {
	for _, pattern := range slices.Backward(more) {
		pattern, shows := strings.CutPrefix(pattern, "!")
		if fits(pattern, name, isDir, true) {
			return !shows
		}
	}
	name = strings.ToLower(name)
	return !IsDependency(name) && slices.ContainsFunc(Secrets, func(pattern string) bool { return fits(pattern, name, isDir, false) })
}

func fits(pattern, name string, isDir, dirsToo bool) bool {
	pattern, onlyDirs := strings.CutSuffix(pattern, "/")
	anchored := strings.Contains(pattern, "/")
	for ; name != "." && name != "/"; name, isDir = path.Dir(name), true {
		switch {
		case isDir && !onlyDirs && !dirsToo:
			return false
		case onlyDirs && !isDir:
		case anchored && doublestar.MatchUnvalidated(strings.TrimPrefix(pattern, "/"), name) || !anchored && doublestar.MatchUnvalidated(pattern, path.Base(name)):
			return true
		}
	}
	return false
}

// IsDependency reports whether a file came with a package, whose keys and manifests are public.
func IsDependency(name string) bool {
	return strings.Contains("/"+name, "/node_modules/") || strings.Contains("/"+name, "/site-packages/")
}

package environment

import (
	"cmp"
	"crypto/sha256"
	"encoding/base32"
	"fmt"
	"path"
	"strings"
)

// Bounds that let a namespace, a host and a database be named after any environment.
const (
	MaxName      = 40
	MaxSubdomain = 63 - MaxName - len(SubdomainMark)
	// MaxInstallation is that of the name which begins each namespace.
	MaxInstallation = 63 - MaxName - len(namespaceMark)
)

const (
	// SubdomainMark stands between a route's subdomain and a name, and never within a name. A dot would need another certificate.
	SubdomainMark = "--"
	namespaceMark = "-env-"
	// hashLetters hold 50 bits.
	hashLetters = 10
)

// Same reports whether two identities are those of one environment.
func (id Identity) Same(other Identity) bool { return id.key() == other.key() }

func (id Identity) key() string {
	if id.PullRequest != 0 {
		id.Branch = ""
	}
	return fmt.Sprintf("%q %q %q %d", id.Project, id.App, id.Branch, id.PullRequest)
}

// Name is readable as far as it can be, and ends in a hash of all that tells it from others, as feat/x from feat-x.
func (id Identity) Name() string {
	about := id.Branch
	if id.PullRequest != 0 {
		about = fmt.Sprint("pr-", id.PullRequest)
	}
	words := Slug(Slug(path.Base(id.App), 12)+"-"+about, MaxName-hashLetters-1)
	if words == "" || words[0] < 'a' { // a Service's name, unlike a host's, cannot begin with a digit
		words = Slug("e-"+words, MaxName-hashLetters-1)
	}
	sum := sha256.Sum256([]byte(id.key()))
	return words + "-" + strings.ToLower(base32.StdEncoding.EncodeToString(sum[:])[:hashLetters])
}

// ReleaseName is that by which a chart knows its release. It is the same in every environment of an application.
func (id Identity) ReleaseName() string {
	release := cmp.Or(Slug(path.Base(id.App), MaxName), "app")
	if release[0] < 'a' || strings.HasPrefix(release+"-", ReservedPrefix) { // charts name their Services after it
		return "app-" + release
	}
	return release
}

// Slug keeps of text its ASCII letters and digits, in lower case, with single hyphens between the words. It may be empty.
func Slug(text string, limit int) string {
	words := strings.Join(strings.FieldsFunc(strings.ToLower(text), func(r rune) bool { return (r < 'a' || r > 'z') && (r < '0' || r > '9') }), "-")
	return strings.TrimRight(words[:min(len(words), limit)], "-")
}

// NamespacePrefix begins the namespace of each environment of an installation. The environment's name follows.
func NamespacePrefix(installation string) string { return installation + namespaceMark }

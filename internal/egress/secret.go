package egress

import (
	"fmt"
	"slices"
	"strings"
)

// Bounds on secrets.
const (
	MaxSecrets     = 64 // for a sandbox, and hosts for a stored secret
	maxSecretName  = 128
	minSecretBytes = 4
	maxSecretBytes = 16 << 10
)

const examplePlace = "api.example.com"

// Place is where a secret may go.
type Place struct {
	// Host is a name or an address. A Port of 0 stands for any.
	Target
	// Repo, if set, is the path of the one git repository that it may be used on, with no slash around it and no .git.
	Repo string
	// Whole is set if the caller wrote HOST/*, so that no repository is to be inferred.
	Whole bool
}

// ParsePlace reads HOST[:PORT][/REPOSITORY], or a URL.
func ParsePlace(text string) (p Place, err error) {
	text = trim(text)
	if p, err = parseSecretPlace(text); err != nil {
		err = settle(err, func(form string) error { _, err := parseSecretPlace(form); return err }, examplePlace)
		return Place{}, fmt.Errorf("the host %.120q of a secret is not valid: %w", withoutSecrets(text), err)
	}
	return p, nil
}

func parseSecretPlace(text string) (p Place, err error) {
	const oneHost = "a secret goes to one host, so it is given once for each"
	if len(text) > maxRuleBytes || text == "" || strings.HasPrefix(text, "@") || strings.Contains(text, ",") {
		return p, suchAs(oneHost, examplePlace)
	} else if remote, isSSH := strings.CutPrefix(text, "git@"); isSSH && !strings.Contains(remote, "@") {
		return p, corrected("a secret travels over TLS, and not SSH", strings.Replace(withoutQuery(remote), ":", "/", 1))
	}
	r, err := parsePlace(text, false)
	scheme, rest, isURL := cutScheme(text)
	host := Rule{Name: r.Name, Prefix: r.Prefix}
	switch authority, _ := cutPath(rest, isURL); {
	case !isURL && err != nil && strings.Contains(authority, "@") && !strings.Contains(rest[len(authority):], "@"):
		return p, corrected("it needs no user", withoutQuery(rest[strings.LastIndex(authority, "@")+1:]))
	case err != nil:
		return p, err
	case r.Public || r.Subdomains || r.Prefix.IsValid() && !r.Prefix.IsSingleIP():
		return p, suchAs(oneHost, examplePlace)
	case r.Name != HostName && (isURL && !strings.HasSuffix(scheme, "https") && scheme != "wss" || r.Ports == 80):
		return p, corrected("a secret travels only over TLS, except to "+HostName, host.String()+withoutQuery(r.Path))
	}
	p.Target, p.Whole = Target{Name: r.Name, Addr: r.Prefix.Addr(), Port: uint16(max(0, r.Ports))}, r.Path == "/*"
	if path := strings.Trim(r.Path, "/"); !p.Whole && path != "" {
		return p.withRepo(path)
	}
	return p, nil
}

// withRepo refuses the URL of an API or a web page, which would confine the secret to a repository that does not exist.
func (p Place) withRepo(path string) (Place, error) {
	const cause = "a path names one git repository, as in github.com/acme/app"
	repo, isGit := strings.CutSuffix(path, ".git")
	parts := strings.Split(repo, "/")
	version, isVersion := strings.CutPrefix(parts[0], "v")
	switch {
	case slices.Contains(parts, "") || !isPlainPath("/"+repo) || len(repo) > maxNameBytes || !consistsOf(repo, pathCharacters):
		return p, corrected(cause, p.String())
	case !isGit && (parts[0] == "api" || isVersion && consistsOf(strings.TrimSuffix(version, "beta"), digits) || strings.HasPrefix(p.Name, "api.")):
		return p, corrected(cause+", and this looks like an API's unless it ends in .git", p.String())
	case p.Name == "github.com" && len(parts) > 2:
		return p, corrected(cause, p.String()+"/"+parts[0]+"/"+parts[1])
	case p.Name == "github.com" && len(parts) < 2:
		return p, suchAs(cause, p.String()+"/"+parts[0]+"/app")
	}
	p.Repo = repo
	return p, nil
}

// String returns the one spelling that is stored and shown.
func (p Place) String() string {
	r := p.Rule()
	switch r.Ports = Ports(p.Port); {
	case p.Repo != "":
		return r.String() + "/" + p.Repo + ".git"
	case p.Whole:
		return r.String() + "/*"
	}
	return r.String()
}

// Has reports whether a connection goes to its host and port.
func (p Place) Has(t Target) bool {
	return p.Name == t.Name && (p.Name != "" || p.Addr == plain(t.Addr)) && (p.Port == 0 || p.Port == t.Port)
}

// Covers reports whether a secret that is bound to p may be used at other.
func (p Place) Covers(other Place) bool {
	return p.Has(other.Target) && (p.Repo == "" || p.Repo == other.Repo)
}

// ValidateSecretName admits what can be the name of a variable.
func ValidateSecretName(name string) error {
	if name == "" || len(name) > maxSecretName || strings.Contains(digits, name[:1]) || !consistsOf(name, capitals+letters+digits+"_") {
		// It is not quoted, since people put the value there.
		return fmt.Errorf("a secret's name is that of a variable, of up to %d letters, digits and underscores; write one such as NPM_TOKEN@registry.npmjs.org, and keep the value in that variable", maxSecretName)
	}
	return nil
}

// CleanSecret returns a value without what an editor or echo puts around it, unless no header could hold it.
func CleanSecret(name, value string) (string, error) {
	value = strings.TrimSpace(strings.TrimPrefix(value, "\uFEFF"))
	if len(value) < minSecretBytes || len(value) > maxSecretBytes || strings.ContainsFunc(value, func(c rune) bool { return c < ' ' || c == 0x7f }) {
		return "", fmt.Errorf("the value of %s cannot go in an HTTP header; give one line of %d to %d bytes", name, minSecretBytes, maxSecretBytes)
	}
	return value, nil
}

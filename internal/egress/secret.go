package egress

import (
	"errors"
	"fmt"
	"strings"
)

// Bounds on secrets.
const (
	MaxSecrets     = 64 // for a sandbox, and hosts for a stored secret
	maxSecretName  = 128
	minSecretBytes = 4
	maxSecretBytes = 16 << 10
)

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
	text = strings.TrimSpace(text)
	if p, err = parseSecretPlace(text); err != nil {
		return Place{}, fmt.Errorf("the host %.120q of a secret is not valid: %w", withoutUser(text), err)
	}
	return p, nil
}

func parseSecretPlace(text string) (p Place, err error) {
	if len(text) > maxRuleBytes || text == "" || strings.HasPrefix(text, "@") {
		return p, errors.New("write one host, such as api.example.com")
	}
	r, err := parsePlace(text)
	scheme, _, isURL := strings.Cut(strings.ToLower(text), "://")
	switch {
	case err != nil:
		return p, err
	case r.Public || r.Subdomains || r.Prefix.IsValid() && !r.Prefix.IsSingleIP():
		return p, errors.New("a secret goes to one host; give it once for each, as in NAME@api.example.com")
	case r.Name != HostName && (isURL && scheme != "https" && scheme != "wss" || r.Ports == 80):
		return p, fmt.Errorf("a secret travels only over TLS, except to %s; write %s", HostName, Rule{Name: r.Name, Prefix: r.Prefix})
	}
	p.Target, p.Whole = Target{Name: r.Name, Addr: r.Prefix.Addr(), Port: uint16(max(0, r.Ports))}, r.Path == "/*"
	if repo := strings.TrimSuffix(strings.Trim(r.Path, "/"), ".git"); !p.Whole && strings.Trim(r.Path, "/") != "" {
		if p.Repo = repo; repo == "" || strings.HasSuffix(repo, "/") || !isPlainPath("/"+repo) || strings.Contains(repo, "//") ||
			strings.ContainsFunc(repo, func(c rune) bool { return c <= ' ' || c > '~' || strings.ContainsRune("*?#", c) }) {
			return p, errors.New("a path names one git repository, as in github.com/acme/app; leave it out for the whole host")
		}
	}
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
	return p.Name == t.Name && (p.Name != "" || p.Addr == t.Addr) && (p.Port == 0 || p.Port == t.Port)
}

// Covers reports whether a secret that is bound to p may be used at other.
func (p Place) Covers(other Place) bool {
	return p.Has(other.Target) && (p.Repo == "" || p.Repo == other.Repo)
}

// ValidateSecretName admits what can be the name of a variable.
func ValidateSecretName(name string) error {
	const digits = "0123456789"
	if name == "" || len(name) > maxSecretName || strings.Contains(digits, name[:1]) || strings.Trim(name, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz_"+digits) != "" {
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

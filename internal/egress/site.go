package egress

import (
	"fmt"
	"strings"
)

// Site is the host, or the names beneath one, whose requests are given some headers.
type Site struct {
	// Place has no repository.
	Place
	Subdomains bool
}

// ParseSite reads HOST[:PORT] or *.NAME[:PORT].
func ParseSite(text string) (s Site, err error) {
	host, wild := strings.CutPrefix(text, "*.")
	s.Place, err = parseSecretPlace(host)
	switch s.Subdomains = wild; {
	case strings.ContainsAny(host, "*/") || wild && err == nil && s.Name == "":
		err = suchAs("it is one name or address, perhaps with a port, or the names beneath one", "*.example.com")
	case err == nil:
		return s, nil
	}
	return Site{}, fmt.Errorf("the host %.120q of a header rule is not valid: %w", withoutSecrets(text), err)
}

// String returns the one spelling that is stored and shown.
func (s Site) String() string {
	if s.Subdomains {
		return "*." + s.Place.String()
	}
	return s.Place.String()
}

// Fit is 0 unless a connection goes there. Of the sites that have it, the narrowest has the highest.
func (s Site) Fit(t Target) int {
	fit := 2 * maxNameBytes
	if s.Subdomains {
		if !(Rule{Name: s.Name, Subdomains: true}).hasName(t.Name) {
			return 0
		}
		fit, t.Name = 2*len(s.Name), s.Name
	}
	if !s.Has(t) {
		return 0
	}
	return fit + int(min(s.Port, 1))
}

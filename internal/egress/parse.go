package egress

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Bounds on a sandbox's rules.
const (
	MaxRules     = 1024
	maxRuleBytes = 2048
	maxNameBytes = 253
)

const exampleRequests = "GET example.com/api/*"

var methods = []string{"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", anyMethod}

// ParseRules reads a list, and leaves out repeats.
func ParseRules(texts []string) (rules []Rule, notes []string, err error) {
	if len(texts) > MaxRules {
		return nil, nil, fmt.Errorf("there are %d rules; the limit is %d, so use wildcards", len(texts), MaxRules)
	}
	seen := make(map[string]bool)
	for _, text := range texts {
		r, note, err := ParseRule(text)
		if err != nil {
			return nil, nil, err
		} else if note != "" && !slices.Contains(notes, note) {
			notes = append(notes, note)
		}
		if !seen[r.String()] {
			seen[r.String()], rules = true, append(rules, r)
		}
	}
	return rules, notes, nil
}

// ParseRule reads a rule as people write it. note, if any, tells where it may not mean what they think.
func ParseRule(text string) (r Rule, note string, err error) {
	text = trim(text)
	if r, note, err = parseRule(text); err != nil {
		err = settle(err, func(form string) error { _, _, err := parseRule(form); return err }, "example.com")
		return Rule{}, "", fmt.Errorf("the rule %.120q is not valid: %w", withoutSecrets(text), err)
	}
	return r, cmp.Or(note, r.surprise()), nil
}

// trim takes off what comes along from an editor, a web page or a shell that keeps quotes.
func trim(text string) string {
	return strings.TrimFunc(text, func(c rune) bool {
		return unicode.IsSpace(c) || strings.ContainsRune("\uFEFF\u200B\"'`“”‘’<>", c)
	})
}

func parseRule(text string) (r Rule, note string, err error) {
	tooLong := suchAs(fmt.Sprintf("it is longer than %d bytes", maxRuleBytes), exampleRequests)
	if len(text) > maxRuleBytes {
		return r, "", tooLong
	}
	words := strings.FieldsFunc(text, func(c rune) bool { return c == ',' || unicode.IsSpace(c) })
	if len(words) == 0 {
		return r, "", suchAs("it is empty", "example.com")
	}
	last := words[len(words)-1]
	verbs, err := parseMethods(words)
	if err != nil {
		return r, "", err
	} else if strings.HasPrefix(last, "@") {
		if r.Preset, err = parsePreset(last); err == nil && len(verbs) > 0 {
			err = corrected("a preset takes no methods", r.Preset)
		}
		return r, "", err
	}
	if r, err = parsePlace(last, len(verbs) > 0); err != nil && len(verbs) > 0 {
		return r, "", keepRequests(err, verbs, last)
	} else if err != nil {
		return r, "", err
	}
	r.Methods = verbs
	_, _, isURL := cutScheme(last)
	if r, note, err = r.withPath(isURL); err == nil && len(r.String()) > maxRuleBytes {
		err = tooLong
	}
	return r, note, err
}

// keepRequests keeps the correction of a host from allowing more than was asked for.
func keepRequests(err error, verbs []string, place string) error {
	_, rest, isURL := cutScheme(place)
	_, path := cutPath(rest, isURL)
	if withoutSecrets(place) != place {
		path = "/api/*"
	}
	return around(strings.Join(verbs, ",")+" ", err, path)
}

// parseMethods reads all words but the last.
func parseMethods(words []string) (verbs []string, err error) {
	const separately = "each host and port is a rule of its own"
	first, last := words[0], words[len(words)-1]
	for i, word := range words[:len(words)-1] {
		switch verb := strings.ToUpper(word); {
		case slices.Contains(methods, verb):
			verbs = append(verbs, verb)
		case i > 0 && consistsOf(verb, capitals) || i == 0 && !strings.ContainsAny(first, ".:@") && !consistsOf(last, digits):
			return nil, suchAs("only methods ("+strings.Join(methods, ", ")+") come before a host", exampleRequests)
		case strings.Contains(strings.Join(words[1:], ""), "@") && first[0] != '@': // they may be parts of a password
			return nil, suchAs(separately, "example.com")
		case i == len(words)-2 && i > 0 && last[0] == '/':
			return nil, corrected("a path follows its host with no space", strings.Join(verbs, ",")+" "+word+withoutQuery(last))
		case i > 0:
			return nil, suchAs(separately+", and a path has * for a space or comma", exampleRequests)
		case len(words) == 2 && slices.Contains(methods, strings.ToUpper(last)):
			return nil, corrected("methods come first", strings.ToUpper(last)+" "+withoutQuery(first))
		case len(words) == 2 && consistsOf(last, digits) && !strings.ContainsAny(first, ":@?"):
			return nil, corrected("a colon comes before a port", first+":"+last)
		default:
			if r, _, err := parseRule(first); err == nil {
				return nil, suchAs(separately, r.String())
			}
			return nil, suchAs(separately, "example.com")
		}
	}
	if slices.Sort(verbs); slices.Contains(verbs, anyMethod) {
		return []string{anyMethod}, nil
	}
	return slices.Compact(verbs), nil
}

func withoutQuery(path string) string { return path[:strings.IndexAny(path+"?", "?#")] }

// withPath settles what a path means: part of a rule about requests, or part of a pasted URL.
func (r Rule) withPath(isURL bool) (_ Rule, note string, err error) {
	path := withoutQuery(r.Path)
	hasQuery := path != r.Path
	r.Path = ""
	host := r
	host.Methods = nil
	switch whole := path == "" || path == "/" || path == "/*"; {
	case r.Name == HostName && r.Ports == WebPorts:
		if r.Ports = 8080; len(r.Methods) > 0 {
			r.Path = path
		}
		return r, "", suchAs("it needs the port on the host", r.String())
	case len(r.Methods) == 0 && whole:
		return r, "", nil
	case len(r.Methods) == 0 && isURL && !strings.Contains(path, "*"):
		// The path is not repeated, since some hold a token.
		if note = fmt.Sprintf("the rule %s opens the whole host, and not just the URL's path", r); r.Name != "" && r.Ports.Has(443) {
			note += fmt.Sprintf("; for a part of it, write one such as 'GET %s/api/*'", r)
		}
		return r, note, nil
	case path == "/tcp" && len(r.Methods) == 0, path == "/udp" && len(r.Methods) == 0:
		return r, "", corrected("every rule is about TCP", host.String())
	case r.Prefix.IsSingleIP() && len(r.Methods) == 0 && consistsOf(path[1:], digits):
		return r, "", corrected("the length of a range comes before its port", r.Prefix.Addr().String()+path+Rule{Ports: r.Ports}.String())
	case r.Name == "":
		return r, "", suchAs("methods and paths need a host's name", exampleRequests)
	case len(r.Methods) == 0:
		return r, "", corrected(fmt.Sprintf("%s is the whole host, and a path needs methods before it", r), anyMethod+" "+r.String()+path)
	case hasQuery:
		return r, "", corrected("a query is never compared", r.String()+path)
	}
	decoded, err := url.PathUnescape(cmp.Or(path, "/*"))
	if err != nil || !isWritablePath(decoded) || strings.Contains(strings.ToLower(path), "%2a") { // an escaped * must not become a wildcard
		return r, "", suchAs("a path has no . or .. in it, and * in place of odd characters", r.String()+"/api/*")
	}
	r.Path = decoded
	return r, "", nil
}

// isWritablePath reports whether a decoded path is plain, and would be read back as it is.
func isWritablePath(path string) bool {
	return isPlainPath(path) && utf8.ValidString(path) && trim(path) == path && !strings.HasPrefix(path, "//") &&
		!strings.ContainsFunc(path, func(c rune) bool { return !unicode.IsPrint(c) || strings.ContainsRune(" ,?#", c) })
}

// surprise describes a valid rule that is often written by mistake.
func (r Rule) surprise() string {
	switch {
	case presets["@"+r.Name] != "" && r.Ports == WebPorts:
		return fmt.Sprintf("the rule %s is about a host of that name; for the preset, write @%s", r, r.Name)
	case r.Name == "all" || r.Name == "any":
		return fmt.Sprintf("the rule %s is about a host of that name; for any public address, write '*'", r)
	case r.Prefix.IsSingleIP() && r.Prefix.Addr().IsLoopback():
		return fmt.Sprintf("the rule %s serves only names that lead there, since a sandbox has a loopback of its own; the host's is %s", r, HostName)
	case r.Prefix.Bits() > 0 && !r.isExplicit() && slices.ContainsFunc(ranges(), func(c classedRange) bool { return c.class == Private && r.Prefix.Overlaps(c.Prefix) }):
		return fmt.Sprintf("the rule %s opens only its public addresses; a private range needs a rule of its own", r)
	}
	return ""
}

package config

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/egress"
)

// CheckRule is egress.ParseRule, less the words that would pass for a host's name and are meant otherwise.
func CheckRule(text string) error {
	switch word := strings.TrimSpace(text); strings.ToLower(word) {
	case "true", "false", "yes", "no", "on", "off", "all", "none":
		return fmt.Errorf("%q is not a host; name each one, write '*' for every public address, or give no rule for none", word)
	case "get", "head", "post", "put", "patch", "delete", "options", "any":
		return fmt.Errorf("the method %s has no host; put quotes around the whole rule, as in 'GET,HEAD example.com/api/*'", word)
	}
	_, _, err := egress.ParseRule(text)
	return err
}

// SplitHost reads NAME=IP, and returns each side in its one spelling.
func SplitHost(text string) (name, address string, err error) {
	name, address, found := strings.Cut(text, "=")
	if !found { // Docker's form
		name, address, _ = strings.Cut(text, ":")
		if host, addr, err := egress.ParseHost(name, address); err == nil {
			return "", "", fmt.Errorf("an added host is NAME=IP; write %s=%s", host, addr)
		}
		return "", "", fmt.Errorf("the added host %.120q is not valid; write NAME=IP, such as db.test=10.2.0.5", text)
	}
	name, addr, err := egress.ParseHost(name, address)
	return name, addr.String(), err
}

// SplitSecret reads NAME@HOST or NAME. Its errors leave out what may be a value.
func SplitSecret(text string) (s client.SecretRequest, err error) {
	if strings.Contains(text, "=") {
		return s, errors.New("a secret's value is never written out; write NAME@HOST, and keep the value in the variable NAME or store it with paddock secret set")
	}
	name, host, found := strings.Cut(strings.TrimSpace(text), "@")
	if err := egress.ValidateSecretName(name); err != nil || !found {
		return client.SecretRequest{Name: name}, err
	}
	place, err := egress.ParsePlace(host)
	return client.SecretRequest{Name: name, Host: place.String()}, err
}

func parseRule(s *Setting) error { return CheckRule(s.Value) }

func parseHost(s *Setting) (err error) {
	if s.Name != "" {
		s.Value = s.Name + "=" + s.Value
	}
	s.Name, s.Value, err = SplitHost(s.Value)
	return err
}

// secretForm never quotes the item, which may be a value.
const secretForm = "write each as NAME@HOST, such as NPM_TOKEN@registry.npmjs.org; its value never belongs in this file"

// parseSecret insists on the host, since that is what an approval is about.
func parseSecret(s *Setting) error {
	secret, err := SplitSecret(s.Value)
	if err == nil && secret.Host == "" {
		return errors.New(secretForm)
	}
	s.Name, s.Value = secret.Name, secret.Host
	return err
}

// Rule returns what a setting of Allow allows.
func (s Setting) Rule() egress.Rule {
	r, _, _ := egress.ParseRule(s.Value) // the file's parser or the flag's has checked it
	return r
}

// egressEffect is the effect of a rule, an added host or a secret.
func (s Setting) egressEffect() string {
	switch s.Key {
	case Secrets:
		return "sends your secret " + s.Name + " to " + s.Value
	case AddHosts:
		addr, _ := netip.ParseAddr(s.Value) // it has been checked
		if class := egress.Classify(addr, nil); class != egress.Loopback {
			return "points a name at " + string(class)
		}
		return "points a name at the host's loopback"
	}
	switch r := s.Rule(); {
	case r.Public:
		return "opens the whole internet to it"
	case r.IsInternal(nil):
		return "lets it into the host or a private network"
	}
	return "lets it connect there"
}

// rivals reports whether one is a secret and the other a variable of its name. A sandbox cannot have both.
func rivals(a, b Setting) bool {
	isVariable := func(s Setting) bool { return s.Key == Env || s.Key == PassEnv }
	return a.Name == b.Name && (a.Key == Secrets && isVariable(b) || b.Key == Secrets && isVariable(a))
}

// checkRivals refuses settings of which neither overrides the other.
func (all Settings) checkRivals() error {
	for _, secret := range all.Of(Secrets) {
		i := slices.IndexFunc(all, func(s Setting) bool { return rivals(s, secret) })
		if i >= 0 && secret.At.InFile() {
			return secret.At.errorf("%s is a secret here, and a variable on line %d; remove the variable, which would put a value inside", secret.Name, all[i].At.Line)
		} else if i >= 0 {
			return fmt.Errorf("%s is given to both --secret and --env; leave out --env, which would put a value inside", secret.Name)
		}
	}
	return all.checkOrigin()
}

// fillSecrets gives each secret the value that it was given with, or else that of
// the caller's variable. One that stays empty is the project's stored secret.
func fillSecrets(secrets, given []client.SecretRequest, lookup func(name string) (string, bool)) (err error) {
	for i, s := range secrets {
		if j := slices.IndexFunc(given, func(g client.SecretRequest) bool { return g.Name == s.Name && g.Value != "" }); j >= 0 {
			s.Value = given[j].Value
		} else if s.Host != "" {
			s.Value, _ = lookup(s.Name)
		}
		if s.Value == "" {
			continue
		} else if secrets[i].Value, err = CleanSecret(s.Name, s.Value); err != nil {
			return err
		}
	}
	return nil
}

// CleanSecret is egress.CleanSecret, and also refuses what JSON would silently change.
func CleanSecret(name, value string) (string, error) {
	if !utf8.ValidString(value) {
		return "", fmt.Errorf("the value of %s is not UTF-8; give the text that goes in the HTTP header", name)
	}
	return egress.CleanSecret(name, value)
}

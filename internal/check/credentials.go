package check

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/config"
	"github.com/paddock-sandbox/paddock/internal/egress"
	"github.com/paddock-sandbox/paddock/internal/hazard"
)

// minCredential tells a real key that is written out from a password such as "test".
const minCredential = 16

// Endings of names. The first are of what is sent in an HTTP header, and the second of what may sign or log in.
const (
	headerEndings = "_TOKEN _PAT APIKEY _API_KEY"
	otherEndings  = "_SECRET PASSWORD _CREDENTIALS _ACCESS_KEY _SECRET_KEY _PRIVATE_KEY"
)

func endsWithAny(name, endings string) bool {
	return slices.ContainsFunc(strings.Fields(endings), func(ending string) bool { return strings.HasSuffix("_"+strings.ToUpper(name), ending) })
}

// credentials returns the variables that look like long-lived ones.
func (s Setup) credentials() config.Settings {
	variables := s.Of(config.Env, config.PassEnv)
	session := slices.ContainsFunc(variables, func(v config.Setting) bool { return v.Name == "AWS_SESSION_TOKEN" })
	return slices.DeleteFunc(variables, func(v config.Setting) bool {
		name := strings.ToUpper(v.Name)
		shortLived := name == "CI_JOB_TOKEN" || strings.HasPrefix(name, "ACTIONS_") || session && strings.HasPrefix(name, "AWS_")
		return shortLived || !endsWithAny(name, headerEndings+" "+otherEndings) || !v.Passed && len(v.Value) < minCredential
	})
}

// rented are domains beneath which anyone can have a server.
const rented = `amazonaws.com cloudfront.net azurewebsites.net windows.net googleapis.com appspot.com run.app web.app workers.dev pages.dev
	herokuapp.com vercel.app netlify.app fly.dev onrender.com ngrok.io ngrok-free.app trycloudflare.com co.uk com.au co.jp`

// isWide reports whether a stranger can have a server that the rule allows.
func isWide(r egress.Rule) bool {
	if r.Prefix.IsValid() {
		return !r.IsInternal(nil) && r.Prefix.Bits() <= r.Prefix.Addr().BitLen()/4+8 // a /16, or a /40 of IPv6
	}
	return r.Public || r.Subdomains && (slices.Contains(strings.Fields(rented), r.Name) ||
		!strings.Contains(r.Name, ".") && !slices.Contains(strings.Fields("internal local lan corp test svc"), r.Name))
}

// openNetwork says what lets a command send to strangers, or is "".
func (s Setup) openNetwork() string {
	if s.OnHost() {
		return "on the host boundary"
	}
	for _, rule := range s.Of(config.Allow) {
		if isWide(rule.Rule()) {
			return fmt.Sprintf("under the rule %.120s", rule.Rule())
		}
	}
	return ""
}

func credentialWithOpenNetwork(s Setup, report blame) {
	open := s.openNetwork()
	if open == "" {
		return
	}
	found := func(at config.Position, what string) {
		report(at, fmt.Sprintf("%.200s looks like a long-lived credential, and %s any command can send it to a stranger", what, open))
	}
	for _, v := range s.credentials() {
		found(v.At, v.Name)
	}
	for _, m := range s.mounts() {
		if file, _ := s.visibleSecret(m); file != "" {
			found(m.At, file)
		}
	}
	for _, c := range s.Of(config.Carry) {
		if hazard.IsSecret(path.Clean(strings.ReplaceAll(c.Value, "*", "")), false, strings.Fields(samples)) {
			found(c.At, c.Value)
		}
	}
}

func credentialInside(s Setup, report blame) {
	usable := slices.ContainsFunc(egress.Expand(s.rules()), func(r egress.Rule) bool { return r.Ports.Has(443) })
	if !usable || s.openNetwork() != "" {
		return
	}
	for _, v := range s.credentials() {
		if endsWithAny(v.Name, headerEndings) {
			host := map[string]string{
				"NPM_TOKEN": "registry.npmjs.org", "NODE_AUTH_TOKEN": "registry.npmjs.org", "GITHUB_TOKEN": "api.github.com", "GH_TOKEN": "api.github.com",
				"CARGO_REGISTRY_TOKEN": "crates.io", "ANTHROPIC_API_KEY": "api.anthropic.com", "OPENAI_API_KEY": "api.openai.com",
			}[v.Name]
			report(v.At, fmt.Sprintf("every command can read %.80s, which it could use unseen as the secret %.80[1]s@%s", v.Name, cmp.Or(host, "HOST")))
		}
	}
}

func (s Setup) rules() (rules []egress.Rule) {
	for _, rule := range s.Of(config.Allow) {
		rules = append(rules, rule.Rule())
	}
	return rules
}

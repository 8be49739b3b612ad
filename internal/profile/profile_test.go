//go:build unix

package profile

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/egress"
)

func token(claims string) string {
	return "header." + base64.RawURLEncoding.EncodeToString([]byte(claims)) + ".SIGNATURE"
}

var (
	installed    = files{".local/bin/claude": native, ".local/bin/codex": native, ".local/bin/gemini": native}
	chatGPTToken = token(`{"exp":99000}`)
	// The user's time is 1000 seconds.
	logins = files{
		".claude/.credentials.json": `{"claudeAiOauth":{"accessToken":"ACCESS","refreshToken":"REFRESH","expiresAt":99000000,"subscriptionType":"max"}}`,
		".codex/auth.json": fmt.Sprintf(`{"OPENAI_API_KEY":null,"tokens":{"access_token":%q,"refresh_token":"REFRESH","account_id":"it's $(mine)","id_token":%q}}`,
			chatGPTToken, token(`{"email":"me","https://api.openai.com/auth":{"chatgpt_plan_type":"pro"}}`)),
		".gemini/oauth_creds.json": `{"access_token":"ACCESS","refresh_token":"REFRESH","id_token":"SIGNATURE","expiry_date":2800000}`,
	}
)

func secretsOf(plan Plan) string {
	var all []string
	for _, s := range plan.Secrets {
		all = append(all, s.Name+"@"+s.Host+"="+s.Value)
	}
	return strings.Join(all, " ")
}

func TestCredentials(t *testing.T) {
	stored := []client.Secret{{Name: "ANTHROPIC_API_KEY", Hosts: []string{"other.example.com"}}, {Name: "ANTHROPIC_AUTH_TOKEN", Hosts: []string{"api.anthropic.com"}}}
	for _, c := range []struct {
		profile       Profile
		env           string
		stored        []client.Secret
		layout        files
		secrets, says string
	}{
		{claude(), "ANTHROPIC_AUTH_TOKEN=second ANTHROPIC_API_KEY=KEY1", stored, logins, "ANTHROPIC_API_KEY@api.anthropic.com=KEY1", ""},
		{claude(), "", stored, logins, "ANTHROPIC_AUTH_TOKEN@api.anthropic.com=", ""},
		{claude(), "", stored[:1], logins, "CLAUDE_CODE_OAUTH_TOKEN@api.anthropic.com=ACCESS", ""},
		{claude(), "CLAUDE_CONFIG_DIR=~/work", nil, files{"work/.claude.json": `{"primaryApiKey":"KEY1"}`}, "ANTHROPIC_API_KEY@api.anthropic.com=KEY1", ""},
		{claude(), "CLAUDE_CONFIG_DIR=~/work", nil, logins, "", "no key and no login file here; set ANTHROPIC_API_KEY"},
		{claude(), "", nil, files{".claude/.credentials.json": `{"claudeAiOauth":{"accessToken":"ACCESS","expiresAt":1}}`}, "", "has expired"},
		{claude(), "", nil, files{".claude/.credentials.json": `ACCESS`}, "", "not in a format"},
		{codex(), "CODEX_API_KEY=KEY1", nil, logins, "CODEX_API_KEY@api.openai.com=KEY1", ""},
		{codex(), "CODEX_HOME=~/work", nil, files{"work/auth.json": `{"OPENAI_API_KEY":"KEY1"}`}, "OPENAI_API_KEY@api.openai.com=KEY1", ""},
		{codex(), "", nil, logins, "CHATGPT_ACCESS_TOKEN@chatgpt.com=" + chatGPTToken, ""},
		{codex(), "", nil, files{".codex/auth.json": `{"tokens":{"access_token":"` + token(`{"exp":999}`) + `"}}`}, "", "run codex once outside"},
		{codex(), "OPENAI_BASE_URL=https://example.com/v1", nil, logins, "", "is not for that host"},
		{gemini(), "", nil, logins, "GOOGLE_CLOUD_ACCESS_TOKEN@cloudcode-pa.googleapis.com=ACCESS GOOGLE_CLOUD_ACCESS_TOKEN@www.googleapis.com=ACCESS", "expires in 30m"},

		{claude(), "ANTHROPIC_API_KEY=KEY1 ANTHROPIC_BASE_URL=https://api.anthropic.com/", nil, nil, "ANTHROPIC_API_KEY@api.anthropic.com=KEY1", ""},
		{claude(), "ANTHROPIC_API_KEY=KEY1 ANTHROPIC_BASE_URL=https://Example.com:8443/a", nil, nil, "ANTHROPIC_API_KEY@example.com:8443=KEY1", "go to https://Example.com:8443/a"},
		{claude(), "ANTHROPIC_API_KEY=KEY1 ANTHROPIC_BASE_URL=http://[::1]:4000", nil, nil, "ANTHROPIC_API_KEY@host.paddock.internal:4000=KEY1", "http://host.paddock.internal:4000"},
		{claude(), "ANTHROPIC_API_KEY=KEY1 ANTHROPIC_BASE_URL=http://localhost", nil, nil, "ANTHROPIC_API_KEY@host.paddock.internal:80=KEY1", "is set"},
		{claude(), "ANTHROPIC_API_KEY=KEY1 ANTHROPIC_BASE_URL=http://example.com", nil, nil, "", "only over TLS"},
		{claude(), "ANTHROPIC_API_KEY=KEY1 ANTHROPIC_BASE_URL=https://me:KEY1@example.com", nil, nil, "", "not a plain URL"},
	} {
		u := newUser(t, c.env, installed, c.layout)
		u.Stored = func() ([]client.Secret, error) { return c.stored, nil }
		plan, err := c.profile.Plan(u)
		said := strings.Join(plan.Notices, "")
		if err != nil {
			said = err.Error()
		}
		if secretsOf(plan) != c.secrets || !strings.Contains(said, c.says) || c.says == "" && said != "" {
			t.Errorf("%s with %q: got %q and %q", c.profile.Name, c.env, secretsOf(plan), said)
		}
		plan.Secrets = nil
		inside := strings.ReplaceAll(fmt.Sprint(plan, err), "_ACCESS_", "")
		for _, secret := range []string{"KEY1", "ACCESS", "REFRESH", "SIGNATURE"} {
			if strings.Contains(inside, secret) {
				t.Errorf("%s with %q: %s is in %s", c.profile.Name, c.env, secret, inside)
			}
		}
	}
}

func TestACredentialMintsNoKey(t *testing.T) {
	for _, c := range []struct {
		profile                    Profile
		env, host, allowed, denied string
	}{
		{claude(), "", "api.anthropic.com", "/v1/messages", "/api/oauth/claude_cli/create_api_key"},
		{claude(), "ANTHROPIC_BASE_URL=https://example.com/llm/", "example.com", "/llm/v1/messages", "/key/generate"},
		{codex(), "OPENAI_API_KEY=key1", "api.openai.com", "/v1/responses", "/v1/realtime/client_secrets"},
		{codex(), "", "chatgpt.com", "/backend-api/codex/responses", "/backend-api/conversation"},
		{gemini(), "GEMINI_API_KEY=key1", "generativelanguage.googleapis.com", "/v1beta/models/m:generateContent", "/v1alpha/auth_tokens"},
		{gemini(), "", "cloudcode-pa.googleapis.com", "/v1internal:generateContent", "/v1/projects"},
	} {
		plan, err := c.profile.Plan(newUser(t, c.env, installed, logins))
		must(t, err)
		var policy egress.Policy
		for _, text := range plan.Allow {
			rule, _, err := egress.ParseRule(text)
			must(t, err)
			policy.Rules = append(policy.Rules, rule)
		}
		target := egress.Target{Name: c.host, Port: 443}
		if !policy.DecideRequest(target, nil, "POST", c.allowed).Allow || policy.DecideRequest(target, nil, "POST", c.denied).Allow {
			t.Errorf("%s: got %q", c.host, plan.Allow)
		}
	}
}

func TestAWiderRuleIsPointedOut(t *testing.T) {
	for rule, want := range map[string]int{"*": 1, "@anthropic": 1, "@npm": 0, "GET api.anthropic.com/v1/files": 0} {
		u := newUser(t, "", installed, logins)
		u.Allow = []string{rule}
		if plan, err := claude().Plan(u); err != nil || len(plan.Notices) != want {
			t.Errorf("%s: got %q, %v", rule, plan.Notices, err)
		}
	}
}

func TestSetupWritesThePlaceholder(t *testing.T) {
	const placeholder = "paddock-secret-0123456789abcdefghijklmn"
	for _, c := range []struct {
		profile    Profile
		file, want string
	}{
		{claude(), ".claude.json", `["` + placeholder[len(placeholder)-20:] + `"]`},
		{codex(), ".codex/auth.json", `"access_token":"` + placeholder + `","refresh_token":"","account_id":"it's $(mine)"`},
		{gemini(), ".gemini/settings.json", "oauth-personal"},
	} {
		u := newUser(t, "", logins)
		u.Remote = true // so that there is no launcher to write
		plan, err := c.profile.Plan(u)
		must(t, err)
		home := t.TempDir()
		cmd := exec.CommandContext(t.Context(), "sh", "-c", plan.Setup)
		cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + home, plan.Secrets[0].Name + "=" + placeholder}
		must(t, cmd.Run())
		if data, err := os.ReadFile(home + "/" + c.file); !json.Valid(data) || !strings.Contains(string(data), c.want) {
			t.Errorf("%s: got %s, %v", c.file, data, err)
		}
	}
}

package profile

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"strings"
	"time"
)

func codex() Profile {
	return Profile{
		Name: "codex", Title: "Codex", Package: "@openai/codex",
		BaseVariable: "OPENAI_BASE_URL", base: "https://api.openai.com/v1",
		Ignorable:   "raw.githubusercontent.com",                                          // for its announcements
		requests:    []string{"GET,POST /responses", "POST /responses/*", "GET /models*"}, // the GET opens a WebSocket
		keys:        []string{"OPENAI_API_KEY", "CODEX_API_KEY"},
		dirVariable: "CODEX_HOME", logIn: "run codex login",
		login: codexLogin, configure: configureCodex,
		history: []string{".codex/history.jsonl", ".codex/session_index.jsonl", ".codex/sessions/*/*/*/*.jsonl"},
	}
}

// chatGPTClaims are all that is read of a token, and all that is passed on.
type chatGPTClaims struct {
	Expires float64 `json:"exp,omitempty"`
	Account struct {
		Plan    string `json:"chatgpt_plan_type,omitempty"`
		ID      string `json:"chatgpt_account_id,omitempty"`
		User    string `json:"chatgpt_user_id,omitempty"`
		FedRAMP bool   `json:"chatgpt_account_is_fedramp,omitempty"`
	} `json:"https://api.openai.com/auth"`
}

// claimsOf finds none in a token that is not a JWT.
func claimsOf(token string) (claims chatGPTClaims) {
	if parts := strings.Split(token, "."); len(parts) == 3 {
		data, _ := base64.RawURLEncoding.DecodeString(parts[1])
		_ = json.Unmarshal(data, &claims)
	}
	return claims
}

func codexLogin(u User) (*credential, error) {
	name := beneath(u.dir("CODEX_HOME", ".codex"), "auth.json")
	file, err := readJSON[struct {
		Mode   string `json:"auth_mode"`
		Key    string `json:"OPENAI_API_KEY"`
		Tokens struct {
			ID      string `json:"id_token"`
			Access  string `json:"access_token"`
			Account string `json:"account_id"`
		}
	}](name)
	switch {
	case err != nil || file.Key+file.Tokens.Access == "":
		return nil, err
	case file.Key != "" && (file.Mode != "chatgpt" || file.Tokens.Access == ""):
		return &credential{name: "OPENAI_API_KEY", value: file.Key, source: "the key in " + name}, nil
	}
	// The real ID token can be exchanged for a key, so the CLI gets an unsigned one.
	claims, _ := json.Marshal(chatGPTClaims{Account: claimsOf(file.Tokens.ID).Account}) // it is only strings
	encode := base64.RawURLEncoding.EncodeToString
	identity := encode([]byte(`{"alg":"none"}`)) + "." + encode(claims) + ".unsigned"
	return &credential{
		name: "CHATGPT_ACCESS_TOKEN", value: file.Tokens.Access, source: "the login in " + name, expires: fromMillis(1000 * claimsOf(file.Tokens.Access).Expires),
		services: []service{{hostAt("chatgpt.com", "/backend-api"), []string{"GET,POST /codex/responses", "POST /codex/responses/*", "GET /codex/models*",
			"GET /wham/accounts/check", "GET /wham/settings/user", "GET /wham/usage*", "GET /wham/config/*", "GET /wham/rate-limit*"}}},
		login: fmt.Sprintf(`{"auth_mode":"chatgpt","last_refresh":%q,"tokens":{"id_token":%q,"access_token":"%s","refresh_token":"","account_id":%s}}`,
			u.Now.UTC().Format(time.RFC3339), identity, wholeMark, literal(file.Tokens.Account)),
	}, nil
}

// codexSettings turn off its own sandbox, which would keep commands from the hosts that Paddock allows.
const codexSettings = `sandbox_mode = "danger-full-access"
check_for_update_on_startup = false
cli_auth_credentials_store = "file"
[analytics]
enabled = false
[feedback]
enabled = false
[features]
api_key_model_discovery = false
apps = false
daemon_auto_start = false
plugins = false
[projects."/workspace"]
trust_level = "trusted"`

func configureCodex(c credential, api endpoint) (env, files map[string]string) {
	files = map[string]string{".codex/config.toml": codexSettings, ".codex/auth.json": c.login}
	if api.moved {
		files[".codex/config.toml"] = "openai_base_url = " + literal(api.url) + "\n" + codexSettings
	}
	if c.login == "" {
		files[".codex/auth.json"] = `{"auth_mode":"apikey","OPENAI_API_KEY":"` + wholeMark + `"}`
	}
	return map[string]string{}, files
}

package profile

import "cmp"

func claude() Profile {
	return Profile{
		Name: "claude", Title: "Claude Code", Package: "@anthropic-ai/claude-code",
		BaseVariable: "ANTHROPIC_BASE_URL", base: "https://api.anthropic.com",
		// Not /api/oauth/claude_cli/create_api_key, which makes a key out of a login.
		requests: []string{"POST /v1/messages", "POST /v1/messages/count_tokens", "GET /v1/models*",
			"GET,HEAD /api/hello", "GET /api/claude_code/*", "GET /api/oauth/profile", "GET /api/oauth/usage", "GET /api/web/domain_info"},
		keys:        []string{"ANTHROPIC_API_KEY", "CLAUDE_CODE_OAUTH_TOKEN", "ANTHROPIC_AUTH_TOKEN"},
		dirVariable: "CLAUDE_CONFIG_DIR", logIn: "run claude setup-token for a CLAUDE_CODE_OAUTH_TOKEN",
		login: claudeLogin, configure: configureClaude,
		// Not the memory beside them, which it reads as instructions.
		history: []string{".claude/history.jsonl", ".claude/projects/*/*.jsonl", ".claude/projects/*/*/subagents/*.jsonl", ".claude/projects/*/*/tool-results/*.txt"},
	}
}

func claudeLogin(u User) (*credential, error) {
	name := beneath(u.dir("CLAUDE_CONFIG_DIR", ".claude"), ".credentials.json")
	file, err := readJSON[struct {
		ClaudeAIOAuth struct {
			AccessToken, SubscriptionType string
			ExpiresAt                     float64
		}
	}](name)
	if login := file.ClaudeAIOAuth; err != nil {
		return nil, err
	} else if login.AccessToken != "" {
		c := &credential{name: "CLAUDE_CODE_OAUTH_TOKEN", value: login.AccessToken, source: "the login in " + name, expires: fromMillis(login.ExpiresAt)}
		if login.SubscriptionType != "" {
			c.env = map[string]string{"CLAUDE_CODE_SUBSCRIPTION_TYPE": login.SubscriptionType}
		}
		return c, nil
	}
	// A login to the Console leaves a key.
	name = beneath(cmp.Or(u.variableDir("CLAUDE_CONFIG_DIR"), u.Home), ".claude.json")
	state, err := readJSON[struct{ PrimaryAPIKey string }](name)
	if err != nil || state.PrimaryAPIKey == "" {
		return nil, err
	}
	return &credential{name: "ANTHROPIC_API_KEY", value: state.PrimaryAPIKey, source: "the key in " + name}, nil
}

func configureClaude(_ credential, api endpoint) (env, files map[string]string) {
	env = map[string]string{
		"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1", "DISABLE_AUTOUPDATER": "1", "DISABLE_INSTALLATION_CHECKS": "1",
		"CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL": "1", "ENABLE_CLAUDEAI_MCP_SERVERS": "false",
	}
	if api.moved {
		env["ANTHROPIC_BASE_URL"] = api.url
	}
	return env, map[string]string{
		".claude.json": `{"hasCompletedOnboarding":true,"customApiKeyResponses":{"approved":["` + tailMark + `"],"rejected":[]},` +
			`"projects":{"/workspace":{"hasTrustDialogAccepted":true}}}`,
	}
}

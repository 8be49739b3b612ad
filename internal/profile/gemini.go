package profile

import "cmp"

func gemini() Profile {
	return Profile{
		Name: "gemini", Title: "Gemini CLI", Package: "@google/gemini-cli",
		BaseVariable: "GOOGLE_GEMINI_BASE_URL", base: "https://generativelanguage.googleapis.com",
		requests:    []string{"GET,POST /v1beta/models*", "GET,POST /v1/models*"},
		keys:        []string{"GEMINI_API_KEY"},
		dirVariable: "GEMINI_CLI_HOME", logIn: "run gemini and sign in",
		login: geminiLogin, configure: configureGemini,
		// .project_root says which directory the chats beside it are about.
		history: []string{".gemini/tmp/*/.project_root", ".gemini/tmp/*/logs.json", ".gemini/tmp/*/checkpoint-*.json",
			".gemini/tmp/*/chats/*.json", ".gemini/tmp/*/chats/*.jsonl", ".gemini/tmp/*/chats/*/*.jsonl"},
	}
}

func geminiLogin(u User) (*credential, error) {
	name := beneath(cmp.Or(u.variableDir("GEMINI_CLI_HOME"), u.Home), ".gemini/oauth_creds.json")
	file, err := readJSON[struct {
		Access  string  `json:"access_token"`
		Expires float64 `json:"expiry_date"`
	}](name)
	if err != nil || file.Access == "" {
		return nil, err
	}
	c := &credential{
		name: "GOOGLE_CLOUD_ACCESS_TOKEN", value: file.Access, source: "the login in " + name, expires: fromMillis(file.Expires),
		services: []service{ // the token is good for all of Google Cloud
			{hostAt("cloudcode-pa.googleapis.com", ""), []string{"GET,POST /v1internal:*", "GET /v1internal/*"}},
			{hostAt("www.googleapis.com", ""), []string{"GET /oauth2/v2/userinfo"}},
		},
		env: map[string]string{"GOOGLE_GENAI_USE_GCA": "true"}, login: "oauth-personal",
	}
	if project := u.Getenv("GOOGLE_CLOUD_PROJECT"); project != "" {
		c.env["GOOGLE_CLOUD_PROJECT"] = project
	}
	return c, nil
}

func configureGemini(c credential, api endpoint) (env, files map[string]string) {
	env = map[string]string{"GEMINI_CLI_TRUST_WORKSPACE": "true", "GEMINI_SANDBOX": "false", "GEMINI_TELEMETRY_ENABLED": "false"}
	if api.moved {
		env["GOOGLE_GEMINI_BASE_URL"] = api.url
	}
	return env, map[string]string{
		".gemini/settings.json": `{"general":{"enableAutoUpdate":false,"enableAutoUpdateNotification":false},"privacy":{"usageStatisticsEnabled":false},` +
			`"security":{"auth":{"selectedType":"` + cmp.Or(c.login, "gemini-api-key") + `"}}}`,
	}
}

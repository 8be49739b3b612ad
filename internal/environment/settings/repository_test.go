package settings

import (
	"strings"
	"testing"
)

func TestRepositories(t *testing.T) {
	const entry = "- {name: shop, forge: gitlab, path: team/web/shop.git, token_file: token, secret_file: /secret}\n"
	f, err := parse("/etc/paddock/environments.yaml", []byte("repositories:\n"+entry))
	if err != nil {
		t.Fatal(err)
	} else if r := f.Repositories[0]; r.URL != "https://gitlab.com" || r.Path != "team/web/shop" || r.Project != "default" || r.Forks != ForksApprove ||
		r.TokenFile != "/etc/paddock/token" || r.SecretFile != "/secret" || r.TrustBranches {
		t.Errorf("got %+v", r)
	}
	with := func(key string) string { return strings.Replace(entry, "}", ", "+key+"}", 1) }
	for text, want := range map[string]string{
		entry + entry: "name of the repository shop",
		entry + strings.Replace(entry, "shop", "again", 1): "would share their environments",
		strings.Replace(entry, "gitlab", "gitea", 1):       "github or gitlab",
		strings.Replace(entry, "gitlab", "github", 1):      "path of",
		strings.Replace(entry, "web", "..", 1):             "path of",
		strings.Replace(entry, "/secret", `""`, 1):         "secret_file of",
		with("url: 'https://me:word@example.com'"):         "url of",
		with("url: example.com"):                           "url of",
		with("project: local"):                             "host user's own",
		with("forks: always"):                              "approve, deploy or ignore",
		with("place: cluster"):                             "the file has none",
		with("grants: {baselines: [main]}"):                "trust_branches",
		with("grants: {baselines: ['a b']}"):               "names of branches",
	} {
		if _, err := parse("environments.yaml", []byte("repositories:\n"+text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: want %q, got %v", text, want, err)
		}
	}
}

package config

import (
	"reflect"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/client"
)

func TestEgressMerging(t *testing.T) {
	const text = `
allow: [top.example.com]
add_hosts: {db: 10.0.0.1, Cache.: 10.0.0.2}
pass_env: [HELD, PLAIN]
secrets: [TOP@a.com]
profiles:
  ci:
    allow: ["@npm", "https://B.com/docs"]
    add_hosts: [db=10.0.0.3]
    secrets: [HELD@a.com, STORED@a.com, EMPTY@a.com, SHOWN@a.com]
`
	type secrets = []client.SecretRequest
	flags := client.CreateRequest{Allow: []string{"@NPM"}, AddHosts: map[string]string{"cache": "::1"}, Env: map[string]string{"SHOWN": "flag"},
		Secrets: secrets{{Name: "HELD", Host: "b.com"}, {Name: "ALONE"}, {Name: "GIVEN", Host: "b.com", Value: "given"}}}
	got, _, err := Merge(selected(t, text, "ci"), Flags(flags)).Request(flags, func(name string) (string, bool) {
		value, found := map[string]string{"HELD": "held\r\n", "PLAIN": "plain", "EMPTY": "", "ALONE": "unused", "GIVEN": "unused"}[name]
		return value, found
	})
	want := client.CreateRequest{
		Allow: []string{"https://B.com/docs", "@NPM"}, AddHosts: map[string]string{"db": "10.0.0.3", "cache": "::1"}, Env: map[string]string{"PLAIN": "plain", "SHOWN": "flag"},
		Secrets: secrets{{Name: "HELD", Host: "a.com", Value: "held"}, {Name: "STORED", Host: "a.com"}, {Name: "EMPTY", Host: "a.com"},
			{Name: "HELD", Host: "b.com", Value: "held"}, {Name: "ALONE"}, {Name: "GIVEN", Host: "b.com", Value: "given"}},
	}
	if !reflect.DeepEqual(got, want) || err != nil {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestApprovalShowsWhereItLeads(t *testing.T) {
	for text, want := range map[string]string{
		"allow: https://pypi.org@example.com/simple":    "--allow example.com lets it connect there",
		"allow: \u0430pple.com":                         "--allow xn--pple-43d.com lets it connect there",
		"allow: '*'":                                    "--allow '*' opens the whole internet to it",
		"allow: host.paddock.internal:22":               "--allow host.paddock.internal:22 lets it into the host or a private network",
		"add_hosts: {pypi.org: '::ffff:127.0.0.1'}":     "--add-host pypi.org=127.0.0.1 points a name at the host's loopback",
		"add_hosts: {pypi.org: 10.0.0.1}":               "--add-host pypi.org=10.0.0.1 points a name at a private address",
		"secrets: TOKEN@https://github.com@Example.com": "--secret TOKEN@example.com sends your secret TOKEN to example.com",
	} {
		if got := selected(t, text, "").Loosenings(false); len(got) != 1 || got[0].Flag+" "+got[0].Effect != want {
			t.Errorf("%s: got %+v", text, got)
		}
	}
}

func TestAValueInTheFileIsNotRepeated(t *testing.T) {
	for _, item := range []string{"hunter2", "A=hunter2", "A=hunter2@a.com", "A@a.com=hunter2", "A:hunter2@a.com", "{A: hunter2}", "[A@a.com: hunter2]"} {
		if _, err := Parse(FileName, []byte("secrets: "+item)); err == nil || strings.Contains(err.Error(), "hunter2") || !strings.Contains(err.Error(), "@") {
			t.Errorf("%s: got %v", item, err)
		}
	}
}

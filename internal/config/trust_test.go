package config

import (
	"os/exec"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/testenv"
)

func grants(all Settings, onHost bool) (approved []Grant) {
	for _, l := range all.Loosenings(onHost) {
		approved = append(approved, l.Grant)
	}
	return approved
}

func TestWhatNeedsApproval(t *testing.T) {
	type request = client.CreateRequest
	for text, same := range map[string]request{
		"boundary: host":                     {Boundary: "host"},
		"boundary: microvm":                  {Boundary: "microvm"},
		"code: mount":                        {Code: "mount"},
		"mounts: /a:/b":                      {Mounts: []client.Mount{{Source: "/a", Target: "/b"}}},
		"mounts: /a:/b:rw":                   {Mounts: []client.Mount{{Source: "/a", Target: "/b", Writable: true}}},
		"carry: .env":                        {Carry: []string{".env"}},
		"hide: '!.env'":                      {Hide: []string{"!.env"}},
		`hide: "a\n!.env"`:                   {Hide: []string{"a\n!.env"}},
		"pass_env: A":                        {Env: map[string]string{"A": "mine"}},
		"env: [A]":                           {Env: map[string]string{"A": "mine"}},
		"allow: https://A.com/":              {Allow: []string{"a.com"}},
		"add_hosts: A=10.0.0.1":              {AddHosts: map[string]string{"a": "10.0.0.1"}},
		"secrets: A@B.com":                   {Secrets: []client.SecretRequest{{Name: "A", Host: "b.com"}}},
		"memory: 4097M":                      {Limits: client.Limits{MemoryBytes: 4097 * sandbox.MiB}},
		"disk: 21G":                          {Limits: client.Limits{DiskBytes: 21 * sandbox.GiB}},
		"pids: 4097":                         {Limits: client.Limits{Pids: 4097}},
		"idle: 16m":                          {TTLSeconds: 960},
		"lifetime: 9h":                       {LifetimeSeconds: 9 * 3600},
		"{boundary: host,setup: a}":          {Boundary: "host", Setup: []string{"a"}},
		"{boundary: host,start: a}":          {Boundary: "host", Setup: []string{"a"}},
		"{boundary: host,setup: a,start: a}": {Boundary: "host", Setup: []string{"a"}},
		"template: seeded":                   {Template: "seeded"},
		"{boundary: host,env: A=b}":          {Boundary: "host", Env: map[string]string{"A": "b"}},
	} {
		file := selected(t, text, "")
		if pending, err := Admit(file, nil, true, nil); len(pending) != len(file) || err != nil {
			t.Errorf("%s, unapproved: got %v, %v", text, pending, err)
		}
		if pending, err := Admit(file, nil, true, grants(file, file.OnHost())); len(pending) > 0 || err != nil {
			t.Errorf("%s, approved: got %v, %v", text, pending, err)
		}
		if pending, err := Admit(file, Flags(same), false, nil); len(pending) > 0 || err != nil {
			t.Errorf("%s, by flag: got %v, %v", text, pending, err)
		}
	}
	harmless := selected(t, `{boundary: container, code: worktree, template: base, env: A=b, setup: a, setup_inputs: a, start: b, hide: a, cpus: 99, memory: 4G, disk: 20G,
		pids: 4096, idle: 15m, lifetime: 8h, on_idle: stop, metadata: a=b, needs: host-gui}`, "")
	if pending, err := Admit(harmless, nil, true, nil); len(pending) > 0 || err != nil {
		t.Errorf("got %v, %v", pending, err)
	}
	if pending, _ := Admit(harmless, Flags(request{Boundary: "host"}), true, grants(harmless, false)); len(pending) != 3 {
		t.Errorf("under --boundary host, got %v", pending)
	}
}

func TestApprovalIsNotTrust(t *testing.T) {
	for _, text := range []string{"boundary: host", "boundary: container", "code: mount", "mounts: /a:/b:rw"} {
		file := selected(t, text, "")
		if _, err := Admit(file, nil, false, grants(file, true)); err == nil || !strings.Contains(err.Error(), "--trusted") {
			t.Errorf("%s: got %v", text, err)
		}
	}
}

func TestApprovalBindsToTheSettings(t *testing.T) {
	approved := grants(selected(t, "{boundary: host, setup: [a, b], env: {A: 1, B: 2}, carry: x, cpus: 1}", ""), true)
	for text, holds := range map[string]bool{
		"{carry: [x], env: {B: 2, A: 1}, setup: [a, b], Boundary: HOST, metadata: a=b}": true,
		"{setup: changed, carry: x, boundary: host}":                                    false,
		"{boundary: host, setup: [b, a], env: {A: 1, B: 2}, carry: x}":                  false,
		"{boundary: host, setup: [a, b], env: {A: 1, B: 3}, carry: x}":                  false,
		"{boundary: host, setup: [a, b], env: {A: 1, B: 2}, carry: [x, y]}":             false,
		"{boundary: host, setup: [a, b], env: {A: 1, B: 2}}":                            false,
	} {
		if pending, err := Admit(selected(t, text, ""), nil, true, approved); (len(pending) == 0) != holds || err != nil {
			t.Errorf("%s: got %v, %v", text, pending, err)
		}
	}
	elsewhere := Flags(client.CreateRequest{Boundary: "gvisor"})
	if pending, err := Admit(selected(t, "{setup: changed, carry: x, boundary: host}", ""), elsewhere, false, approved); len(pending) > 0 || err != nil {
		t.Errorf("off the host, got %v, %v", pending, err)
	}
}

// People will paste these flags, so a shell must read each back as it was.
func TestFlagIsInert(t *testing.T) {
	bash := testenv.Tool(t, "bash")
	pieces := rapid.SampledFrom([]string{"a", " ", "'", `"`, `\`, "$(echo x)", "`echo x`", "!", "*", "~", ";", "\n", "\x1b[2J", "\u202e", "\u009b", "é", "0"})
	rapid.Check(t, func(t *rapid.T) {
		value := strings.Join(rapid.SliceOfN(pieces, 0, 8).Draw(t, "pieces"), "")
		flag := Setting{Key: Setup, Value: value}.Flag()
		cmd := exec.CommandContext(t.Context(), bash, "-c", "printf '%s|' "+flag)
		cmd.Env = []string{"LC_ALL=C.UTF-8"}
		if out, err := cmd.Output(); string(out) != "--setup|"+value+"|" || err != nil || flag != sandbox.Plain(flag) || strings.Contains(flag, "  ") {
			t.Fatalf("%q came back as %q, %v", flag, out, err)
		}
	})
}

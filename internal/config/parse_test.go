package config

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"reflect"
	"strings"
	"testing"
	"testing/fstest"
	"unicode/utf16"

	"pgregory.net/rapid"

	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/environment"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

func selected(t rapid.TB, text, profile string) Settings {
	t.Helper()
	f, err := Parse(FileName, []byte(text))
	if err != nil {
		t.Fatalf("%v in:\n%s", err, text)
	}
	settings, err := f.Select(profile)
	if err != nil {
		t.Fatal(err)
	}
	return settings
}

func inUTF16(text string, first, second int) string {
	var data []byte
	for _, unit := range utf16.Encode([]rune("\ufeff" + text)) {
		data = append(data, byte(unit>>first), byte(unit>>second))
	}
	return string(data)
}

func TestSpellings(t *testing.T) {
	const clean = "on_idle: stop\nmemory: 1G\nsetup:\n  - make\nenv:\n  GO: 1.10\n  É: no\n"
	want := client.CreateRequest{OnIdle: "stop", Limits: client.Limits{MemoryBytes: sandbox.GiB}, Prepare: []string{"make"}, Env: map[string]string{"GO": "1.10", "É": "no"}}
	for name, text := range map[string]string{
		"clean":            clean,
		"BOM":              "\ufeff" + clean,
		"CRLF":             strings.ReplaceAll(clean, "\n", "\r\n"),
		"CR":               strings.ReplaceAll(clean, "\n", "\r"),
		"UTF-16LE":         inUTF16(clean, 0, 8),
		"UTF-16BE":         inUTF16(clean, 8, 0),
		"comments":         "# Top\n" + strings.ReplaceAll(clean, "\n", " # note\n\n"),
		"document markers": "---\nversion: 1\n" + clean + "...\n---\n",
		"case":             "On-Idle: STOP\nMEMORY: 1024 mb\nSetup: make\nEnv: [GO=1.10, É=no]",
		"JSON":             `{"version": "1", "onIdle": "stop", "memory": 1073741824, "setup": ["make"], "env": {"GO": "1.10", "É": "no"}}`,
		"anchors":          "x-a: &a {memory: 9G, on_idle: stop}\nx-b: &b {on_idle: remove, setup: make}\nx-v: &v 1.10\n<<: [*a, *b]\nmemory: 1G\nenv: {GO: *v, É: !!str no}",
	} {
		if got := selected(t, text, "").request(); !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v", name, got)
		}
	}
	for _, text := range []string{"", "# nothing\n", "---\n", "{}", "setup:\nenv:\nprofiles:\n"} {
		if got := selected(t, text, ""); len(got) > 0 {
			t.Errorf("%q: got %+v", text, got)
		}
	}
}

func TestFaults(t *testing.T) {
	t.Setenv("OUTSIDE", "1G")
	bomb := "x-0: &a0 [a, a, a, a, a, a, a, a, a]\n"
	for i := 1; i < 10; i++ {
		bomb += fmt.Sprintf("x-%d: &a%d [%s]\n", i, i, strings.Repeat(fmt.Sprintf("*a%d,", i-1), 9))
	}
	for _, c := range []struct{ text, at, says string }{
		{"cpus: 1\nmemroy: 1G", "2:1", "the nearest is memory"},
		{"environment: {A: b}", "1:1", "variables go under env"},
		{"profiles:\n  ci:\n    bounadry: host", "3:5", "the nearest is boundary"},
		{"profiles:\n  ci:\n    profiles: {}", "3:5", "belongs at the top level"},
		{"boundary: contaner", "1:11", "the nearest is container"},
		{inUTF16("cpus: 1\r\ncode:  clon", 0, 8), "2:8", "the nearest is clone"},
		{"image: node\nversion: 2", "2:10", "upgrade Paddock"},
		{"version: one", "1:10", "write version: 1"},
		{"trusted: true", "1:1", "paddock approve --trusted"},
		{"profiles: {a: {Trusted: yes}}", "1:16", "cannot declare itself trusted"},
		{"egress: [example.com]", "1:1", "under allow"},
		{"network: none", "1:1", "under allow"},
		{"allowed_domains: [a]", "1:1", "the nearest is allow"},
		{"secret: A@b", "1:1", "the nearest is secrets"},
		{"add_host: a=10.0.0.1", "1:1", "the nearest is add_hosts"},
		{"allow:\n  - a.com\n  - @npm", "3:5", `as in "@npm"`},
		{"allow:\n  - *", "2:", "put quotes"},
		{"allow:\n  - .example.com", "2:5", "write *.example.com"},
		{"allow:\n  - db.example.com: 5432", "2:5", "with no space"},
		{"allow: a.com, b.com", "1:8", "a rule of its own"},
		{"allow: [GET,HEAD a.com/*]", "1:9", "quotes around the whole rule"},
		{"allow: false", "1:8", "not a host"},
		{"add_hosts: ['db:10.0.0.1']", "1:13", "write db=10.0.0.1"},
		{"add_hosts: {db: 10.0.0.1, DB: 10.0.0.2}", "1:27", "on line 1 too"},
		{"add_hosts: {db: 169.254.169.254}", "1:17", "never be allowed"},
		{"secrets: [A]", "1:11", "NAME@HOST"},
		{"secrets: ['A@*.example.com']", "1:11", "one host"},
		{"pass_env: A\nsecrets: A@b", "2:10", "a variable on line 1"},
		{"services: db", "1:1", "name that under devcontainer"},
		{"image: node\ndockerfile: Dockerfile", "2:1", "both image and dockerfile"},
		{"dockerfile: ../Dockerfile", "1:13", "code"},
		{"ref: main", "1:1", "pass --ref"},
		{"cpus: 1\ncpus: 2", "2:1", "on line 1 too"},
		{"on_idle: stop\nOn-Idle: remove", "2:1", "on line 1 too"},
		{"env: {A: b}\npass_env: A", "2:11", "on line 1 too"},
		{"profiles:\n  ci:\n  CI:", "3:3", "on line 2 too"},
		{"profiles:\n  a b:", "2:3", "profile name"},
		{"profiles: [ci]", "1:11", "takes names"},
		{"cpus: 1\n---\ncpus: 2", "2:1", "a second document"},
		{"env:\n\tA: b", "2:1", "tab"},
		{"setup: [a\ncpus: 1", "2:5", "from line 1"},
		{"env:\n\u00a0\u00a0A: b", "2:1", "no-break space"},
		{"cpus:\u00a01\nidle: 1m", "1:6", "no-break space"},
		{"```yaml\ncpus: 1\n```", "1:1", "Markdown"},
		{"pass_env: true", "1:11", "name each variable"},
		{"memory:2G", "1:1", "a space after the colon"},
		{"- memory", "1:1", "keys with values"},
		{"memory: [1G]", "1:9", "takes one value"},
		{"memory: 512", "1:9", "from 64M"},
		{"memory: 1,5G", "1:9", "not a size"},
		{"cpus: NaN", "1:7", "from 0.1"},
		{"pids: 0", "1:7", "above zero"},
		{"lifetime: 0", "1:11", "from 1s"},
		{"env:\n  A:", "2:3", "pass_env"},
		{"pass_env: [A=b]", "1:12", "not the name"},
		{"pass_env: [\"AWS_*\"]", "1:12", "not the name"},
		{"mounts: [a:b]", "1:10", "not an absolute path"},
		{"setup:\n  - echo a: b", "2:5", "put quotes"},
		{"setup:\n  - ! grep x y", "2:5", "put quotes"},
		{"hide:\n  - !.env", "2:5", "put quotes"},
		{"hide:\n  - *.pem", "2:5", "put quotes"},
		{`setup: "a\0"`, "1:8", "NUL"},
		{"cpus: 1\nsetup: caf\xe9 x", "2:12", "save the file as UTF-8"},
		{"setup: \x1b[2J", "1:8", "control character"},
		{"memory: *OUTSIDE", "1:9", "unknown anchor"},
		{"<<: 1", "1:5", "merges only"},
		{"x-a: &a [*a]", "1:10", "holds itself"},
		{"x-a: &a {<<: *a}", "1:10", "holds itself"},
		{"x-a: " + strings.Repeat("[", 100) + strings.Repeat("]", 100), "1:22", "nested more than 16"},
		{strings.Repeat("[", 20_000), "1:", "nested more than 16"},
		{bomb, "1:", "more than 10000 values"},
		{"x-a: &a " + strings.Repeat("a", 200_000) + "\nsetup: [*a, *a, *a, *a, *a]", "1:6", "1M of text"},
		{strings.Repeat("#", maxBytes+1), "1:1", "larger than 256K"},
		{"mounts: [" + strings.Repeat("/a,", 65) + "]", "1:1", "the limit is 64"},
	} {
		_, err := Parse(FileName, []byte(c.text))
		if err == nil || !strings.HasPrefix(err.Error(), FileName+":"+c.at) || !strings.Contains(err.Error(), c.says) {
			t.Errorf("%.60q: got %v; want %q at %s", c.text, err, c.says, c.at)
		}
	}
}

func TestLoad(t *testing.T) {
	load := func(names ...string) (File, error) {
		files := make(fstest.MapFS)
		for _, name := range names {
			files[name] = &fstest.MapFile{Data: []byte("profiles: {e2e: , lint: }")}
		}
		return Load(func(name string, _ int64) ([]byte, error) { return fs.ReadFile(files, name) })
	}
	if f, err := load(); f.Name != "" || err != nil {
		t.Errorf("no file: got %+v, %v", f, err)
	}
	if _, err := load(FileName, ShortName); err == nil || !strings.Contains(err.Error(), "keep one") {
		t.Errorf("both names: got %v", err)
	}
	if _, err := load(FileName + "/inner"); err == nil || !strings.Contains(err.Error(), "cannot be read") {
		t.Errorf("a directory: got %v", err)
	}
	f, err := load(ShortName)
	if _, missing := f.Select("ee2"); err != nil || missing == nil || !strings.Contains(missing.Error(), "paddock.yml:1:12: there is no profile \"ee2\"; the nearest is e2e") {
		t.Errorf("got %v, %v", err, missing)
	}
}

func TestMerging(t *testing.T) {
	const text = `
memory: 1G
cpus: 2
idle: 5m
env: {A: top, B: top, C: top}
pass_env: [D, UNSET]
metadata: {team: a}
setup: [one, two]
setup_inputs: "*.sql"
start: [serve]
carry: [.env]
hide: ["!a", a]
mounts: [/a:/x, /b:/y]
profiles:
  ci:
    memory:
    cpus: 3
    env: {B: ci, C: ci, D: ci}
    metadata:
    carry: [b]
`
	flags := client.CreateRequest{Name: "n", Limits: client.Limits{CPUs: 4}, Env: map[string]string{"C": "flag"},
		Setup: []string{"three", "one"}, Hide: []string{"!a"}, Mounts: []client.Mount{{Source: "/c", Target: "/x/"}}}
	got, unset, err := Merge(selected(t, text, "CI"), Flags(flags)).Request(flags, func(name string) (string, bool) { return "host", name == "D" })
	want := client.CreateRequest{Name: "n", Limits: client.Limits{CPUs: 4}, TTLSeconds: 300, Env: map[string]string{"A": "top", "B": "ci", "C": "flag", "D": "ci"},
		Prepare: []string{"one", "two"}, PrepareInputs: []string{"*.sql"}, Setup: []string{"serve", "three"},
		Carry: []string{"b"}, Hide: []string{"a", "!a"}, Mounts: []client.Mount{{Source: "/b", Target: "/y"}, {Source: "/c", Target: "/x/"}}}
	if !reflect.DeepEqual(got, want) || !reflect.DeepEqual(unset, []string{"UNSET"}) || err != nil {
		t.Errorf("got %+v, %v, %v", got, unset, err)
	}
}

// Whatever is written, with any spelling and in any encoding, is what is read.
func TestRoundTrip(t *testing.T) {
	text := rapid.StringMatching(`[!-~][ -~é世\n\t]{0,20}`)
	rapid.Check(t, func(t *rapid.T) {
		want := client.CreateRequest{
			OnIdle:     rapid.SampledFrom([]string{"pause", "stop", "remove"}).Draw(t, "on_idle"),
			Limits:     client.Limits{MemoryBytes: rapid.Int64Range(64, 1<<20).Draw(t, "memory") * sandbox.MiB, Pids: rapid.Int64Range(32, 1<<18).Draw(t, "pids")},
			TTLSeconds: float64(rapid.IntRange(1, 1<<24).Draw(t, "idle")),
			Setup:      rapid.SliceOfN(text, 1, 5).Draw(t, "setup"),
			Env:        rapid.MapOfN(rapid.StringMatching(`[A-Za-z_]{1,8}`), text, 1, 5).Draw(t, "env"),
		}
		setup, _ := json.Marshal(want.Setup)
		env, _ := json.Marshal(want.Env)
		lines := rapid.Permutation([]string{
			rapid.SampledFrom([]string{"on_idle", "on-idle", "onIdle", "ON_IDLE"}).Draw(t, "key") + ": " + want.OnIdle,
			fmt.Sprintf("memory: %dM", want.MemoryBytes/sandbox.MiB), fmt.Sprint("pids: ", want.Pids), fmt.Sprintf("idle: %.0fs", want.TTLSeconds),
			"start: " + string(setup), "env: " + string(env), "# a comment",
		}).Draw(t, "lines")
		newline := rapid.SampledFrom([]string{"\n", "\r\n"}).Draw(t, "newline")
		file, profile := strings.Join(lines, newline), rapid.SampledFrom([]string{"", "p"}).Draw(t, "profile")
		if profile != "" {
			file = strings.Join(append([]string{"start: replaced\npids: 99\nprofiles:\n p:"}, lines...), newline+"  ")
		}
		file = rapid.SampledFrom([]string{file, "\ufeff" + file, inUTF16(file, 0, 8), inUTF16(file, 8, 0)}).Draw(t, "encoded")
		if got := selected(t, file, profile).request(); !reflect.DeepEqual(got, want) {
			t.Fatalf("got %+v", got)
		} else if again := Flags(got).request(); !reflect.DeepEqual(again, want) {
			t.Fatalf("as flags, got %+v", again)
		}
	})
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{
		"version: 1\nboundary: host\nenv: {A: b}\nsetup: [\"a\\e\"]\nprofiles: {p: {mounts: [/a:/b:rw], memory: 9G}}",
		"x-a: &a {cpus: 1}\n<<: *a\nhide: ['!x']\npass_env: A", "\xff\xfea\x00:\x00", "? [a]\n: b\n---\n!x y", "setup: |\n  a\n  b\ncarry: c",
		"allow: ['@npm', 'GET a.b/*']\nadd_hosts: {a.b: '::1'}\nsecrets: [A@a.b/c]", wholeBlock,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		file, err := Parse(FileName, data)
		if e, ok := errors.AsType[*Error](err); err != nil {
			if !ok || e.At.Line < 1 || e.At.Column < 1 || len(e.Message) > 2000 {
				t.Fatalf("the error %q", err)
			}
			return
		}
		for _, profile := range append(file.Profiles(), "") {
			settings, err := file.Select(profile)
			if err != nil {
				t.Fatal(err)
			}
			for _, l := range append(settings.Loosenings(true), file.EnvironmentLoosenings(environment.Spec{}, environment.Cluster)...) {
				if sandbox.Plain(l.Flag) != l.Flag {
					t.Errorf("%q would steer a terminal", l.Flag)
				}
			}
			if pending, err := Admit(settings, nil, true, nil); err != nil || len(pending) > 0 {
				continue
			}
			r, _, err := settings.Request(client.CreateRequest{}, func(name string) (string, bool) { t.Errorf("read the variable %s", name); return "", false })
			if err != nil || r.Trusted || r.Boundary == "host" || r.Boundary == "microvm" || r.Code == "mount" || len(r.Mounts)+len(r.Carry)+len(r.Allow)+len(r.AddHosts)+len(r.Secrets) > 0 || r.MemoryBytes > 4*sandbox.GiB || r.LifetimeSeconds > 8*3600 {
				t.Errorf("without approval, got %+v, %v", r, err)
			}
		}
	})
}

func TestStarter(t *testing.T) {
	everything := fstest.MapFS{"playwright.config.ts": {}, "node_modules/a": {}}
	projects := map[string]fstest.MapFS{"- make": {}, "boundary: host": everything}
	for _, group := range stacks {
		for _, s := range group {
			projects[s.install] = fstest.MapFS{s.marker: {}}
			maps.Copy(everything, projects[s.install])
		}
	}
	for says, files := range projects {
		text := Starter(files)
		settings := selected(t, text, "")
		rules, installs := len(settings.Of(Allow)), len(settings.Of(Setup))
		if !strings.Contains(text, says) || len(settings.Loosenings(false)) != rules || rules < installs || (installs > 0) != (len(files) > 0) {
			t.Errorf("want %q, a rule for each command, and nothing else that needs approval, in:\n%s", says, text)
		}
		var uncommented []string // the prose starts with a capital
		for line := range strings.SplitSeq(text, "\n") {
			if rest, ok := strings.CutPrefix(line, "# "); ok && strings.ToLower(rest[:1]) == rest[:1] {
				line = rest
			}
			uncommented = append(uncommented, line)
		}
		if all := selected(t, strings.Join(uncommented, "\n"), ""); len(all.Of(Setup)) == 0 || len(all.Of(Allow)) == 0 || len(all.Of(Secrets)) == 0 {
			t.Errorf("nothing to uncomment in:\n%s", text)
		}
	}
}

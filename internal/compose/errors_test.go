package compose

import (
	"encoding/json"
	"flag"
	"fmt"
	"io/fs"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/compose-spec/compose-go/v2/schema"
	"pgregory.net/rapid"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// The cases are the same on every run, unless -rapid.seed says otherwise.
func init() { _ = flag.Set("rapid.seed", "1") }

func wantError(t *testing.T, files tree, pattern string) {
	t.Helper()
	_, err := Load(t.Context(), files.request())
	if sandbox.CodeOf(err) != sandbox.Invalid || !regexp.MustCompile(pattern).MatchString(err.Error()) {
		t.Errorf("%.80q: got %v, want %s", files[mainFile], err, pattern)
	}
}

func TestMistakesAreNamedWithTheirPlace(t *testing.T) {
	const a = "services:\n  a.b:\n    image: i\n"
	for text, want := range map[string]string{
		"":                                       `compose.yaml: services has 0`,
		"services:\n\ta: {}":                     `:2:1: .*tabs`,
		"services:\n\u00a0 a: {}":                `:2:1: .*no-break`,
		"- a":                                    `:1:1: .*mapping`,
		a + "   user: u\n":                       `:4:4: .*indentation`,
		a + "    image: j\n":                     `:4:5: "image" is already set on line 3`,
		a + "    imgae: j\n":                     `:4:5: .*imgae`,
		a + "servics: {}\n":                      `:4:1: .*servics`,
		a + "    ports: 80\n":                    `:4:5: .*ports`,
		a + "    ports: [eighty]\n":              `:4:\d+: .*eighty`,
		a + "    volumes: ['aa:/b:cc:dd']\n":     `:4:\d+: .*aa:/b`,
		a + "    user: ${\n":                     `:4:11: .*\$\$`,
		a + "    privileged: perhaps\n":          `:4:5: .*perhaps`,
		a + "    mem_limit: lots\n":              `:4:5: .*lots`,
		a + "    depends_on: [c]\n":              `:4:5: .*"c"`,
		a + "    depends_on: [a.b]\n":            `:2:3: .*waits for itself`,
		a + "    extends: a.b\n":                 `:4:5: .*back to itself`,
		a + "    volumes: ['vol:/v']\n":          `:4:15: .*not declared`,
		a + "    networks: [n]\n":                `:4:5: .*not declared`,
		a + "    healthcheck: {test: [curl, x]}": `:4:19: .*CMD`,
		a + "include: [compose.yaml]\n":          `:4:11: .*its own file`,
		"services: {a: {user: u}}":               `:1:12: .*neither image nor build`,
		"services: &s {a: *s}":                   `:1:\d+: .*nested`,
	} {
		wantError(t, tree{mainFile: text}, want)
	}
	wantError(t, tree{mainFile: a, ".devcontainer/.env": "A=1\nB C=2\n"}, `^.devcontainer/.env:2: key`)
}

func TestBombsAreRefused(t *testing.T) {
	aliases, doubling, includes := "x-0: &a0 [x, x]\n", "V0=xx\n", make(tree)
	for i := 1; i < 60; i++ {
		doubling += fmt.Sprintf("V%d=$V%d$V%[2]d\n", i, i-1)
		if i < 10 {
			aliases += fmt.Sprintf("x-%d: &a%[1]d [%s]\n", i, strings.Repeat(fmt.Sprintf("*a%d,", i-1), 9))
			includes[fmt.Sprint("f", i)] = "include: [" + strings.Repeat(fmt.Sprint("f", i+1, ","), 9) + "]"
		}
	}
	includes[mainFile], includes["f10"] = "include: [../f1]", "{}"
	for _, files := range []tree{
		{mainFile: aliases + "services: {a: {command: *a9}}"},
		{mainFile: "services: {}", ".devcontainer/.env": doubling},
		{mainFile: "services: {a: {ports: [1-65535]}}"},
		{mainFile: "services: {a: {image: '" + strings.Repeat("${A:-", 5000) + "'}}"},
		{mainFile: strings.Repeat("---\nname: a\n", 5000)},
		includes,
	} {
		wantError(t, files, "the project has more than")
	}
}

func TestEveryKeyOfTheSchemaIsHonouredOrAFinding(t *testing.T) {
	var s struct {
		Defs map[string]struct{ Properties map[string]json.RawMessage } `json:"$defs"`
	}
	if err := json.Unmarshal([]byte(schema.Schema), &s); err != nil {
		t.Fatal(err)
	}
	keys := make(map[string]json.RawMessage)
	for _, part := range []string{"service", "container_spec", "workload_spec"} {
		maps.Copy(keys, s.Defs[part].Properties)
	}
	for _, key := range honoured {
		if keys[key] == nil {
			t.Errorf("the schema has no key %s", key)
		}
	}
	for key := range keys {
		c := member{load: &load{}, written: map[string]any{key: map[string]any{"set": true}}}
		c.config.CapAdd, c.config.SecurityOpt, c.config.DeviceCgroupRules = []string{"x"}, []string{"x"}, []string{"x"}
		c.config.Devices = slices.Grow(c.config.Devices, 1)[:1]
		if c.review(); (len(c.findings) == 0) != slices.Contains(honoured, key) {
			t.Errorf("%s: got %+v", key, c.findings)
		}
	}
}

func TestServicesFollowThoseThatTheyAwait(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		names := rapid.Permutation(strings.Fields("a b c d e f")).Draw(rt, "names")
		text := "services:\n"
		for i, name := range names {
			before := slices.DeleteFunc(slices.Clone(names[:i]), func(string) bool { return rapid.Bool().Draw(rt, "free") })
			text += fmt.Sprintf("  %s: {image: i, depends_on: [%s]}\n", name, strings.Join(before, ","))
		}
		checkLoad(t, text, true)
	})
}

func TestEscapedTextReadsBack(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		value := rapid.StringOf(rapid.RuneFrom([]rune("$${}:-?#'\"\\ \n\taé"))).Draw(rt, "value")
		quoted, _ := json.Marshal(strings.ReplaceAll(value, "$", "$$"))
		p := tree{"$V": value, mainFile: fmt.Sprintf("services: {a: {image: i, environment: {A: %s, B: '${V}'}}}", quoted)}.load(t)
		if env := p.Services[0].Env; env["A"] != value || env["B"] != value {
			rt.Fatalf("got %q", env)
		}
	})
}

func checkLoad(t *testing.T, text string, valid bool) {
	request := tree{mainFile: text}.request()
	read := request.Read
	request.Read = func(name string, limit int64) ([]byte, error) {
		if !fs.ValidPath(name) && utf8.ValidString(name) {
			t.Errorf("read %q", name)
		}
		return read(name, limit)
	}
	p, err := Load(t.Context(), request)
	if err != nil && (valid || sandbox.CodeOf(err) != sandbox.Invalid) {
		t.Fatalf("%s: got %v", text, err)
	}
	seen, grants := make(map[string]bool), strings.Join(summary(p.Findings), "\n")
	for _, s := range p.Services {
		for name := range s.After {
			if !seen[name] {
				t.Errorf("%s: %s comes before %s", text, s.Name, name)
			}
		}
		seen[s.Name] = true
		for _, v := range s.Volumes {
			if v.Kind == "host" && !strings.Contains(grants, "mount:"+v.Source+":"+v.Target) || v.Kind == "code" && sandbox.Within(v.Source, "..") {
				t.Errorf("%s: got %+v with no approval", text, v)
			}
		}
	}
}

func FuzzLoad(f *testing.F) {
	f.Add(shop[mainFile])
	f.Add("include: [{path: a, env_file: b}]\nservices: {a: {extends: {file: compose.yaml, service: b}, user: !reset x}, b: {image: i, volumes: [/a:/b]}}")
	f.Add("services: {a: {image: i, secrets: [s], volumes: [{type: bind, source: ../../x, target: /x}], networks: {n: }}}\nsecrets: {s: {file: /f}}\nnetworks: {n: }")
	f.Fuzz(func(t *testing.T, text string) { checkLoad(t, text, false) })
}

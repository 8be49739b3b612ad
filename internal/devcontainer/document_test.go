package devcontainer

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

func TestFilesAsPeopleSaveThem(t *testing.T) {
	const want = `{"image":"é // /* \" ","forwardPorts":[1]}`
	const commented = "// a \"quote\n{\n\"image\": \"é // /* \\\" \", /* [{\n */ \"forwardPorts\": [1,],\n} // the end"
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(commented)
	for name, text := range map[string]string{
		"comments": commented, "BOM": "\ufeff" + commented, "UTF-16": utf16, "Latin-1 in a comment": commented + " caf\xe9",
		"CRLF": strings.ReplaceAll(commented, "\n", "\r\n"), "CR": strings.ReplaceAll(commented, "\n", "\r"),
	} {
		equal(t, name, string(load(t, source(usual, text)).Configuration), want)
	}
}

func TestInvalidFiles(t *testing.T) {
	many := func(item string, n int) string { return strings.Repeat(item+",", n) }
	for text, want := range map[string]string{
		"":                                         "1:1: the file is empty",
		"[]":                                       "1:1: the file is not an object",
		"{\n  \"é\": \"a\" \"b\": 1\n}":            "2:12: this is not valid JSON",
		"{\n  \"image\": \"a\"":                    "2:15: this is not valid JSON",
		"{'image': 1}":                             "1:2: this is not valid JSON",
		"{}\n /* open":                             "2:2: this comment has no end",
		"{\"image\": \"caf\xe9\"}":                 "1:11: this text is not UTF-8",
		"{\n\"image\": 5}":                         "2:1: image must be a string",
		`{"privileged": "true"}`:                   "1:2: privileged must be true or false",
		`{"mounts": "a"}`:                          "1:2: mounts must be an array",
		`{"build": "Dockerfile"}`:                  "1:2: build must be an object",
		`{"onCreateCommand": {"a": {}}}`:           "1:22: onCreateCommand.a must be a command",
		`{"userEnvProbe": "all"}`:                  `1:2: userEnvProbe is "all"; write one of none,`,
		`{"containerEnv": {"A=B": ""}}`:            "1:19: containerEnv.A=B is not a variable's name",
		`{"remoteUser": "a\u0000"}`:                "1:2: remoteUser has a NUL",
		`{"image": "${localEnv}"}`:                 "1:2: image has a ${localEnv} with no name",
		`{"hostRequirements": {"memory": "lots"}}`: `1:23: hostRequirements.memory is "lots"`,

		strings.Repeat("[", maxBytes):                                                        "1:65: values are nested",
		strings.Repeat(" ", maxBytes+1):                                                      "1:1: the file is larger than",
		`{"mounts": [` + many(`""`, maxItems+1) + "]}":                                       "1:2: mounts has 1025 items",
		"{" + many(`"a":1`, 2*maxFindings) + "}":                                             "more than 1000 settings",
		`{"workspaceFolder": "` + strings.Repeat("${containerWorkspaceFolder}", 1000) + `"}`: "variables add up to more than",
	} {
		if _, err := Load(t.Context(), source(usual, text), "."); sandbox.CodeOf(err) != sandbox.Invalid || !strings.Contains(err.Error(), want) {
			t.Errorf("%.60q: got %v, want %s", text, err, want)
		}
	}
}

const everything = `{"name": "n", "build": {"dockerfile": "D", "context": "..", "args": {"A": "${localEnv:HOME}"}, "options": ["--target", "t"]},
"settings": {"a": 1}, "extensions": ["e"], "customizations": {"vscode": {"settings": {}, "extensions": []}}, "features": {"./f": {"a": true}},
"mounts": ["type=bind,source=/a,target=/b", {"target": "/v", "type": "volume"}], "runArgs": ["-v", "/a:/c:ro", "-e", "A=b", "-p", "80"],
"workspaceFolder": "/w", "workspaceMount": "type=bind,source=${localWorkspaceFolder},target=/w", "appPort": [1, "2:3"], "forwardPorts": [1, "db:2"],
"portsAttributes": {"1": {"label": "l"}}, "initializeCommand": {"a": ["b"], "c": "d"}, "remoteEnv": {"A": null}, "hostRequirements": {"cpus": 1, "memory": "1gb"}}`

var placed = regexp.MustCompile(`^\.devcontainer/devcontainer\.json:\d+:\d+: `)

// checkAny holds for every input: an error has a place, and a host path is mounted only with its grant.
func checkAny(t *testing.T, text string) {
	f, err := Load(t.Context(), source(usual, text), ".")
	if err != nil {
		if !placed.MatchString(err.Error()) {
			t.Errorf("%q: %v has no place", text, err)
		}
		return
	} else if !json.Valid(f.Configuration) {
		t.Errorf("%q gives %s", text, f.Configuration)
	}
	for _, m := range f.Metadata.Volumes {
		if grant := fmt.Sprintf("mount:%s:%s:", m.Source, m.Target); m.Kind == "host" && !strings.Contains(strings.Join(f.Grants(), " "), grant) {
			t.Errorf("%q mounts %v with only %v", text, m, f.Grants())
		}
	}
	if label, _, err := f.ReadLabel(text); err == nil {
		for _, m := range label.Volumes {
			if m.Kind == "host" {
				t.Errorf("as a label, %q mounts %v", text, m)
			}
		}
	}
}

func TestAnyValueInAnyPlace(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 1500 {
		d, err := parse(usual, []byte(everything))
		if err != nil {
			t.Fatal(err)
		}
		var nodes []*node
		d.top.walk(func(n *node) { nodes = append(nodes, n) })
		from, to := nodes[1+random.IntN(len(nodes)-1)], nodes[1+random.IntN(len(nodes)-1)]
		to.kind, to.text, to.items = kindNumber, string(from.json()), nil // which is written as it is
		checkAny(t, string(d.top.json()))
	}
}

func FuzzLoad(f *testing.F) {
	f.Add(everything)
	f.Add(`/* */ {"dockerComposeFile": ["devcontainer.json"], "service": "a", "runServices": [],} //`)
	f.Fuzz(checkAny)
}

package cli

import (
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/client"
)

func TestDevcontainerMayStandAlone(t *testing.T) {
	for given, want := range map[string]string{
		"run --devcontainer -- make":         "run --devcontainer * -- make",
		"create --name a --devcontainer":     "create --name a --devcontainer *",
		"create --devcontainer --trusted":    "create --devcontainer * --trusted",
		"template build -e A --devcontainer": "template build -e A --devcontainer *",
		"create --devcontainer dir":          "",
		"create --name --devcontainer":       "",
		"run -- tool --devcontainer":         "",
		"run tool --devcontainer":            "",
		"exec box --devcontainer":            "",
	} {
		if want == "" {
			want = given
		}
		got := strings.Join(fillBare(new(app).root(), strings.Fields(given)), " ")
		if got = strings.ReplaceAll(got, usualPlace, "*"); got != want {
			t.Errorf("%s became %s", given, got)
		}
	}
}

func TestProgress(t *testing.T) {
	for width, want := range map[int]string{
		0: "paddock: layer, 2K\n  | OUTPUT\n",
		40: "[=====               ] 512B of 2K  laye\n\x1b[1A\x1b[J[==========          ] 1K of 2K  layer\n" +
			"\x1b[1A\x1b[Jpaddock: layer, 2K\n  | OUTPUT\n",
	} {
		var out strings.Builder
		d := &display{w: &out, width: width}
		for _, done := range []int64{512, 1024, 2048} {
			d.show(client.Progress{ID: "a", Text: "layer", Done: done, Total: 2048})
		}
		d.show(client.Progress{Output: true, Text: "\x1b[2J"})
		d.end()
		got, output, _ := strings.Cut(out.String(), "| ")
		if got+"| OUTPUT\n" != want || strings.Contains(output, "\x1b") {
			t.Errorf("at a width of %d: %q", width, out.String())
		}
	}
}

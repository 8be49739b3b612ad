package dockerfile

import (
	"archive/tar"
	"fmt"
	"maps"
	"math/rand/v2"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/moby/patternmatcher"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// model has the content of each file by its name, and "/" for a directory.
type model map[string]string

// vary fills dir in next with a random change of what m has there.
func (m model) vary(random *rand.Rand, next model, dir string) {
	for _, base := range []string{"a", "b", "c"} {
		name := path.Join(dir, base)
		switch roll := random.IntN(8); {
		case roll == 0:
		case roll == 1:
			next[name] = fmt.Sprint(random.Int())
		case roll < 5 && len(name) < 5:
			next[name] = "/"
		case m[name] != "":
			next[name] = m[name]
		}
		if next[name] == "/" {
			m.vary(random, next, name)
		}
	}
}

// export is what a sandbox hands over for dir, once m has become next.
func (m model) export(next model, dir string) (members []member) {
	var names []string
	for _, base := range []string{"a", "b", "c"} {
		switch name := path.Join(dir, base); next[name] {
		case "":
		case "/":
			names, members = append(names, base), append(members, m.export(next, name)...)
		case m[name]:
			names = append(names, base)
		default:
			members = append(members, regular(name, next[name]))
		}
	}
	return append([]member{directory(dir), kept(names...)}, members...)
}

func (m model) String() string {
	var words []string
	for _, name := range slices.Sorted(maps.Keys(m)) {
		words = append(words, strings.Replace(name+"="+m[name], "=/", "/", 1))
	}
	return strings.Join(words, " ")
}

func TestAnyChangesComeOutAsTheyWereMade(t *testing.T) {
	r, random := newRig(t, nil), rand.New(rand.NewPCG(1, 2))
	b, img, now := r.builder(), r.build("FROM scratch"), model{}
	for step := range 30 {
		next := model{}
		now.vary(random, next, ".")
		r.inside = func(Job) ([]member, error) { return now.export(next, "."), nil }
		var err error
		img, err = b.Run(t.Context(), img, Command{Argv: []string{fmt.Sprint(step)}})
		must(t, err)
		r.expect(img, next.String())
		now = next
	}
}

// The search of ignored directories is cut short, and must still find what a look at every file does.
func TestIgnoringAgreesWithThePatterns(t *testing.T) {
	var names []string
	files := make(map[string]string)
	for _, name := range strings.Fields("a/a/a a/a/b a/b/c a/c b/a/c b/b c") {
		names, files[name] = append(names, name), ""
	}
	code, random := codeView{newRig(t, files).files(), "."}, rand.New(rand.NewPCG(3, 4))
	for range 500 {
		var patterns []string
		for i := range 3 {
			parts := make([]string, 1+random.IntN(3))
			for j := range parts {
				parts[j] = []string{"a", "b", "c", "*", "**", "[ab]"}[random.IntN(6)]
			}
			patterns = append(patterns, strings.Repeat("!", i/2)+path.Join(parts...))
		}
		matcher, err := compilePatterns(patterns)
		must(t, err)
		picks, err := selection{source: "."}.in(t.Context(), ignore(code, "/", matcher), new(int))
		must(t, err)
		for _, name := range names {
			ignored, info := false, patternmatcher.MatchInfo{}
			for end := 1; end <= len(name); end += len("/a") {
				ignored, info, _ = matcher.MatchesUsingParentResults(name[:end], info)
			}
			if slices.ContainsFunc(picks[0].items, func(it item) bool { return it.below == name }) == ignored {
				t.Fatalf("%q: %s should be ignored: %v", patterns, name, ignored)
			}
		}
	}
}

func FuzzDockerfile(f *testing.F) {
	f.Add(configured, "*.md\n!a")
	f.Add("ARG B=scratch\nFROM $B AS a\nCOPY --parents --chmod=u+x d/./** /x\nFROM a\nRUN --mount=from=a,target=/m <<E\n#!/x\nE\nADD . ${B//a/b}", "d/*")
	r := newRig(f, map[string]string{"a": "a", "d/b": "b", "d/l": "-> ../a"})
	f.Fuzz(func(t *testing.T, text, ignored string) {
		r.TB = t
		r.write(".dockerignore", "\n"+ignored)
		if _, err := r.try(text); err != nil && (sandbox.CodeOf(err) == sandbox.Internal || sandbox.Plain(err.Error()) != err.Error()) {
			t.Errorf("not an error for users: %q", err)
		}
	})
}

func FuzzArchives(f *testing.F) {
	f.Add(archiveOf(directory("d"), kept("x"), regular("d/f", "f"), link(tar.TypeLink, "h", "d/f"), link(tar.TypeSymlink, "s", "d")))
	r := newRig(f, map[string]string{"d/x": "x"})
	f.Fuzz(func(t *testing.T, data []byte) {
		r.TB, r.adjust = t, func(b *Builder) { b.Fresh, b.Sandbox = true, exporting(data) }
		r.write("archive", "\x00")
		if !strings.HasPrefix(string(data), "-> ") {
			r.write("archive", string(data))
		}
		for _, text := range []string{"RUN x", "ADD archive /"} {
			if img, err := r.try("FROM scratch\nCOPY d /d\n" + text); err == nil {
				_, err := r.builder().Lease.Tree(t.Context(), img)
				must(t, err)
			}
		}
	})
}

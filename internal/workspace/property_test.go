package workspace

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/paddock-sandbox/paddock/internal/git"
)

// edits draws a script of what a person might do. Its few paths collide, so
// that files, links and directories replace each other.
func edits() *rapid.Generator[string] {
	step := rapid.Custom(func(t *rapid.T) string {
		name := rapid.SampledFrom([]string{"a", "b", "dir", "dir/c", "a/x", "-n ew"}).Draw(t, "name")
		action := rapid.SampledFrom([]string{
			`clear; echo "$n" >"$p"`, `clear; echo "$n" >"$p"; chmod +x "$p"`, `clear; ln -s "to$n" "$p"`, `clear`,
			`git add -A`, `git add -AN`, `git rm -qrf --cached --ignore-unmatch "$p"`, `git commit -q --allow-empty -m "$n"`,
		}).Draw(t, "action")
		return "p='./" + name + "'; n=$((n+1)); " + action
	})
	return rapid.Map(rapid.SliceOfN(step, 0, 10), func(steps []string) string {
		return `n=0; clear() { d=${p%/*}; test -d "$d" || { rm -f "$d"; mkdir "$d"; }; rm -rf "$p"; }` + "\n" + strings.Join(steps, "\n")
	})
}

// drawn sends a fixture's failures to rapid, which then shrinks the case.
type drawn struct {
	testing.TB
	rt *rapid.T
}

func (d drawn) Errorf(format string, args ...any) { d.rt.Errorf(format, args...) }
func (d drawn) Fatalf(format string, args ...any) { d.rt.Fatalf(format, args...) }
func (d drawn) Fatal(args ...any)                 { d.rt.Fatal(args...) }

func TestAnyEditsGoInAndComeBack(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(rt *rapid.T) {
		f := newFixture(drawn{t, rt}, rapid.Bool().Draw(rt, "linked"))
		f.atSource(edits().Draw(rt, "before"))
		f.place()
		sameFiles(f.t, "the workspace", f.start, f.checkout(f.source))
		f.inside(edits().Draw(rt, "inside"))
		if maps.Equal(f.checkout(f.files), f.start) && f.inside("git rev-parse HEAD") == f.w.Origin.Baseline {
			equal(f.t, "the branch", f.save().Branch, "")
		} else {
			f.savesAll()
		}
	})
}

func TestRefNamesAreJudgedAsGitDoes(t *testing.T) {
	t.Parallel()
	f := newFixture(t, false)
	piece := rapid.SampledFrom([]string{"a", "b", "é", "/", ".", ".lock", "@", "{", "~", "\\", "*", "\x7f", "-"})
	rapid.Check(t, func(rt *rapid.T) {
		for _, pieces := range rapid.SliceOfN(rapid.SliceOfN(piece, 0, 4), 10, 10).Draw(rt, "names") {
			name := strings.Join(slices.Insert(pieces, 0, "refs/heads/"), "")
			_, ours := git.ParseRefs(someID + " " + name)
			if _, gits := git.Through(f.run).Output(t.Context(), "check-ref-format", name); (ours == nil) != (gits == nil) {
				rt.Fatalf("%q: we say %v, and git says %v", name, ours, gits)
			}
		}
	})
}

package workspace

import (
	"fmt"
	"maps"
	"path"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/git"
)

var someID = strings.Repeat("a", 40)

func FuzzParseRefs(f *testing.F) {
	for _, name := range []string{"refs/heads/a", "refs/../a", "refs/", "refs/a\x00b", "HEAD", "refs/a//b"} {
		f.Add(someID + " " + name + "\n")
	}
	f.Fuzz(func(t *testing.T, listing string) {
		r, err := git.ParseRefs(listing)
		if err != nil {
			return
		}
		var printed strings.Builder
		for name, id := range r {
			if !git.IsObjectID(id) || !strings.HasPrefix(name, "refs/") || path.Clean(name) != name || strings.ContainsAny(name, " \x00\n") {
				t.Errorf("accepted %q at %q", name, id)
			}
			fmt.Fprintf(&printed, "%s %s\n", id, name)
		}
		if again, err := git.ParseRefs(printed.String()); err != nil || !maps.Equal(again, r) {
			t.Errorf("%v was read back as %v, %v", r, again, err)
		}
	})
}

func FuzzParseStatus(f *testing.F) {
	for _, entry := range []string{
		"? a b", "? nest/", "? ", "?", "1 M", "# branch.head main", "# branch.oid (initial)",
		"1 MM N... 100644 100644 100644 " + someID + " " + someID + " a",
		"u UU N... 100644 100644 100644 100644 " + someID + " " + someID + " " + someID + " a",
	} {
		f.Add("# branch.oid " + someID + "\x00" + entry + "\x00")
	}
	f.Fuzz(func(t *testing.T, status string) {
		s := newSurvey()
		if s.parseStatus(status) != nil {
			return
		}
		if s.head != "" && !git.IsObjectID(s.head) {
			t.Errorf("accepted %q as HEAD", s.head)
		}
		for _, name := range s.edited {
			if name == "" || !strings.Contains(status+"\x00", " "+name+"\x00") {
				t.Errorf("made up the file %q", name)
			}
		}
	})
}

func FuzzParseFiles(f *testing.F) {
	for _, listing := range []string{"H a\x00S b c\x00h d\x00", "H \x00", " a", "garbage"} {
		f.Add(listing)
	}
	f.Fuzz(func(t *testing.T, listing string) {
		s := newSurvey()
		if s.parseFiles(listing) != nil {
			return
		}
		for name := range s.covered {
			// The empty name would stand for the whole workspace.
			if name == "" || !strings.Contains(listing+"\x00", " "+name+"\x00") {
				t.Errorf("made up the file %q", name)
			}
		}
		for name := range s.unwatched {
			equal(t, "whether an unwatched file is listed", s.covered[name], true)
		}
	})
}

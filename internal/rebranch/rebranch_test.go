package rebranch_test

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/rebranch"
	"github.com/paddock-sandbox/paddock/internal/testenv"
)

func TestRename(t *testing.T) {
	for name, c := range map[string]struct {
		before string
		// want is the branches afterwards, or "" if they are as they were.
		want string
	}{
		"loose":            {"", "*new main"},
		"packed":           {"git tag -am tag tag; git pack-refs --all", "*new main"},
		"packed and moved": {"git pack-refs --all; git commit -q --allow-empty -m later", "*new main"},
		"on another":       {"git checkout -q main", "*main new"},
		"deleted":          {"git checkout -q main; git branch -qD old", ""},
		"taken":            {"git branch new main; git pack-refs --all", ""},
		"taken as a path":  {"git branch new/part; git pack-refs --all", ""},
		"locked":           {"touch .git/refs/heads/old.lock", ""},
		"in a rebase":      {"mkdir .git/rebase-merge", ""},
	} {
		t.Run(name, func(t *testing.T) {
			repo := testenv.NewRepo(t, map[string]string{"file": "text"})
			repo.Sh("git checkout -qb old; git commit -q --allow-empty -m work\n" + c.before)
			branches := func() string {
				return strings.Join(slices.Sorted(strings.FieldsSeq(repo.Git("for-each-ref", "--format=%(HEAD)%(refname:short)", "refs/heads"))), " ")
			}
			tips := func() string { return repo.Sh("git for-each-ref --format='%(objectname)' | sort") }
			before, tipsBefore := branches(), tips()
			err := rebranch.Rename{GitDir: filepath.Join(repo.Dir, ".git"), From: "refs/heads/old", To: "refs/heads/new"}.Do()
			if got := branches(); (err == nil) != (c.want != "") || got != cmp.Or(c.want, before) || tips() != tipsBefore {
				t.Errorf("got %q from %q, and %v", got, before, err)
			}
			repo.Git("fsck", "--strict")
		})
	}
}

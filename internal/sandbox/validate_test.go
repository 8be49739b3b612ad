package sandbox

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"pgregory.net/rapid"

	"github.com/paddock-sandbox/paddock/internal/testenv"
)

func text(n int) string { return strings.Repeat("x", n) }

func one(key, value string) map[string]string { return map[string]string{key: value} }

func pairs(n, size int) map[string]string {
	m := make(map[string]string)
	for i := range n {
		m[strconv.Itoa(i)] = text(size)
	}
	return m
}

func TestValidate(t *testing.T) {
	mounts := func(n int, m Mount) Request { return Request{Mounts: slices.Repeat([]Mount{m}, n)} }
	history := func(key string, paths ...string) Request { return Request{History: &History{key, paths}} }
	for want, cases := range map[Code][]interface{ Validate() error }{
		"": {
			Request{}, Request{Name: text(63), Template: BaseTemplate, Code: PlaceClone, Repo: "/repo"}, Request{Code: PlaceNone},
			Request{SearchPath: make([]string, maxSearchPath)}, mounts(maxMounts, Mount{Source: "/a", Target: "/b"}),
			Request{Repo: "https://example.com/repo", Ref: "pull/1/head"}, Request{Code: PlaceWorktree, Repo: "git@example.com:repo"}, Request{Upload: "u"},
			Request{Code: PlaceMount, Repo: "/repo", Hide: []string{"!.env"}}, Request{Repo: "/repo", Ref: "HEAD~2", Carry: []string{"**/.env"}},
			history(text(maxHistoryKey), ".tool/*/*.jsonl"),
			Request{Env: one("A", text(maxArgumentBytes-2))}, Request{Env: pairs(4, maxEnvBytes/4-3)},
			Request{Metadata: pairs(maxMetadataPairs, maxMetadataValue)}, Request{Metadata: one(text(maxMetadataKey), "")},
			Command{Argv: []string{"echo", ""}, Timeout: MaxTimeout, Terminal: &TerminalSize{1, 1}},
			Command{Script: text(maxArgumentBytes)}, Command{Argv: slices.Repeat([]string{text(maxArgumentBytes - 1)}, 8)},
		},
		Invalid: {
			Request{Rebuild: true}, Request{Prepare: []string{" "}}, Forking{}, Forking{Count: MaxForks + 1}, Forking{Count: 10, Name: text(61)},
			Snapshotting{Name: BaseTemplate}, Snapshotting{Name: "prepared-x"}, Pool{Size: -1}, Pool{Size: MaxPool + 1},
			Request{Name: text(64)}, Request{Code: "copy"}, Request{Code: PlaceClone}, Request{Code: PlaceNone, Repo: "/repo"},
			Request{Repo: "relative/repo"}, Request{Repo: "-oProxyCommand:x"}, Request{Code: PlaceWorktree}, Request{Code: PlaceMount, Repo: "https://example.com/repo"},
			Request{Ref: "main"}, Request{Code: PlaceMount, Repo: "/repo", Ref: "main"}, Request{Repo: "/repo", Ref: "--all"}, Request{Repo: "/repo", Ref: "a:b"},
			Request{Upload: "u", Repo: "/repo"}, Request{Repo: "/repo", Carry: []string{"../x"}}, Request{Repo: "/repo", Carry: []string{"/x"}}, Request{Carry: []string{"x"}},
			Request{Code: PlaceMount, Repo: "/repo", Hide: []string{"["}}, Request{Setup: []string{" "}}, Request{Setup: slices.Repeat([]string{"a"}, maxSetup+1)},
			Request{SearchPath: make([]string, maxSearchPath+1)},
			history("", "a"), history("k"), history("k", "../a"), history("k", "/a"), history("k", "."), history("k", "a/**"), history("k", "[a/b]"), history("k", "a/b/c/d/e/f/g/h/i"),
			mounts(maxMounts+1, Mount{Source: "/a", Target: "/b"}), mounts(1, Mount{Source: "a", Target: "/b"}),
			mounts(1, Mount{Source: "/a"}), mounts(1, Mount{Source: "/a", Target: "/b\x00"}),
			Request{Env: one("A", text(maxArgumentBytes-1))}, Request{Env: pairs(4, maxEnvBytes/4-2)},
			Request{Env: one("", "x")}, Request{Env: one("A=B", "x")}, Request{Env: one("A", "\x00")},
			Request{Metadata: pairs(maxMetadataPairs+1, 0)}, Request{Metadata: pairs(1, maxMetadataValue+1)},
			Request{Metadata: one(text(maxMetadataKey+1), "")}, Request{Metadata: one("", "")}, Request{Metadata: one("a=b", "")},
			Command{}, Command{Argv: []string{""}}, Command{Script: "a", Argv: []string{"a"}},
			Command{Script: "a", Timeout: -1}, Command{Script: "a", Timeout: MaxTimeout + 1}, Command{Script: "a", Terminal: &TerminalSize{Cols: 80}},
			Command{Script: "a", Dir: "\x00"}, Command{Argv: []string{"a", "\x00"}}, Command{Script: "a", Env: one("\x00", "")},
			Command{Script: text(maxArgumentBytes + 1)}, Command{Argv: slices.Repeat([]string{text(maxArgumentBytes)}, 8)},
		},
	} {
		for i, c := range cases {
			if err := c.Validate(); (err == nil) != (want == "") || err != nil && CodeOf(err) != want {
				t.Errorf("case %d of %q: got %v", i, want, err)
			}
		}
	}
}

func TestNamesAreHostNamesAndBranches(t *testing.T) {
	git := testenv.Tool(t, "git")
	label := regexp.MustCompile(`^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$`)
	parts := rapid.SampledFrom([]string{"a", "7", "-", "B", ".", "..", ".lock", "/", "@{", "_", " ", "\n", "é", "\u212a", "\xff", text(31)})
	rapid.Check(t, func(t *rapid.T) {
		name := strings.Join(rapid.SliceOfN(parts, 1, 5).Draw(t, "parts"), "")
		err := ValidateName("name", name)
		if (err == nil) != label.MatchString(name) {
			t.Fatalf("%q: got %v", name, err)
		} else if err != nil {
			_, name, _ = strings.Cut(err.Error(), "such as ") // the suggestion must do
		}
		if err := errors.Join(ValidateName("name", name), exec.CommandContext(t.Context(), git, "check-ref-format", "refs/heads/"+name).Run()); err != nil {
			t.Fatalf("%q: %v", name, err)
		}
	})
}

func TestGeneratedNamesAreValid(t *testing.T) {
	id := NewID()
	for _, last := range "abcdefghijklmnopqrstuvwxyz234567" {
		if err := errors.Join(ValidateName("name", id), ValidateName("name", NameFor(id[:len(id)-1]+string(last)))); err != nil {
			t.Error(err)
		}
	}
}

func TestCodeOf(t *testing.T) {
	for err, want := range map[error]Code{
		fmt.Errorf("wrapped: %w", Errorf(Conflict, "taken")): Conflict,
		&os.PathError{Err: syscall.ENOSPC}:                   NoSpace, syscall.EDQUOT: NoSpace, os.ErrNotExist: Internal,
	} {
		if got := CodeOf(err); got != want {
			t.Errorf("CodeOf(%v) = %s, want %s", err, got, want)
		}
	}
}

func TestWithin(t *testing.T) {
	for paths, want := range map[[2]string]bool{{"/a", "/a"}: true, {"/a/b", "/a"}: true, {"/a", "/"}: true, {"/ab", "/a"}: false, {"/", "/a"}: false} {
		if Within(paths[0], paths[1]) != want {
			t.Errorf("Within(%q) is not %v", paths, want)
		}
	}
}

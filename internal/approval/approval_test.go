package approval

import (
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/paddock-sandbox/paddock/internal/config"
	"github.com/paddock-sandbox/paddock/internal/home"
	"github.com/paddock-sandbox/paddock/internal/testenv"
)

var sample = Approval{Trusted: true, Profiles: map[string][]config.Grant{"": {{Flag: "--carry .env"}}, "e2e": {{Flag: "--setup make", OnHost: true}}},
	Devcontainers: map[string][]string{".devcontainer.json": {"env:HOME", "privileged"}}}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func saved(t *testing.T) Store {
	s := Store{Home: home.Dir(filepath.Join(t.TempDir(), "state")), Repo: t.TempDir()}
	must(t, os.Mkdir(filepath.Join(s.Repo, ".git"), 0o755))
	must(t, s.Save(sample))
	return s
}

func expect(t *testing.T, what string, s Store, want Approval) {
	t.Helper()
	if got, err := s.Load(); !reflect.DeepEqual(got, want) || err != nil {
		t.Errorf("%s: got %+v, %v", what, got, err)
	}
}

func TestItBindsToOneCheckoutAndDaemon(t *testing.T) {
	s := saved(t)
	link := filepath.Join(t.TempDir(), "link")
	must(t, os.Symlink(s.Repo, link))
	expect(t, "through a link", Store{Home: s.Home, Repo: link}, sample)
	expect(t, "another checkout", Store{Home: s.Home, Repo: t.TempDir()}, Approval{})
	expect(t, "another daemon", Store{Home: s.Home, Repo: s.Repo, Daemon: "https://paddock.example.com"}, Approval{})
	for _, want := range []bool{true, false} {
		if found, err := s.Revoke(); found != want || err != nil {
			t.Errorf("got %v, %v", found, err)
		}
		expect(t, "revoked", s, Approval{})
	}
}

func TestALaterCloneDoesNotInherit(t *testing.T) {
	s := saved(t)
	first, git := birth(s.Repo), filepath.Join(s.Repo, ".git")
	if first == "" {
		t.Skip("this file system does not record when a file was made")
	}
	must(t, os.WriteFile(filepath.Join(git, "index"), nil, 0o644))
	expect(t, "after work in it", s, sample)
	testenv.Eventually(t, "the file system's clock moves", func() bool {
		must(t, os.RemoveAll(git))
		must(t, os.Mkdir(git, 0o755))
		return birth(s.Repo) != first
	})
	expect(t, "cloned again", s, Approval{})
}

func TestARepositoryCannotSupplyOne(t *testing.T) {
	s := saved(t)
	inside := Store{Home: home.Dir(filepath.Join(s.Repo, "state")), Repo: s.Repo}
	if err := inside.Save(sample); err == nil || !strings.Contains(err.Error(), "PADDOCK_HOME") {
		t.Errorf("got %v", err)
	}
	must(t, os.Rename(string(s.Home), string(inside.Home)))
	expect(t, "inside", inside, Approval{})
	must(t, os.Symlink(string(inside.Home), string(s.Home)))
	expect(t, "linked to inside", s, Approval{})
}

func TestOtherFormats(t *testing.T) {
	s := saved(t)
	for text, says := range map[string]string{`{"version": 2, "trusted": "always"}`: "newer Paddock", `{"version": 1, "tru`: "damaged", `{"trusted": true}`: "damaged"} {
		must(t, os.WriteFile(s.path(), []byte(text), 0o600))
		if got, err := s.Load(); got.Trusted || err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("%s: got %+v, %v", text, got, err)
		}
	}
}

func TestReadersNeverSeeHalfOfOne(t *testing.T) {
	s := saved(t)
	var writers errgroup.Group
	for range 16 {
		writers.Go(func() error {
			defer expect(t, "among writers", s, sample)
			return s.Save(sample)
		})
	}
	must(t, writers.Wait())
	if entries, err := os.ReadDir(s.Home.Approvals()); len(entries) != 1 || err != nil {
		t.Errorf("left %v, %v", entries, err)
	}
}

package template

import (
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/testenv"
)

func must(t testing.TB, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

// newHost returns a directory that holds a home, with Paddock's state in it, and some programs.
func newHost(t *testing.T, programs ...string) (string, Private) {
	dir := testenv.Dir(t)
	private := Private{Homes: []string{dir + "/users/me"}, State: dir + "/users/me/.local/state/paddock"}
	must(t, os.MkdirAll(private.State+"/data", 0o700))
	for _, name := range programs {
		must(t, os.MkdirAll(path.Dir(dir+name), 0o755), os.WriteFile(dir+name, nil, 0o755))
	}
	return dir, private
}

func visible(r Root, name string) bool {
	return slices.ContainsFunc(slices.Concat(r.System, r.Shown, r.Mounts), func(m sandbox.Mount) bool { return overlaps(name, m.Source) }) &&
		!slices.ContainsFunc(r.Hidden, func(dir string) bool { return sandbox.Within(name, dir) })
}

func TestBaseShowsNothingPrivate(t *testing.T) {
	dir, private := newHost(t, "/users/me/bin/tool")
	t.Setenv("TOKEN", "hunter2")
	t.Setenv("LANG", "hunter2")
	r, err := Base(sandbox.Request{Name: "box", SearchPath: []string{dir + "/users/me/bin", ".", "", "/usr/bin"}}, private)
	must(t, err)
	for _, name := range []string{
		private.Homes[0], private.State, "/root", "/home", "/run", "/var", "/etc/shadow", "/etc/passwd", "/etc/ssh", "/etc/ssl/private",
		"/etc/pki/tls/private", "/etc/environment", "/etc/machine-id", "/etc/resolv.conf", "/etc/maven/settings.xml",
	} {
		if visible(r, name) {
			t.Errorf("%s is shown", name)
		}
	}
	if all := fmt.Sprint(r); strings.Contains(all, "hunter2") || strings.Contains(all, dir) || !strings.HasPrefix(r.Env["PATH"], OwnBin+":/usr/bin:") {
		t.Errorf("something of the caller's is in %s", all)
	}
	isDir := make(map[string]bool)
	for _, e := range r.Entries {
		if _, twice := isDir[e.Path]; twice || e.Path != "/" && !isDir[path.Dir(e.Path)] {
			t.Errorf("%s comes twice, or before its directory", e.Path)
		}
		isDir[e.Path] = e.Mode.IsDir()
	}
}

func TestPrivateDirectoriesUnderUsrAreHidden(t *testing.T) {
	const secret = "/usr/share" // one that every host has
	link := testenv.Dir(t) + "/link"
	must(t, os.Symlink(secret, link))
	for name, c := range map[string]struct {
		repo    string
		private Private
	}{"home": {private: Private{Homes: []string{link}}}, "state": {private: Private{State: secret}}, "repository": {repo: secret}} {
		r, err := Base(sandbox.Request{Repo: c.repo, SearchPath: []string{secret}}, c.private)
		if must(t, err); visible(r, secret) || strings.Contains(r.Env["PATH"], secret) || !visible(r, "/usr/bin") {
			t.Errorf("as the %s: hid %q, with PATH %s", name, r.Hidden, r.Env["PATH"])
		}
	}
}

func TestFindPrivate(t *testing.T) {
	dir, want := newHost(t)
	must(t, os.Symlink("users/me", dir+"/link"))
	for home, counts := range map[string]bool{dir + "/link": true, "/": false, "/usr/sbin": false, "": false} {
		t.Setenv("HOME", home)
		got := FindPrivate(dir + "/link/.local/state/paddock")
		if got.State != want.State || slices.Contains(got.Homes, want.Homes[0]) != counts || slices.Contains(got.Homes, home) {
			t.Errorf("HOME=%s: got %+v", home, got)
		}
	}
}

func TestMountSources(t *testing.T) {
	dir, private := newHost(t, "/users/me/tool/run")
	me := private.Homes[0]
	must(t, syscall.Mkfifo(dir+"/pipe", 0o644))
	for want, sources := range map[sandbox.Code][]string{
		"":              {me + "/tool", me + "/tool/run"},
		sandbox.Invalid: {dir + "/absent"},
		sandbox.Refused: {"/", me, me + "/tool/..", dir + "/users", me + "/.local", private.State, private.State + "/data", dir + "/pipe", "/dev/null", "/proc/self"},
	} {
		for _, source := range sources {
			link := testenv.Dir(t) + "/link"
			must(t, os.Symlink(source, link))
			for _, name := range []string{source, link} {
				r, err := Base(sandbox.Request{Mounts: []sandbox.Mount{{Source: name, Target: "/opt/x"}}}, private)
				if (err == nil) != (want == "") || err != nil && sandbox.CodeOf(err) != want || err == nil && r.Mounts[0].Source != source {
					t.Errorf("%s by way of %s: got %v, %v; want %q", source, name, r.Mounts, err, want)
				}
			}
		}
	}
}

func TestMountTargets(t *testing.T) {
	dir, private := newHost(t, "/tool/run")
	for fits, targets := range map[bool][]string{
		true: {"/opt", "/opt/x/", "/data", "/mnt/firstborn", Home + "/.cache", "/etc/tool", "/usr/share"},
		false: {
			"/", "/usr", "/bin", "/etc", "/etc/passwd", "/etc/passwd/x", "/home", Home, "/tmp", "/proc/1", "/dev", Workspace + "/x", OwnDir,
			"/opt/../workspace", "/mnt", "/mnt/first", "/mnt/first/x", "/usr/absent", "/bin/absent",
		},
	} {
		for _, target := range targets {
			_, err := Base(sandbox.Request{Mounts: []sandbox.Mount{{Source: dir + "/tool", Target: "/mnt/first"}, {Source: dir + "/tool", Target: target}}}, private)
			if (err == nil) != fits || err != nil && sandbox.CodeOf(err) != sandbox.Invalid {
				t.Errorf("%s: got %v", target, err)
			}
		}
	}
}

// /etc/java-*-openjdk is such a directory, on the hosts that have one.
func TestNoMountPointIsMadeInADirectoryThatAPatternMatched(t *testing.T) {
	r := Root{System: []sandbox.Mount{{Source: "/etc/java-0-openjdk", Target: "/etc/java-0-openjdk"}}}
	if why := r.unfitTarget("/etc/java-0-openjdk/absent"); !strings.Contains(why, "read-only") {
		t.Errorf("got %q", why)
	}
}

func TestPathFollowsAMount(t *testing.T) {
	dir, private := newHost(t, "/tool/bin/run", "/tool/a:b/run", "/toolbox/run")
	r, err := Base(sandbox.Request{
		Mounts:     []sandbox.Mount{{Source: dir + "/tool", Target: "/opt/t"}},
		SearchPath: []string{dir + "/toolbox", dir + "/tool/bin", dir + "/tool/a:b", dir + "/tool/bin/", "/usr/bin"},
	}, private)
	if must(t, err); !strings.HasPrefix(r.Env["PATH"], OwnBin+":/opt/t/bin:/usr/bin:") {
		t.Errorf("PATH is %s", r.Env["PATH"])
	}
}

func TestMissingSuggestsMountsThatWork(t *testing.T) {
	for _, c := range []struct {
		entry, program string // in the home; the entry holds the program or a link to it
		want           []string
	}{
		{"/.nvm/v22/bin", "/.nvm/v22/bin/tool", []string{"/.nvm/v22"}},
		{"/.nvm/v22/bin", "/.nvm/v22/lib/tool/bin/cli", []string{"/.nvm/v22"}},
		{"/.pyenv/shims", "/.pyenv/shims/tool", []string{"/.pyenv"}},
		{"/bin", "/bin/tool", []string{"/bin"}},
		{"/.local/bin", "/.local/share/tool/bin/tool", []string{"/.local/bin", "/.local/share/tool"}},
		{"/python/libexec/bin", "/python/bin/tool3", []string{"/python"}},
		{"/bin", "/tool.sh", []string{"/bin", "/tool.sh"}},
	} {
		dir, private := newHost(t, "/users/me"+c.program)
		me := private.Homes[0]
		if link := me + c.entry + "/tool"; link != me+c.program {
			must(t, os.MkdirAll(me+c.entry, 0o755), os.Symlink(me+c.program, link))
		}
		must(t, os.WriteFile(dir+"/tool", nil, 0o644)) // not a program
		req := sandbox.Request{SearchPath: []string{dir, me + c.entry}}
		found, mounts := Missing("tool", req, private)
		var got []string
		for _, m := range mounts {
			got = append(got, strings.TrimPrefix(m.Source, me))
		}
		if found != filepath.Join(me, c.entry, "tool") || !slices.Equal(got, c.want) {
			t.Errorf("%+v: found %s, and would mount %q", c, found, got)
		}
		req.Mounts = mounts
		_, err := Base(req, private)
		if _, more := Missing("tool", req, private); err != nil || more != nil {
			t.Errorf("%+v: with those mounts, got %v and the need for %v", c, err, more)
		}
	}
}

func TestNothingIsMissing(t *testing.T) {
	dir, private := newHost(t, "/bin/tool")
	for _, command := range []string{"env", "absent", "", "bin/tool", "bin"} {
		if _, mounts := Missing(command, sandbox.Request{SearchPath: []string{dir, "/usr/bin"}}, private); mounts != nil {
			t.Errorf("%q: would mount %v", command, mounts)
		}
	}
}

func TestLacking(t *testing.T) {
	dir, private := newHost(t, "/users/me/bin/python9")
	t.Setenv("PATH", dir+"/users/me/bin") // base does not show it
	r, err := Base(sandbox.Request{}, private)
	must(t, err)
	if got := r.lacking("sh", "python9", "env"); !slices.Equal(got, []string{"python9"}) {
		t.Errorf("got %q", got)
	}
}

func TestNoMountShowsACache(t *testing.T) {
	above := t.TempDir()
	cache := above + "/vm"
	must(t, os.MkdirAll(cache+"/bakes", 0o700))
	for _, source := range []string{above, cache, cache + "/bakes"} {
		_, control := FindPrivate("/nonexistent").Resolve(sandbox.Mount{Source: source})
		if _, err := FindPrivate("/nonexistent", cache).Resolve(sandbox.Mount{Source: source}); control != nil || sandbox.CodeOf(err) != sandbox.Refused {
			t.Errorf("%s: got %v, and with no cache %v", source, err, control)
		}
	}
}

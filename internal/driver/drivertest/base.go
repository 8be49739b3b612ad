package drivertest

import (
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/testenv"
)

// login runs a script as E2B's SDKs do.
func (b box) login(user, script string) string {
	b.r.Helper()
	result := b.exec(client.Command{Argv: []string{"/bin/bash", "-l", "-c", "set -e; " + script}, User: user})
	if result.ExitCode != 0 || result.Stderr != "" {
		b.r.Fatalf("%s: %+v", script, result)
	}
	return strings.Join(strings.Fields(result.Stdout), " ")
}

func baseTemplate(r *rig) {
	if !r.traits.OwnRoot {
		r.Skip("it has no template")
	}
	testenv.Tool(r, "/usr/bin/python3")
	b := r.empty()
	equal(r, "the user", b.login("", "id -un; id -gn; echo ~ $SHELL; stat -c %U:%G:%a ~"), "user user /home/user /bin/bash user:user:755")
	const makeFiles = "for d in ~ /tmp .; do touch $d/$USER.f; mkdir $d/$USER.d; stat -c %a $d/$USER.[fd]; done"
	modes := strings.Fields(b.login("", makeFiles))
	if r.traits.Remote { // its /tmp is a volume, which may hand down its group
		modes[2] = strings.TrimPrefix(modes[2], "2")
	}
	equal(r, "new files", strings.Join(modes, " "), "755 644 755 644 755 644")
	equal(r, "the PATH of a login shell", b.login("", "echo $PATH"), b.sh("echo $PATH"))
	equal(r, "python3", b.login("", `python3 -c 'import ssl, sqlite3, getpass; print(getpass.getuser())'`), "user")
	equal(r, "links from Python's library into /etc", b.login("", "find /usr/lib/python3* -maxdepth 1 -lname '/etc/*' -xtype l"), "")
	equal(r, "a commit", b.login("", `git config --global user.name Some; git config --global user.email some@example.com
		git init -q -b main ~/repo; cd ~/repo; touch file; git add file; git commit -qm First; git log --format=%an:%s`), "Some:First")

	t := b.open("echo $$; read")
	equal(r, "a command's pid", t.expect("\n"), fmt.Sprint(t.Process.PID))
	b.sh(fmt.Sprint("kill ", t.Process.PID))
	equal(r, "killing it by that from inside", t.wait(), client.Exit{ExitCode: 143})

	if r.traits.RootUser {
		equal(r, "root", b.login("root", "id -un; id -gn; echo ~; stat -c %U:%a ~"), "root root /root root:700")
		equal(r, "root's new files", b.login("root", makeFiles), "755 644 755 644 755 644")
		b.login("root", `echo 'export ADDED=yes PATH=$PATH:/opt/added' >/etc/profile.d/added.sh`)
		equal(r, "what /etc/profile.d adds", b.login("", "echo $ADDED $PATH"), "yes "+b.sh("echo $PATH")+":/opt/added")
	}
}

func extendedAttributes(r *rig) {
	if !r.traits.OwnRoot {
		r.Skip("its files are the host's")
	}
	testenv.Tool(r, "/usr/bin/python3")
	shown := testenv.Dir(r)
	r.must(os.Chmod(shown, 0o777))
	testenv.Need(r, unix.Setxattr(shown, "user.host", []byte("set"), 0))
	python := func(b box, script string, places ...string) string {
		r.Helper()
		got := b.exec(client.Command{Argv: append([]string{"python3", "-c", "import ctypes, os, sys\nfor d in sys.argv[1:]: f = d + '/file'; " + script}, places...)})
		return strings.TrimSpace(got.Stdout + got.Stderr)
	}
	const (
		set = `open(f, 'w'); os.setxattr(f, 'user.a', b'\0one'); os.setxattr(f, 'user.b', b''); os.removexattr(f, 'user.b')`
		// The last asks only for the size, as getfattr and cp do first.
		get  = `print([n for n in os.listxattr(f) if n[:5] == 'user.'], os.getxattr(f, 'user.a'), ctypes.CDLL(None).getxattr(f.encode(), b'user.a', None, 0))`
		want = `['user.a'] b'\x00one' 4`
	)
	check := func(what string, b box, places ...string) {
		r.Helper()
		equal(r, what, python(b, get, places...), strings.TrimSpace(strings.Repeat(want+"\n", len(places))))
	}
	everywhere := []string{".", "/home/user", "/tmp"}
	b := r.empty()
	equal(r, "setting them", python(b, set, everywhere...), "")
	check("at once", b, everywhere...)
	b.sh("chmod 0 /tmp/file")
	b.snapshot(client.SnapshotRequest{Name: "marked"})
	copies := map[string]client.Limits{"in a snapshot's files": r.otherLimits()}
	if r.traits.KeepsMemory {
		copies["in a snapshot"] = client.Limits{}
	}
	for what, limits := range copies {
		c := r.create(client.CreateRequest{Template: "marked", Limits: limits})
		c.sh("chmod 600 /tmp/file")
		check(what, c, everywhere...)
	}
	r.must(second(r.api.Stop(r.ctx, b.ID)), second(r.api.Start(r.ctx, b.ID)))
	check("after a stop", b, ".", "/home/user")

	// With a writable mount, gVisor reaches the host's files in another way.
	b, ok := r.mount(client.CreateRequest{Code: "none", Mounts: []client.Mount{{Source: testenv.Dir(r), Target: "/opt/live", Writable: true}, {Source: shown, Target: "/opt/shown"}}})
	if !ok {
		return
	}
	equal(r, "setting them beside a mount", python(b, set, ".", "/opt/live"), "")
	check("beside a mount", b, ".", "/opt/live")
	r.contains("removing one from a read-only mount", python(b, "os.removexattr(d, 'user.host')", "/opt/shown"), "Read-only")
	if r.traits.RootUser {
		for _, name := range []string{"security.capability", "trusted.a"} {
			const setUID = `bytes([1, 0, 0, 2, 128]) + bytes(15)`
			r.contains("root's setting of "+name, b.try(fmt.Sprintf(`sudo python3 -c 'import os; os.setxattr("/opt/live/file", "%s", %s)'`, name, setUID)).Stderr, "not supported")
		}
	}
}

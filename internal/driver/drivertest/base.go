package drivertest

import (
	"fmt"
	"strings"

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
	equal(r, "new files", b.login("", makeFiles), "755 644 755 644 755 644")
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

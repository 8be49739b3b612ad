package drivertest

import (
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/testenv"
)

func (r *rig) needRoot() {
	if !r.traits.RootUser {
		r.Skip("it has no root")
	}
}

func sudoCommands(r *rig) {
	if !r.traits.OwnRoot {
		r.Skip("its sudo is the host's")
	}
	b := r.empty()
	if !r.traits.RootUser {
		got := b.try("sudo touch made || { ls; exit 9; }")
		equal(r, "without root", fmt.Sprint(got.ExitCode, got.Stdout), "9")
		if r.traits.Remote { // nothing is added to its image
			r.contains("the cause", got.Stderr, "sudo: command not found")
			return
		}
		r.contains("the cause", got.Stderr, "no_new_privs")
		r.contains("the fix", got.Stderr, "--boundary gvisor")
		return
	}
	for _, c := range [][2]string{
		{"sudo id", "uid=0(root) gid=0(root) groups=0(root)"},
		{"env -i /usr/bin/sudo chmod 700 /usr/bin/yes; env -i sudo whoami", "root"},
		{"sudo -u nobody id", "uid=65534(nobody) gid=65534(nogroup) groups=65534(nogroup)"},
		{"sudo -g nogroup sh -c 'id -un; id -gn'; sudo -u '#77' -g '#78' sh -c 'id -u; id -g'", "user nogroup 77 78"},
		{"echo in | sudo -S -p '' --prompt=x cat; cd /var/tmp; sudo -nk -- pwd", "in /var/tmp"},
		{"sudo sh -c 'exit 42' || echo $?; python3 -c 'import subprocess as s; print(s.call([\"sudo\", \"sh\", \"-c\", \"kill -QUIT $$\"]))'", "42 -3"},
		{`A=a sudo B=b sh -c 'echo "[$A]" $B $HOME $USER $SUDO_USER $SUDO_UID'`, "[] b /root root user 1000"},
		{`export A=a B=b; sudo -E printenv A HOME; sudo -EH printenv HOME; sudo --preserve-env=B sh -c 'echo $A$B'`, "a /home/user /root b"},
		{`sudo -i pwd; echo 'echo $0' | sudo -i; sudo -s echo '$USER' '; two  words'`, "/root -bash root ; two words"},
		{"sudo -v; sudo -k; sudo -l | tail -n 1; sudo -l touch unmade; test ! -e unmade", "(ALL : ALL) NOPASSWD: ALL /usr/bin/touch unmade"},
		{"mkfifo ask; sudo -b sh -c 'read line <ask; echo $line $USER'; echo late >ask", "late root"},
		{"echo 'echo bare' >bare; chmod +x bare; sudo ./bare; sudo sudo -u user printenv SUDO_USER", "bare root"},
		{"sudo mkdir /opt/x; echo hi | sudo tee /etc/x; sudo cp bare /usr/local/bin; bare; stat -c %U /opt/x /etc/x", "hi bare root root"},
		{"sudo sh -c 'umask 077; echo hers >by-root'; cat by-root", "hers"},
	} {
		equal(r, c[0], strings.Join(strings.Fields(b.sh("{ "+c[0]+"; } | cat")), " "), c[1])
	}
	for script, want := range map[string]string{
		"sudo -A id": "-A is not supported", "sudo absent": "absent: command not found", "sudo -u absent id": "unknown user absent",
		"sudo -u nobody sudo id": "nobody may not use sudo", `sudo -u nobody bash -c 'exec -a agent sudo id'`: "nobody may not use sudo",
	} {
		got := b.try(script)
		equal(r, script, fmt.Sprint(got.ExitCode, got.Stdout), "1")
		r.contains(script, got.Stderr, want)
	}

	waiting := b.open("sudo sh -c 'echo ready; read line; echo $line $USER'")
	waiting.expect("ready\n")
	b.snapshot(client.SnapshotRequest{Name: "rooted"})
	child := b.fork(client.ForkRequest{Count: 1})[0]
	resumed := child.attach(waiting.Process.ID)
	resumed.say("still\n")
	resumed.expect("still root")
	for what, c := range map[string]box{"a fork": child, "a snapshot's files": r.create(client.CreateRequest{Template: "rooted", Limits: client.Limits{Pids: 100}})} {
		equal(r, what, c.sh("sudo cat /etc/x; /usr/bin/sudo bare; stat -c %a /usr/bin/yes"), "hi\nbare\n700")
	}
}

func sudoSignals(r *rig) {
	r.needRoot()
	b := r.empty().withProbe()
	// It prints each signal, and ends at SIGTERM, which sudo passes on after any that came before it.
	const listener = "exec sudo ./probe signals"
	size := &client.TerminalSize{Cols: 80, Rows: 24}
	for what, interrupt := range map[string]func(*talk){
		"Ctrl-C":           func(t *talk) { t.say("\x03") },
		"the API's signal": func(t *talk) { r.must(r.api.Signal(r.ctx, b.ID, t.Process.ID, "INT")) },
		"the user's kill":  func(t *talk) { b.sh(fmt.Sprint("kill -INT ", t.Process.PID)) },
		"a group's kill":   func(t *talk) { b.try(fmt.Sprint("kill -INT -", t.Process.PID)) }, // gVisor reports the member that it could not signal
	} {
		t := b.start(client.StartRequest{Terminal: size, Command: client.Command{Cmd: listener}})
		t.expect("ready")
		testenv.Eventually(r, "sudo waits", func() bool {
			return b.try(fmt.Sprintf("grep -q '^State:.S' /proc/%d/status", t.Process.PID)).ExitCode == 0
		})
		interrupt(t)
		t.expect("interrupt")
		b.sh(fmt.Sprint("kill ", t.Process.PID))
		equal(r, "the exit after "+what, t.wait(), client.Exit{})
		equal(r, "what followed "+what, strings.TrimSpace(t.unread), "terminated")
	}

	t := b.start(client.StartRequest{Terminal: size, Command: client.Command{Cmd: "PS1='ready> ' exec bash --norc -i"}})
	t.expect("ready> ")
	t.say("sudo sh -c 'echo job $((6*7)) >/dev/tty; exec sleep 600'\n")
	t.expect("job 42")
	t.say("\x03")
	t.expect("ready> ")
	t.say("echo status $?; sudo -i\n")
	t.expect("status 130")
	t.expect(":~# ")
	t.say("exit 5\n")
	t.expect("ready> ")
	t.say("exit\n")
	equal(r, "the shell", t.wait(), client.Exit{ExitCode: 5})

	const sleeper = "exec sudo sh -c 'echo $$ >pids; echo ready; exec sleep 600'"
	t = b.open(sleeper)
	t.expect("ready")
	equal(r, "processes before sudo is killed", b.survivors(), "1")
	b.sh(fmt.Sprint("kill -KILL ", t.Process.PID))
	testenv.Eventually(r, "its command has died", func() bool { return b.survivors() == "0" })

	t = b.start(client.StartRequest{Command: client.Command{Argv: []string{"sudo", "bash", "-c", "rm pids; " + family}}})
	t.expect("\n")
	equal(r, "root's processes before a kill", b.survivors(), "5")
	r.must(r.api.Kill(r.ctx, b.ID, t.Process.ID))
	equal(r, "root's processes after it", b.survivors(), "0")
	equal(r, "a timeout", b.exec(client.Command{Cmd: sleeper, TimeoutSeconds: 1}).Cause, client.Cause{TimedOut: true})
	equal(r, "root's processes after that", b.survivors(), "0")
}

func sudoKeepsSecrets(r *rig) {
	r.needRoot()
	testenv.Tool(r, "curl")
	heard, secret := r.service(), rand.Text()
	b := r.create(client.CreateRequest{Env: map[string]string{"PLAIN": "dropped"}, Secrets: []client.SecretRequest{{Name: "TOKEN", Host: "api.example.com", Value: secret}}})
	equal(r, "the variables that sudo drops", b.sh(`comm -23 <(env | cut -d= -f1 | sort) <(sudo env | cut -d= -f1 | sort) | grep -vxE '_|PWD|SHLVL'`), "PLAIN")
	b.sh(`sudo sh -c 'curl -sSf -H "Authorization: $TOKEN" https://api.example.com'`)
	equal(r, "what the host got", heard(), secret)
}

func sudoIsContained(r *rig) {
	r.needRoot()
	shown, live := testenv.Dir(r), testenv.Dir(r)
	r.must(os.Chmod(shown, 0o777))
	repo := testenv.NewRepo(r, map[string]string{"file": "old\n"})
	b := r.create(client.CreateRequest{Repo: repo.Dir, Limits: client.Limits{Pids: 48},
		Mounts: []client.Mount{{Source: shown, Target: "/opt/shown"}, {Source: live, Target: "/opt/live", Writable: true}}})

	b.rootCannot(map[string]string{"mount -o remount,rw /opt/shown; touch /opt/shown/new": "touch /opt/live/new"})
	if !r.traits.AdministersKernel {
		b.checkRootLacksTheKernel()
	}
	b.try("cd /opt/live; sudo touch set-id; sudo chmod u+x set-id; sudo chmod u+s set-id; sudo chmod g+s set-id")
	info, err := os.Stat(filepath.Join(live, "set-id"))
	r.must(err)
	equal(r, "the mode on the host", info.Mode(), 0o744)
	planted := "/usr/bin/paddock-test-" + b.ID
	b.sh("sudo touch " + planted + "; test -e " + planted)
	_, err = os.Lstat(planted)
	equal(r, "root's file is absent from the host", os.IsNotExist(err), true)
}

// rootCannot takes scripts that must fail, each with its control.
func (b box) rootCannot(scripts map[string]string) {
	asRoot := func(script string) bool {
		return b.exec(client.Command{Argv: []string{"sudo", "bash", "-c", script}}).ExitCode == 0
	}
	for refused, control := range scripts {
		equal(b.r, control+" succeeds", asRoot(control), true)
		equal(b.r, refused+" succeeds", asRoot(refused), false)
	}
}

func (b box) checkRootLacksTheKernel() {
	r := b.r
	const admin, resource = 1 << 21, 1 << 24
	capabilities := func(script string) uint64 {
		set, err := strconv.ParseUint(b.sh(script+" | sed -n 's/^CapPrm:.//p'"), 16, 64)
		r.must(err)
		return set & (admin | resource)
	}
	equal(r, "the control, which is the agent's capabilities", capabilities("cat /proc/1/status"), admin)
	equal(r, "root's", capabilities("sudo cat /proc/self/status"), 0)
	equal(r, "those of a set-uid program that root made", capabilities("sudo install -m 4755 /bin/cat /opt/cat; /opt/cat /proc/self/status"), 0)
	b.rootCannot(map[string]string{
		"ulimit -Hu 49":         "ulimit -u 47",
		"ulimit -Hf unlimited":  "ulimit -f 1000",
		"exec 3</proc/1/mem":    "exec 3</proc/self/mem",
		"readlink /proc/1/fd/0": "readlink /proc/self/fd/0",
		"unshare --mount true":  "unshare --user true",
	})
}

func sudoKeepsTheProcessLimit(r *rig) {
	r.needRoot()
	b, roomy := r.create(client.CreateRequest{Limits: client.Limits{Pids: 48}}).withProbe(), r.empty().withProbe()
	equal(r, "root's processes under the default", roomy.sh("sudo ./probe fork 60"), "60")
	if n, err := strconv.Atoi(b.sh("sudo ./probe fork 60")); err != nil || n > 48 || n < 16 {
		r.Errorf("root had %d processes (%v)", n, err)
	}
	// Each id stays well under the limit, and together they would not.
	const spread = `import os, signal
made = 0
try:
    while made < 60:
        os.setresuid(2000 + made, 0, 0)
        if os.fork() == 0:
            os.closerange(0, 3)
            signal.pause()
        made += 1
except OSError:
    pass
print(made)`
	overIDs := func(b box) int {
		n, err := strconv.Atoi(strings.TrimSpace(b.exec(client.Command{Argv: []string{"sudo", "python3", "-c", spread}}).Stdout))
		r.must(err)
		return n
	}
	equal(r, "processes over many ids, under the default", overIDs(roomy), 60)
	if n := overIDs(b); n > 48 || n < 16 {
		r.Errorf("over many ids, root had %d processes", n)
	}
}

// Work is saved whatever root has done to the system, or to the agent.
func sudoLosesNoWork(r *rig) {
	r.needRoot()
	for _, damage := range []string{"chown root . file; chmod 700 . file", "rm $(command -v git) /etc/passwd", "kill -KILL 1"} {
		repo := testenv.NewRepo(r, map[string]string{"file": "old\n"})
		b := r.create(client.CreateRequest{Repo: repo.Dir})
		b.sh("echo new | sudo tee file")
		result, err := r.api.Exec(r.ctx, b.ID, client.ExecRequest{Command: client.Command{Argv: []string{"sudo", "sh", "-ec", damage}}})
		if client.CodeOf(err) != client.CodeNotRunning && (err != nil || result.ExitCode != 0) {
			r.Fatalf("%s: %+v, %v", damage, result, err)
		}
		equal(r, "the edit, after "+damage, repo.Git("show", r.remove(b).Branch+":file"), "new")
	}
}

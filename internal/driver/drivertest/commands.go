package drivertest

import (
	"fmt"
	"strings"
	"syscall"

	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/testenv"
)

func exitStatuses(r *rig) {
	b := r.empty()
	b.sh(`echo true >unmarked; echo 'exit 9' >bare; printf '#!/no/such\n' >orphan; chmod +x bare orphan`)
	for _, c := range []struct {
		argv []string
		want int
	}{
		{[]string{"true"}, 0}, {[]string{"sh", "-c", "exit 3"}, 3}, {[]string{"sh", "-c", "exit 255"}, 255},
		{[]string{"sh", "-c", "kill -TERM $$"}, 143}, {[]string{"sh", "-c", "kill -KILL $$"}, 137},
		{[]string{"no-such-command"}, 127}, {[]string{"./no-such-file"}, 127},
		{[]string{"./unmarked"}, 126}, {[]string{"./orphan"}, 126}, {[]string{"/usr"}, 126}, {[]string{"./bare"}, 9},
	} {
		equal(r, fmt.Sprint(c.argv), b.exec(client.Command{Argv: c.argv}).Exit, client.Exit{ExitCode: c.want})
	}
}

func environment(r *rig) {
	b := r.create(client.CreateRequest{Env: map[string]string{"A": "sandbox", "B": "sandbox"}})
	equal(r, "the start", b.sh("mkdir sub; pwd"), b.Workspace)
	const odd = "two words, \"$(x)\"\nand é"
	got := b.exec(client.Command{Argv: []string{"sh", "-c", `echo "$A|$B|$1|$2|$PWD"`, "sh", odd, ""}, Env: map[string]string{"B": odd}, Workdir: "sub"})
	equal(r, "output", got.Stdout, "sandbox|"+odd+"|"+odd+"||"+b.Workspace+"/sub\n")
	equal(r, "open descriptors", b.sh(`exec ls /proc/self/fd`), "0\n1\n2\n3") // the last is the listing's own
	equal(r, "the standard streams by name", b.sh(`cat /dev/stdin; echo a >/dev/stdout; echo b >/dev/stderr`), "a")
	_, err := r.api.Exec(r.ctx, b.ID, client.ExecRequest{Command: client.Command{Cmd: "true", Workdir: "absent"}})
	equal(r, "a missing directory", client.CodeOf(err), client.CodeInvalid)
}

// The agent did it in time if the sandbox still runs: otherwise the daemon stops it.
func timeout(r *rig) {
	b := r.empty()
	got := b.exec(client.Command{Cmd: "echo before; sleep 600; echo after", TimeoutSeconds: 2})
	equal(r, "output", got.Stdout, "before\n")
	equal(r, "status", got.ExitCode, 124)
	equal(r, "cause", got.Cause, client.Cause{TimedOut: true})
	equal(r, "state", b.state().State, client.StateRunning)
	equal(r, "in time", b.exec(client.Command{Cmd: "exit 3", TimeoutSeconds: 600}).Exit, client.Exit{ExitCode: 3})
}

// family starts children that get away in each of the usual ways, and prints
// the address of the one that listens once all are up.
const family = `trap '' TERM INT HUP; mkfifo up; exec 3<>up
sh -c 'echo $$ >>pids; echo >&3; exec sleep 600' &
(setsid env -i sh -c 'echo $$ >>pids; echo >&3; exec /bin/sleep 600' >/dev/null 2>&1 &)
(ulimit -m 4000000; setsid sh -c 'echo $$ >>pids; echo >&3; exec sleep 600' &)
read -u 3; read -u 3; read -u 3
(setsid sh -c 'echo $$ >>pids; exec ./probe listen 127.0.0.1:0' >&3 &)
read -u 3 address; echo $$ >>pids; echo $address; wait`

// survivors counts the processes of family that live.
func (b box) survivors() string {
	return b.sh(`n=0; for pid in $(cat pids); do if grep -qs '^State:.[^ZX]' /proc/$pid/status; then n=$((n+1)); fi; done; echo $n`)
}

func endsTree(r *rig, timeoutSeconds float64, end func(box, *talk)) {
	b := r.empty().withProbe()
	bystander := b.open("read line; echo $line")
	b.sh(`ulimit -m 4000000; mkfifo earlier; (setsid sh -c 'echo $$ >earlier; exec sleep 600' &); cat earlier >earlier.pid`)
	t := b.start(client.StartRequest{Command: client.Command{Cmd: family, TimeoutSeconds: timeoutSeconds}})
	address := t.expect("\n")
	if timeoutSeconds == 0 { // with one, the controls would race it
		equal(r, "processes before", b.survivors(), "5")
		equal(r, "binding the port before", b.try("./probe bind "+address).ExitCode, 1)
	}
	end(b, t)
	equal(r, "processes started", b.sh("wc -l <pids"), "5")
	equal(r, "processes after", b.survivors(), "0")
	b.sh("kill -0 $(cat earlier.pid); ./probe bind " + address)
	bystander.say("unharmed\n")
	bystander.expect("unharmed")
}

func timeoutEndsTree(r *rig) {
	endsTree(r, 6, func(_ box, t *talk) { equal(r, "cause", t.wait().Cause, client.Cause{TimedOut: true}) })
}

func killEndsTree(r *rig) {
	endsTree(r, 0, func(b box, t *talk) {
		r.must(r.api.Kill(r.ctx, b.ID, t.Process.ID))
		equal(r, "processes as kill returns", b.survivors(), "0")
		equal(r, "exit", t.wait(), client.Exit{ExitCode: 137, Cause: client.Cause{Killed: true}})
	})
}

func hangUpEndsTree(r *rig) {
	endsTree(r, 0, func(b box, t *talk) {
		t.Close()
		equal(r, "cause", b.attach(t.Process.ID).wait().Cause, client.Cause{Killed: true})
	})
}

func frozenAgent(r *rig) {
	if r.inOthersKernel() {
		r.Skip("its agent cannot be frozen from outside without the kernel, which its runtime needs to end it")
	}
	waited, detached := r.empty(), r.empty()
	request := client.StartRequest{Command: client.Command{Cmd: "sleep 600", TimeoutSeconds: 3}}
	t := waited.start(request)
	frozen := waited.signalFromOutside(syscall.SIGSTOP)
	_, err := r.api.Detach(r.ctx, detached.ID, request)
	r.must(err)
	frozen = append(frozen, detached.signalFromOutside(syscall.SIGSTOP)...)

	exit := t.wait()
	equal(r, "status", exit.ExitCode, 124)
	equal(r, "cause", exit.Cause, client.Cause{TimedOut: true})
	for _, b := range []box{waited, detached} {
		testenv.Eventually(r, "it is stopped", func() bool { return b.state().State == client.StateStopped })
		r.contains("reason", b.state().Reason, "timeout")
	}
	equal(r, "processes left on the host", countAlive(frozen), 0)
}

func openInput(r *rig) {
	b := r.empty()
	t := b.open("echo hi")
	equal(r, "exit", t.wait(), client.Exit{})
	equal(r, "output", t.unread, "hi\n")

	// Input that nobody reads must not keep a timeout, or a hang-up, from being noticed.
	flood := func(t *talk) {
		for block := make([]byte, 1<<20); ; {
			if _, err := t.Write(block); err != nil {
				return
			}
		}
	}
	left := b.open("sleep 600")
	go flood(left)
	t = b.start(client.StartRequest{Command: client.Command{Cmd: "sleep 600", TimeoutSeconds: 1}, OpenStdin: true})
	go flood(t)
	equal(r, "status", t.wait().ExitCode, 124)
	left.Close()
	equal(r, "cause", b.attach(left.Process.ID).wait().Cause, client.Cause{Killed: true})
}

func backgroundChild(r *rig) {
	b := r.empty()
	got := b.sh(`mkfifo ask answer; (read line <ask; echo "to a pipe whose command has ended"; echo $line >answer) & seq 50000`)
	equal(r, "lines", strings.Count(got, "\n")+1, 50000)
	equal(r, "the child's answer", b.sh("echo alive >ask; cat answer"), "alive")
}

func signals(r *rig) {
	b := r.empty()
	t := b.open(`trap 'echo caught; exit 7' TERM; echo ready; while :; do sleep 0.1; done`)
	t.expect("ready")
	r.must(r.api.Signal(r.ctx, b.ID, t.Process.ID, "TERM"))
	t.expect("caught")
	equal(r, "after a handler", t.wait(), client.Exit{ExitCode: 7})
	for name, want := range map[string]int{"SIGINT": 130, "hup": 129, "10": 138} {
		t = b.start(client.StartRequest{Command: client.Command{Argv: []string{"sleep", "600"}}})
		r.must(r.api.Signal(r.ctx, b.ID, t.Process.ID, name))
		equal(r, name, t.wait(), client.Exit{ExitCode: want})
	}
}

func killEverything(r *rig) {
	b := r.empty()
	script := "for s in TERM INT HUP USR1 PIPE; do kill -$s $PPID; done"
	if r.traits.OwnRoot { // elsewhere -1 means all of the user's processes
		script += "; kill -TERM 1; kill -TERM -1"
	}
	b.try(script)
	equal(r, "the next command", b.sh("echo works"), "works")
}

func reattach(r *rig) {
	b := r.empty()
	id := b.detach("echo first; read line; echo $line >&2; exit 5")
	t := b.attach(id)
	t.expect("first\n")
	t.Close()

	t = b.attach(id)
	t.expect("first\n")
	equal(r, "running", t.Process.Running, true)
	t.say("second\n")
	equal(r, "exit", t.wait(), client.Exit{ExitCode: 5})

	t = b.attach(id)
	equal(r, "exit, later", t.wait(), client.Exit{ExitCode: 5})
	equal(r, "output, later", t.unread, "first\nsecond\n")
	list, err := r.api.Processes(r.ctx, b.ID)
	if r.must(err); len(list) != 1 || list[0].ExitCode == nil || *list[0].ExitCode != 5 || !list[0].Detached {
		r.Errorf("processes: %+v", list)
	}
}

func terminal(r *rig) {
	b := r.empty().withProbe()
	t := b.start(client.StartRequest{Terminal: &client.TerminalSize{Cols: 101, Rows: 37}, Command: client.Command{
		Cmd: `test -t 0 -a -t 1 -a -t 2 && echo ok >/dev/tty; exec ./probe sizes`,
	}})
	equal(r, "at the start", t.expect("37 101\r\n"), "ok\r\n")
	for _, size := range []client.TerminalSize{{Cols: 80, Rows: 24}, {Cols: 213, Rows: 61}} {
		r.must(r.api.Resize(r.ctx, b.ID, t.Process.ID, size))
		t.expect(fmt.Sprintf("%d %d\r\n", size.Rows, size.Cols))
	}

	size := &client.TerminalSize{Cols: 80, Rows: 24}
	t = b.start(client.StartRequest{Terminal: size, Command: client.Command{Argv: []string{"sleep", "600"}}})
	t.say("\x03")
	equal(r, "after Ctrl-C", t.wait(), client.Exit{ExitCode: 130})

	// Ctrl-C is for the job in the foreground, and not for its shell.
	t = b.start(client.StartRequest{Terminal: size, Command: client.Command{Cmd: "PS1='ready> ' exec bash --norc -i"}})
	t.expect("ready> ")
	t.say("sh -c 'echo job $((6*7)); exec sleep 600'\n")
	t.expect("job 42")
	t.say("\x03")
	t.expect("ready> ")
	t.say("exit\n")
	equal(r, "the shell", t.wait(), client.Exit{ExitCode: 130})

	t = b.start(client.StartRequest{Terminal: size, Command: client.Command{Cmd: "echo got $(wc -c)"}})
	t.say("abc")
	r.must(t.CloseInput())
	t.expect("got 3")
	equal(r, "no terminal unless asked for", b.try("test -t 0 -o -t 1 -o -t 2").ExitCode, 1)
}

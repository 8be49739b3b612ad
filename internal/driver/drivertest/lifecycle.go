package drivertest

import (
	"github.com/paddock-sandbox/paddock/client"
)

func restart(r *rig) {
	b := r.empty()
	id := b.detach("echo before; read line; echo $line; exit 4")
	waiting := b.open("echo ready; sleep 600")
	waiting.expect("ready\n")
	r.stopDaemon()
	_, err := waiting.Next()
	equal(r, "what a waiting client hears", client.CodeOf(err), client.CodeUnavailable)

	r.startDaemon()
	t := b.attach(id)
	t.say("after\n")
	equal(r, "exit", t.wait(), client.Exit{ExitCode: 4})
	equal(r, "output", t.unread, "before\nafter\n")
	equal(r, "the other command runs", b.attach(waiting.Process.ID).Process.Running, true)
}

func stopAndStart(r *rig) {
	b := r.empty()
	b.sh("echo kept >file; setsid sleep 600 &")
	if r.traits.OwnRoot {
		b.sh("echo kept >~/file; touch /tmp/file")
	}
	procs := b.onHost()
	_, err := r.api.Stop(r.ctx, b.ID)
	r.must(err)
	equal(r, "processes left on the host", countAlive(procs), 0)
	_, err = r.api.Exec(r.ctx, b.ID, client.ExecRequest{Command: client.Command{Cmd: "true"}})
	equal(r, "a command meanwhile", client.CodeOf(err), client.CodeNotRunning)
	_, err = r.api.Start(r.ctx, b.ID)
	r.must(err)
	equal(r, "the file", b.sh("cat file"), "kept")
	if r.traits.OwnRoot {
		equal(r, "the home and /tmp", b.sh("cat ~/file; ls -A /tmp"), "kept")
	}
}

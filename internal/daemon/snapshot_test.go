package daemon_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/testenv"
)

// counter is a shell that counts in memory, and tells the count when it is sent a line through a pipe.
const counter = `mkfifo /tmp/ask /tmp/told; echo ready; n=0; while read </tmp/ask; do n=$((n+1)); echo $n >/tmp/told; done`

func (o *operator) sh(id, script string) string {
	o.t.Helper()
	result, err := o.own.Exec(o.t.Context(), id, client.ExecRequest{Command: client.Command{Cmd: script, TimeoutSeconds: 60}})
	if must(o.t, err); result.ExitCode != 0 {
		o.t.Fatalf("%s: %+v", script, result)
	}
	return strings.TrimSpace(result.Stdout)
}

func TestSnapshotsAfterAnUpgrade(t *testing.T) {
	t.Parallel()
	o, ctx, bin := newOperator(t), t.Context(), testenv.Dir(t)
	// A byte more makes another program of each, that still runs.
	install := func(more string, names ...string) {
		for _, name := range names {
			data, err := os.ReadFile(testenv.Program(t, name))
			file := filepath.Join(bin, name)
			must(t, err, os.WriteFile(file+".new", append(data, more...), 0o755), os.Rename(file+".new", file))
		}
	}
	restart := func() {
		o.Sh("paddock daemon stop; " + bin + "/paddock daemon start")
		o.own.Close()
	}
	must(t, os.Chmod(bin, 0o755))
	install("", "paddock", "paddockd", "paddock-agent", "paddock-runsc")
	restart()
	create := func(request client.CreateRequest) client.Sandbox {
		s, err := o.own.Create(ctx, request)
		must(t, err)
		return s
	}
	const look = `cat file ~/file /tmp/file; timeout 2 sh -c 'echo >/tmp/ask' && cat /tmp/told || echo none`
	expect := func(what, id, count string) {
		t.Helper()
		if got := o.sh(id, look); got != "1\n2\n3\n"+count {
			t.Errorf("%s: got %q, and want the count %s", what, got, count)
		}
	}
	s := create(client.CreateRequest{})
	o.sh(s.ID, "echo 1 >file; echo 2 >~/file; echo 3 >/tmp/file; ("+counter+") >/tmp/log & until test -s /tmp/log; do :; done")
	expect("at first", s.ID, "1")

	install("+", "paddock-agent")
	restart()
	_, snapshotErr := o.own.Snapshot(ctx, s.ID, client.SnapshotRequest{Name: "old"})
	_, err := o.own.Pause(ctx, s.ID)
	must(t, snapshotErr, err)
	expect("with another agent installed", create(client.CreateRequest{Template: "old"}).ID, "2")

	install("+", "paddock-runsc")
	restart()
	later := create(client.CreateRequest{Template: "old"})
	resumed, err := o.own.Resume(ctx, s.ID)
	old, oldErr := o.own.Template(ctx, "", "old")
	if must(t, err, oldErr); old.Kept.What != client.KeptFiles {
		t.Errorf("the snapshot still promises %+v", old.Kept)
	}
	for _, s := range []client.Sandbox{later, resumed} {
		expect("with another gVisor", s.ID, "none")
		if s.Kept.What != client.KeptFiles || !strings.Contains(s.Kept.Why, "gVisor has been replaced") {
			t.Errorf("it says %+v", s.Kept)
		}
	}
}

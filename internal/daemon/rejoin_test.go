package daemon_test

import (
	"bufio"
	"fmt"
	"io"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/testenv"
)

// job is a command of a remote client's, whose streams the test holds.
type job struct {
	*exec.Cmd
	t              *testing.T
	input          io.WriteCloser
	output, errors *bufio.Reader
}

func (o *operator) startJob(script string) job {
	cmd := o.Command(script)
	input, inErr := cmd.StdinPipe()
	output, outErr := cmd.StdoutPipe()
	errors, errErr := cmd.StderrPipe()
	must(o.t, inErr, outErr, errErr, cmd.Start())
	return job{cmd, o.t, input, bufio.NewReader(output), bufio.NewReader(errors)}
}

func (j job) await(stream *bufio.Reader, text string) {
	j.t.Helper()
	for last := ""; !strings.Contains(last, text); {
		line, err := stream.ReadString('\n')
		if err != nil {
			j.t.Fatalf("wanted %q, and it ended with %q", text, last+line)
		}
		last = line
	}
}

func (j job) rest() testenv.Result {
	output, outErr := io.ReadAll(j.output)
	errors, errErr := io.ReadAll(j.errors)
	must(j.t, outErr, errErr)
	return testenv.Result{Status: testenv.ExitCode(j.Wait()), Stdout: string(output), Stderr: string(errors)}
}

func TestARemoteClientRejoinsItsCommand(t *testing.T) {
	o := newOperator(t)
	url, key := o.serve()
	remote := fmt.Sprintf("export PADDOCK_HOME=/nonexistent PADDOCK_URL=%s PADDOCK_KEY=%s; ", url, key)
	o.Sh(remote + "paddock create --name box --code none")
	start := func(script string) job {
		j := o.startJob(remote + "exec paddock exec box -- sh -c '" + script + "'")
		j.await(j.output, "begun")
		return j
	}
	serve := func() {
		o.launch("--listen", strings.TrimPrefix(url, "http://"))
		o.awaitServing()
	}
	// The first writes more than a sandbox keeps.
	patient := start(`seq 900000; echo begun; read a; echo "$a"; cat; exit 7`)
	impatient := start("echo begun; exec sleep 600")
	deaf := start(`trap "" INT; echo begun; exec sleep 601`)
	fed := start("echo begun; cat")
	_, err := io.WriteString(fed.input, "part\n")
	must(t, err)
	fed.await(fed.output, "part")

	must(t, o.process.Signal(syscall.SIGTERM))
	<-o.exited
	if got := fed.rest(); got.Status != 125 || !strings.Contains(got.Stderr, "input may be lost") {
		t.Errorf("with its input cut off: %+v", got)
	}
	impatient.await(impatient.errors, "lost the daemon")
	must(t, impatient.Process.Signal(syscall.SIGINT))
	if got := impatient.rest(); got.Status != 130 {
		t.Errorf("interrupted while it waits: %+v", got)
	}
	serve()
	patient.await(patient.errors, "rejoined")
	deaf.await(deaf.errors, "rejoined")

	o.kill()
	patient.await(patient.errors, "lost the daemon")
	_, err = io.WriteString(patient.input, "one\ntwo\n")
	must(t, err, patient.input.Close())
	serve()
	if got := patient.rest(); got != (testenv.Result{Status: 7, Stdout: "one\ntwo\n", Stderr: "paddock: rejoined it\n"}) {
		t.Errorf("after two daemons: %.300v", got)
	}

	deaf.await(deaf.errors, "rejoined")
	left := make(chan testenv.Result)
	go func() { left <- deaf.rest() }()
	testenv.Eventually(t, "the client gives its command up", func() bool {
		_ = deaf.Process.Signal(syscall.SIGINT) // it may have left
		select {
		case <-left:
			return true
		default:
			return false
		}
	})
	testenv.Eventually(t, "that command alone has ended", func() bool {
		list := o.Sh(remote + "paddock exec box -- ps -eo args")
		return strings.Contains(list, "sleep 600") && !strings.Contains(list, "sleep 601")
	})
}

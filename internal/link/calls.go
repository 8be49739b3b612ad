package link

import (
	"cmp"
	"context"
	"time"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// Hello waits for the agent and checks its version. A new agent needs a setup;
// one that is being adopted takes nil.
func (c *Conn) Hello(ctx context.Context, setup *Setup) error {
	reply, err := c.call(ctx, Request{Op: OpHello, Setup: setup})
	if err == nil && reply.Version != Version {
		return sandbox.Errorf(sandbox.Unsupported, "the agent speaks link version %d and the daemon %d; install all of Paddock's programs from one build", reply.Version, Version)
	}
	c.Wired = reply.Wired
	return err
}

// Start runs a command. Unless it is detached, the stream gets all its output,
// and the command is slowed to the pace at which the stream is read.
func (c *Conn) Start(ctx context.Context, command sandbox.Command) (*Stream, sandbox.Process, error) {
	s, reply, err := c.openOr(ctx, Request{Op: OpStart, Command: &command}, func(late Reply) {
		// Nobody was told of this command, so nobody else would end it.
		_ = c.Kill(context.WithoutCancel(ctx), late.Process.ID, sandbox.Killed)
	})
	return s, reply.Process, err
}

// Attach replays the output that the agent holds for a command and, if follow
// is set, goes on until it exits. It never slows the command.
func (c *Conn) Attach(ctx context.Context, process int, follow bool) (*Stream, sandbox.Process, error) {
	s, reply, err := c.open(ctx, Request{Op: OpAttach, Process: process, Follow: follow})
	return s, reply.Process, err
}

// Join is Attach that follows, from the present on.
func (c *Conn) Join(ctx context.Context, process int) (*Stream, sandbox.Process, error) {
	s, reply, err := c.open(ctx, Request{Op: OpAttach, Process: process, Follow: true, Fresh: true})
	return s, reply.Process, err
}

// Running lists the commands that run, with their labels, or only the one whose first process has a pid.
func (c *Conn) Running(ctx context.Context, pid int) ([]sandbox.Process, error) {
	reply, err := c.call(ctx, Request{Op: OpRunning, PID: pid})
	return reply.Processes, err
}

// Input returns once a command's pipe or terminal has taken all of data. Only ctx bounds it, since a command may be slow to read.
func (c *Conn) Input(ctx context.Context, process int, data []byte) error {
	s, _, err := c.open(ctx, Request{Op: OpInput, Process: process})
	if err != nil {
		return err
	}
	defer s.Close()
	defer context.AfterFunc(ctx, s.Close)()
	go func() {
		if _, err := s.Write(data); err == nil {
			_ = s.CloseInput() // the reply says why either failed
		}
	}()
	if _, err = s.readReply(); err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	return nil
}

// Processes lists the running commands and the latest finished ones.
func (c *Conn) Processes(ctx context.Context) ([]sandbox.Process, error) {
	reply, err := c.call(ctx, Request{Op: OpProcesses})
	return reply.Processes, err
}

// Signal sends a signal to a command's process group, as a terminal would.
func (c *Conn) Signal(ctx context.Context, process, signal int) error {
	_, err := c.call(ctx, Request{Op: OpSignal, Process: process, Signal: signal})
	return err
}

// Resize changes the size of a command's terminal.
func (c *Conn) Resize(ctx context.Context, process int, size sandbox.TerminalSize) error {
	_, err := c.call(ctx, Request{Op: OpResize, Process: process, Size: &size})
	return err
}

// CloseStream closes the agent's end of one of a command's pipes.
func (c *Conn) CloseStream(ctx context.Context, process int, stream sandbox.Stream) error {
	_, err := c.call(ctx, Request{Op: OpCloseStream, Process: process, Stream: stream})
	return err
}

// Kill returns once a command and all its descendants are gone. A timeout does
// not touch what a command that finished in time left running.
func (c *Conn) Kill(ctx context.Context, process int, cause sandbox.Cause) error {
	_, err := c.call(ctx, Request{Op: OpKill, Process: process, Cause: cause})
	return err
}

// KillAll returns once every process but the agent is gone.
func (c *Conn) KillAll(ctx context.Context, cause sandbox.Cause) error {
	_, err := c.call(ctx, Request{Op: OpKillAll, Cause: cause})
	return err
}

// KillLargest does what a kernel does when memory runs out, unless all processes
// together hold fewer than least bytes. It reports whether it killed one.
func (c *Conn) KillLargest(ctx context.Context, least int64) (bool, error) {
	reply, err := c.call(ctx, Request{Op: OpKillLargest, Bytes: least})
	return reply.Killed > 0, err
}

// Wait returns how a command ended, once it has. Only ctx bounds it.
func (c *Conn) Wait(ctx context.Context, process int) (*sandbox.Exit, error) {
	reply, err := c.await(ctx, Request{Op: OpWait, Process: process})
	return reply.Exit, err
}

// Quiet returns for how long no command has produced output or used the CPU.
func (c *Conn) Quiet(ctx context.Context) (time.Duration, error) {
	reply, err := c.call(ctx, Request{Op: OpQuiet})
	return reply.Quiet, err
}

// Assume makes the agent that of another sandbox. It reports whether the branch was renamed.
func (c *Conn) Assume(ctx context.Context, id Identity) (bool, error) {
	reply, err := c.call(ctx, Request{Op: OpAssume, Identity: &id})
	return reply.Renamed, err
}

package mcp

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/client"
)

const (
	defaultTimeoutSeconds = 120
	defaultWaitSeconds    = 30
	maxUntilBytes         = 1 << 10
	// maxCommandBytes is what Linux takes as one argument.
	maxCommandBytes = 128<<10 - 1
)

func commandTools() []tool {
	return []tool{
		newTool("run", "Run a command", runs, `Run a shell command in a sandbox, and get its exit code and its output, with stdout and stderr together.
			Each call has a new shell and no input, so cd and export do not carry over. Of long output you get the start and the end.
			For a server, or a job of more than a minute, set background and follow it with output.`, within((*call).run)),
		newTool("output", "Read a command's output", looks, `Read the output of a command that run started, and learn whether it has exited.
			Use it to wait for a background command, or to read what run cut.`, within((*call).output)),
		newTool("kill", "End a command", alters, `End a background command, and everything that it started.`, within((*call).kill)),
	}
}

type runInput struct {
	Target
	Command        string `json:"command" doc:"Shell text, for bash, or for sh where there is no bash."`
	Workdir        string `json:"workdir,omitempty" doc:"The directory to run in: absolute, or from the sandbox's workdir."`
	User           string `json:"user,omitempty" doc:"A user of the sandbox, such as root. The default owns the workspace."`
	TimeoutSeconds int    `json:"timeout_seconds,omitempty" range:"1 86400" doc:"Ends it after this long. The default is 120, and in the background none."`
	Background     bool   `json:"background,omitempty" doc:"Answer at once with a process number, and leave it running."`
}

func (c *call) run(ctx context.Context, b *box, in runInput) error {
	if strings.TrimSpace(in.Command) == "" {
		return errors.New("the command is empty; give shell text, such as ls -l")
	} else if len(in.Command) > maxCommandBytes || strings.Contains(in.Command, "\x00") {
		return errors.New("a command must be under 128K, with no NUL; put the data in a file with write_file")
	}
	start := client.StartRequest{Command: client.Command{Cmd: in.Command, Workdir: in.Workdir, User: in.User, TimeoutSeconds: float64(in.TimeoutSeconds)}}
	if in.Background {
		p, err := c.Client.Detach(ctx, b.id, start)
		if err == nil {
			c.say("process: %d\nIt runs in the background. output reads it or waits for it, and kill ends it.", p.ID)
			c.sayIfAny(p.Notice)
		}
		return err
	}
	start.TimeoutSeconds = cmp.Or(start.TimeoutSeconds, defaultTimeoutSeconds)
	stream, err := c.Client.Open(ctx, b.id, start) // the end of ctx kills it
	if err != nil {
		return err
	}
	defer stream.Close()
	p := stream.Process
	out, exit, err := c.gather(stream, 0)
	c.sayExit(exit)
	c.sayIfAny(p.Notice)
	c.show(out.ends(adviceOn(p.ID)))
	c.sayBlocked(ctx, b)
	return err
}

func adviceOn(process int) func(int64) string {
	return func(offset int64) string {
		return fmt.Sprintf("; to read them, call output with process=%d and offset=%d", process, offset)
	}
}

// gather reads a stream to its end, and keeps what follows offset. It returns no exit for a command that is still running.
func (c *call) gather(stream *client.Stream, offset int64) (out *excerpt, exit *client.Exit, err error) {
	out = newExcerpt(c.MaxOutput)
	for {
		event, err := stream.Next()
		if out.clean = withoutColours; errors.Is(err, io.EOF) {
			return out, nil, nil
		} else if err != nil || event.Exit != nil {
			return out, event.Exit, err
		}
		passed := min(int64(len(event.Data)), max(0, offset-out.end))
		if event.DroppedBytes+passed > 0 { // offsets hold only for what has no gap
			at := out.end + event.DroppedBytes + passed
			*out = *newExcerpt(c.MaxOutput)
			out.start, out.end = at, at
		}
		out.add(event.Data[passed:])
		c.progress.note(event.Data)
	}
}

func (c *call) sayIfAny(note string) {
	if note != "" {
		c.say("[%s]", note)
	}
}

func (c *call) sayExit(exit *client.Exit) {
	if exit == nil {
		return
	}
	c.say("exit code: %d", exit.ExitCode)
	if exit.TimedOut {
		c.say("[it timed out; give a longer timeout_seconds, or run it in the background]")
	} else {
		c.sayIfAny(exit.Note)
	}
}

// Process names a command of a sandbox.
type Process struct {
	Target
	Number int `json:"process" range:"1 2147483647" doc:"The number that run gave."`
}

type outputInput struct {
	Process
	Offset      *int64 `json:"offset,omitempty" range:"0 9007199254740991" doc:"Read on from this byte, which an earlier result names. Without it you get the start and the end."`
	WaitSeconds int    `json:"wait_seconds,omitempty" range:"0 3600" doc:"First wait up to this long for it to exit. The default is not to wait, or 30 with until."`
	Until       string `json:"until,omitempty" doc:"Stop waiting once the output after offset holds this text, such as a server's word that it is listening."`
}

func (c *call) output(ctx context.Context, b *box, in outputInput) error {
	process, offset := in.Number, *cmp.Or(in.Offset, new(int64(0)))
	if len(in.Until) > maxUntilBytes {
		return fmt.Errorf("until has %d bytes; give a part of up to %d", len(in.Until), maxUntilBytes)
	} else if in.Until != "" {
		in.WaitSeconds = cmp.Or(in.WaitSeconds, defaultWaitSeconds)
	}
	if err := c.wake(ctx, b); err != nil {
		return err
	}
	seen, err := c.await(ctx, b, in, offset)
	if err != nil {
		return err
	}
	stream, err := c.Client.Replay(ctx, b.id, process)
	if err != nil {
		return err
	}
	defer stream.Close()
	out, exit, err := c.gather(stream, offset)
	if err != nil {
		return err
	} else if out.end < offset {
		return fmt.Errorf("offset %d is past the end of the output, which has %d bytes; give a smaller one, or none", offset, out.end)
	}
	if c.sayExit(exit); exit == nil {
		c.say("still running")
	}
	if in.Until != "" && !seen {
		c.say("[the text of until has not appeared]")
	}
	if out.start > offset {
		c.say("[the bytes before offset %d are no longer kept; to keep all of a long output, redirect it to a file]", out.start)
	}
	text, next := out.ends(adviceOn(process)), out.end
	if in.Offset != nil {
		text, next = out.page()
	}
	if c.show(text); next < out.end {
		c.say("[%d more bytes follow; call output with offset=%d]", out.end-next, next)
	} else if exit == nil {
		c.say("[for what it prints from here on, call output with offset=%d]", next)
	}
	c.sayBlocked(ctx, b)
	return nil
}

// wake is for the calls that, unlike most, fail on a paused sandbox.
func (c *call) wake(ctx context.Context, b *box) error {
	s, err := c.Client.Get(ctx, b.id)
	if err == nil && s.State == client.StatePaused {
		_, err = c.Client.Resume(ctx, b.id)
	}
	return err
}

// await returns when the command exits, the time is up, or it has seen the text.
func (c *call) await(ctx context.Context, b *box, in outputInput, offset int64) (seen bool, _ error) {
	if in.WaitSeconds == 0 {
		return false, nil
	}
	waiting, cancel := context.WithTimeout(ctx, time.Duration(in.WaitSeconds)*time.Second)
	defer cancel()
	stream, err := c.Client.Attach(waiting, b.id, in.Number)
	if err == nil {
		defer stream.Close()
		seen, err = c.watch(stream, offset, []byte(in.Until))
	}
	if waiting.Err() != nil {
		return seen, ctx.Err()
	}
	return seen, err
}

func (c *call) watch(stream *client.Stream, offset int64, until []byte) (seen bool, _ error) {
	var recent []byte
	for !seen {
		event, err := stream.Next()
		if err != nil || event.Exit != nil {
			return false, err
		}
		c.progress.note(event.Data)
		offset = max(0, offset-event.DroppedBytes)
		passed := min(offset, int64(len(event.Data)))
		// The text may span two writes, with colours in between.
		offset, recent = offset-passed, append(recent[max(0, len(recent)-4*maxUntilBytes):], event.Data[passed:]...)
		seen = len(until) > 0 && bytes.Contains(withoutColours(recent), until)
	}
	return true, nil
}

func (c *call) kill(ctx context.Context, b *box, in Process) error {
	err := c.wake(ctx, b)
	if err == nil {
		err = c.Client.Kill(ctx, b.id, in.Number)
	}
	if err == nil {
		c.say("process %d has ended", in.Number)
	}
	return err
}

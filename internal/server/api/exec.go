package api

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"io"
	"net/http"
	"unicode/utf8"

	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/clip"
	"github.com/paddock-sandbox/paddock/internal/manager"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// encoding is how bytes are written in JSON.
type encoding string

const asBase64 encoding = "base64"

func (e encoding) encode(data string) string {
	if e == asBase64 {
		return base64.StdEncoding.EncodeToString([]byte(data))
	}
	return data
}

// runWithInput starts a command, gives it all its input, and has consume read
// its output. The command ends with the call.
func (s *server) runWithInput(ctx context.Context, in *sandboxCall[client.ExecRequest], consume func(*manager.Session) error) (err error) {
	input := []byte(in.Body.Stdin)
	if encoding(in.Body.Encoding) == asBase64 {
		if input, err = base64.StdEncoding.DecodeString(in.Body.Stdin); err != nil {
			return sandbox.Invalid.At("stdin", "stdin is not base64 (%v); encode it, or leave out encoding", err)
		}
	}
	session, err := s.Manager.Exec(ctx, in.ID, commandOf(client.StartRequest{Command: in.Body.Command, OpenStdin: len(input) > 0}))
	if err != nil {
		return err
	}
	defer session.Close()
	defer context.AfterFunc(ctx, session.Close)()
	if len(input) > 0 {
		go func() {
			if _, err := session.Write(input); err == nil {
				_ = session.CloseInput() // a broken link shows in Next
			}
		}()
	}
	return consume(session)
}

func (s *server) exec(ctx context.Context, in *sandboxCall[client.ExecRequest]) (result client.ExecResult, err error) {
	err = s.runWithInput(ctx, in, func(session *manager.Session) error {
		out := newCapture(client.MaxOutputBytes/2, client.MaxOutputBytes/2)
		if err := out.read(session); err != nil {
			return err
		} else if out.exit == nil {
			return sandbox.Errorf(sandbox.Unavailable, "the sandbox's agent did not say how the command ended; try again")
		}
		result = client.ExecResult{Exit: wireExit(*out.exit), Stdout: out.stdout.String(), Stderr: out.stderr.String(),
			Truncated: out.stdout.Dropped()+out.stderr.Dropped() > 0, StdoutDroppedBytes: out.stdout.Dropped(), StderrDroppedBytes: out.stderr.Dropped()}
		return nil
	})
	if code, ok := sandbox.StartStatus(err); ok { // as a shell would answer for cmd
		result, err = client.ExecResult{Exit: client.Exit{ExitCode: code}, Stderr: err.Error() + "\n"}, nil
	}
	e := encoding(in.Body.Encoding)
	result.Stdout, result.Stderr = e.encode(result.Stdout), e.encode(result.Stderr)
	return result, err
}

// capture holds a bounded part of a command's output.
type capture struct {
	stdout, stderr clip.Buffer
	// lost counts what the sandbox no longer had.
	lost int64
	exit *sandbox.Exit
}

func newCapture(head, tail int) *capture {
	return &capture{stdout: clip.Buffer{Head: head, Tail: tail}, stderr: clip.Buffer{Head: head, Tail: tail}}
}

func (c *capture) read(session *manager.Session) error {
	for c.exit == nil {
		switch event, err := session.Next(); {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		case event.Stream == sandbox.Stderr:
			_, _ = c.stderr.Write(event.Data) // it never fails
		default:
			_, _ = c.stdout.Write(event.Data)
			c.lost, c.exit = c.lost+event.Dropped, event.Exit
		}
	}
	return nil
}

type outputInput struct {
	ProcessPath
	Encoding string `query:"encoding" enum:"utf8,base64" doc:"How stdout and stderr are written. utf8, the default, replaces bytes that are not text."`
}

func (s *server) output(ctx context.Context, in *outputInput) (client.Output, error) {
	session, err := s.Manager.Logs(ctx, in.ID, in.Process, false)
	if err != nil {
		return client.Output{}, err
	}
	defer session.Close()
	defer context.AfterFunc(ctx, session.Close)()
	out, e := newCapture(0, client.MaxOutputBytes), encoding(in.Encoding)
	err = out.read(session)
	return client.Output{Process: wireProcess(session.Process), Stdout: e.encode(out.stdout.String()), Stderr: e.encode(out.stderr.String()),
		DroppedBytes: out.lost + out.stdout.Dropped() + out.stderr.Dropped()}, err
}

func (s *server) execEvents(w http.ResponseWriter, r *http.Request, in *sandboxCall[client.ExecRequest]) error {
	return s.sendEvents(r.Context(), w, func(e *events) error {
		return s.runWithInput(r.Context(), in, func(session *manager.Session) error {
			if err := cmp.Or(e.begin(""), sendEvent(e, "", client.ExecEvent{Process: new(wireProcess(session.Process))})); err != nil {
				return err
			}
			return streamOutput(e, session, encoding(in.Body.Encoding))
		})
	})
}

func streamOutput(e *events, session *manager.Session, as encoding) error {
	// held is, for each stream, the start of a character whose end has yet to come.
	held := make(map[sandbox.Stream]string)
	send := func(stream sandbox.Stream, data string) error {
		if data == "" {
			return nil
		} else if stream == sandbox.Stderr {
			return sendEvent(e, "", client.ExecEvent{Stderr: as.encode(data)})
		}
		return sendEvent(e, "", client.ExecEvent{Stdout: as.encode(data)})
	}
	for {
		event, err := session.Next()
		if err != nil {
			return err
		} else if event.Exit != nil {
			return cmp.Or(send(sandbox.Stdout, held[sandbox.Stdout]), send(sandbox.Stderr, held[sandbox.Stderr]),
				sendEvent(e, "", client.ExecEvent{Exit: new(wireExit(*event.Exit))}))
		}
		data := held[event.Stream] + string(event.Data)
		if as != asBase64 {
			data, held[event.Stream] = splitWhole(data)
		}
		if err := send(event.Stream, data); err != nil {
			return err
		}
	}
}

// splitWhole parts text from a last character that is not complete.
func splitWhole(text string) (whole, rest string) {
	for i := len(text) - 1; i >= max(0, len(text)-utf8.UTFMax); i-- {
		if utf8.RuneStart(text[i]) {
			if !utf8.FullRuneInString(text[i:]) {
				return text[:i], text[i:]
			}
			break
		}
	}
	return text, ""
}

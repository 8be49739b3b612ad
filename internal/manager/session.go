package manager

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/paddock-sandbox/paddock/internal/audit"
	"github.com/paddock-sandbox/paddock/internal/clip"
	"github.com/paddock-sandbox/paddock/internal/link"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/template"
)

// Session joins a caller to a command's streams. One goroutine may call Next
// while another writes, and any may close it.
type Session struct {
	Process sandbox.Process

	m      *Manager
	box    *box
	live   *live
	stream *link.Stream
	// owns is set if the command ends with the session.
	owns     bool
	readOnly bool
	// start is the record of the command's start, if this session started it. It is concluded once.
	start    *audit.Entry
	conclude sync.Once
	// release lets the idle clock run again.
	release func()
	// overdue is when a command with a timeout must have ended, and late counts
	// the output that has come since.
	overdue time.Time
	late    int
	// lastWords are searched for the name of a missing command.
	lastWords clip.Buffer
	exited    atomic.Bool
	closed    atomic.Bool
	closing   sync.Once
}

// ErrSessionClosed is what Next returns after Close.
var ErrSessionClosed = errors.New("the session is closed")

// maxLate is more than can be on its way from a command that has ended.
const maxLate = 8 << 20

func (m *Manager) newSession(b *box, l *live, stream *link.Stream, process sandbox.Process, release func()) *Session {
	return &Session{Process: process, m: m, box: b, live: l, stream: stream, release: release, lastWords: clip.Buffer{Tail: 2048}}
}

// Next returns the next event. After an Exit there are none, and a replay of a
// command that is still running ends with io.EOF instead.
func (s *Session) Next() (link.Event, error) {
	event, err := s.next()
	if event.Exit != nil {
		s.release()
		if s.start != nil {
			s.conclude.Do(func() { s.m.recordExit(*s.start, event.Exit, nil) })
		}
	}
	return event, err
}

func (s *Session) next() (link.Event, error) {
	event, err := s.nextInTime()
	switch {
	case err != nil && s.closed.Load():
		return event, ErrSessionClosed
	case s.live.awaitEnding(err):
		return s.endedWithSandbox()
	case err != nil:
		return event, s.live.explain(err)
	case event.Exit != nil:
		s.exited.Store(true)
		event.Exit.Note = s.note(*event.Exit)
	case event.Stream == sandbox.Stderr || s.Process.Terminal:
		_, _ = s.lastWords.Write(event.Data) // it never fails
	}
	return event, nil
}

// nextInTime holds the timeout whatever the agent says or does. A slow reader
// is no excuse, since what an ended command wrote is there to be read at once.
func (s *Session) nextInTime() (link.Event, error) {
	if s.overdue.IsZero() {
		return s.stream.Next()
	}
	wait := time.Until(s.overdue)
	if s.late > maxLate {
		s.live.release(overran)
	}
	began := time.Now()
	var came atomic.Bool
	timer := time.AfterFunc(max(wait, grace), func() {
		if s.live.awaitCalm(); !came.Load() {
			s.live.release(overran)
		}
	})
	event, err := s.stream.Next()
	came.Store(true)
	if timer.Stop(); wait < 0 {
		// Waiting is charged too, or a trickle of output could go on for ever.
		s.late += len(event.Data) + 1 + int(maxLate*min(grace, time.Since(began))/(2*grace))
	}
	return event, err
}

func (s *Session) endedWithSandbox() (link.Event, error) {
	s.exited.Store(true)
	e := s.live.ending
	if e.cause == "" {
		return link.Event{}, s.live.endError()
	}
	exit := &sandbox.Exit{Code: sandbox.ExitKilled, Cause: e.cause, Note: s.live.endError().Error()}
	if e.cause == sandbox.TimedOut {
		if exit.Cause = sandbox.Killed; !s.overdue.IsZero() && time.Until(s.overdue) <= grace {
			exit.Code, exit.Cause = sandbox.ExitTimedOut, sandbox.TimedOut
		}
	}
	return link.Event{Exit: exit}, nil
}

// notFound matches what shells, make and env say of a missing command.
var notFound = regexp.MustCompile(`([\w.+-]+)['’]?: (?:command not found|not found|No such file or directory)`)

func (s *Session) note(exit sandbox.Exit) string {
	limits := s.box.describe().Limits
	switch {
	case exit.Cause == sandbox.OutOfMemory:
		return fmt.Sprintf("a process was killed because the sandbox ran out of memory: it has %s; create one with more, with --memory", sandbox.FormatSize(limits.Memory))
	case exit.Cause == sandbox.OutOfDisk && len(s.box.volumes) > 0:
		return fmt.Sprintf("the command was ended because the sandbox passed its %s of disk, or a volume passed its limit or its project's quota; "+
			"delete files, and see paddock volume ls and paddock project ls", sandbox.FormatSize(limits.Disk))
	case exit.Cause == sandbox.OutOfDisk:
		return fmt.Sprintf("the command was ended because the sandbox passed its %s of disk; delete files, or create one with more, with --disk", sandbox.FormatSize(limits.Disk))
	case exit.Cause == sandbox.TimedOut:
		return "the command timed out"
	case exit.Code == 0:
		return ""
	}
	if found := notFound.FindAllStringSubmatch(s.lastWords.String(), -1); len(found) > 0 {
		return s.m.hintAt(s.box, found[len(found)-1][1])
	}
	return ""
}

// hintAt says how to bring in a command that the caller has and the sandbox lacks.
func (m *Manager) hintAt(b *box, command string) string {
	if !b.driver.Traits().OwnRoot || b.isAway() || b.describe().Boot != nil {
		return ""
	}
	found, mounts := template.Missing(command, b.describe().Request, m.Private)
	if len(mounts) == 0 {
		return ""
	}
	var flags []string
	for _, mount := range mounts {
		flags = append(flags, "--mount "+mount.Source+":"+mount.Target)
	}
	return fmt.Sprintf("%s is at %s on the host, which the sandbox cannot see; add %s", command, found, strings.Join(flags, " "))
}

// Write sends input, and blocks while the command takes none.
func (s *Session) Write(p []byte) (int, error) {
	if s.readOnly {
		return 0, ErrReadOnly
	}
	return s.stream.Write(p)
}

// ErrReadOnly is the answer to input for a session that only reads logs.
var ErrReadOnly = sandbox.Errorf(sandbox.Invalid, "this stream only reads the command's output; attach to it to send input")

// CloseInput lets the command read an end of file.
func (s *Session) CloseInput() error {
	if s.readOnly {
		return ErrReadOnly
	}
	return s.stream.CloseInput()
}

// Disown lets the command outlive the session. Call it before anything may call Close.
func (s *Session) Disown() { s.owns = false }

// Close wakes any blocked Next or Write. If the session owns a command that is
// still running, it returns once that has been killed.
func (s *Session) Close() {
	s.closing.Do(func() {
		s.closed.Store(true)
		s.stream.Close()
		if s.owns && !s.exited.Load() && s.m.closing.Err() == nil {
			_ = s.live.kill(s.live.ctx, s.Process.ID) // if it fails, the sandbox stops
		}
		s.release()
		if s.start != nil {
			s.conclude.Do(func() { s.m.spawn(func() { s.m.awaitExit(s.live, *s.start) }) })
		}
	})
}

package interpreter

import (
	"context"
	"embed"
	"encoding/json"
	"io/fs"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/paddock-sandbox/paddock/internal/clip"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

const startWait = 30 * time.Second

//go:embed guest/*.py guest/*/*.py guest/*/*.js guest/*/*.bash
var guest embed.FS

// sources is the guest's files by name, as one line of JSON. They are sent on
// standard input and run from memory, so the sandbox needs no writable directory.
var sources = sync.OnceValues(func() ([]byte, error) {
	files := make(map[string]string)
	err := fs.WalkDir(guest, "guest", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		text, err := guest.ReadFile(name)
		files[strings.TrimPrefix(name, "guest/")] = string(text)
		return err
	})
	if err != nil {
		return nil, err
	}
	line, err := json.Marshal(files)
	return append(line, '\n'), err
})

const bootstrap = `import json, sys; sources = json.loads(sys.stdin.buffer.readline()); exec(sources["boot.py"]); boot(sources, "service.main")`

// launch is one start, which the calls that come meanwhile share.
type launch struct {
	done chan struct{}
	err  error
}

// start returns once the service listens, and has this sandbox's variables.
func (s *Service) start(ctx context.Context, sandboxID string) error {
	s.mu.Lock()
	l := s.starting[sandboxID]
	if l == nil {
		l = &launch{done: make(chan struct{})}
		s.starting[sandboxID] = l
		go func() {
			// Others may be waiting for it when its own caller gives up.
			l.err = s.run(context.WithoutCancel(ctx), sandboxID)
			s.mu.Lock()
			defer s.mu.Unlock()
			delete(s.starting, sandboxID)
			close(l.done)
		}()
	}
	s.mu.Unlock()
	select {
	case <-l.done:
		return l.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// run runs a command that exits when the port is bound, and leaves the service
// behind it. So nothing has to poll, and a failure comes with its message.
func (s *Service) run(ctx context.Context, sandboxID string) error {
	input, err := sources()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, 2*startWait)
	defer cancel()
	session, err := s.m.Exec(ctx, sandboxID, sandbox.Command{
		Argv:  []string{"python3", "-I", "-S", "-c", bootstrap, strconv.Itoa(Port), sandboxID},
		Stdin: true, Unlisted: true, Timeout: startWait,
	})
	if _, cannotRun := sandbox.StartStatus(err); cannotRun {
		return sandbox.Errorf(sandbox.Unsupported, "the code interpreter needs python3 in the sandbox, and there is none on its PATH that runs; use a template with Python 3.8 or later, or for base install python3 on the daemon's host")
	} else if err != nil {
		return err
	}
	defer session.Close()
	go session.Write(input) //nolint:errcheck // The exit status tells of a command that did not read it.
	lastWords := clip.Buffer{Tail: 1024}
	for {
		event, err := session.Next()
		switch {
		case err != nil:
			return err
		case event.Exit == nil:
			_, _ = lastWords.Write(event.Data) // it never fails
		case event.Exit.Code == 0:
			return nil
		default:
			return sandbox.Errorf(sandbox.Unsupported, "the code interpreter, which needs Python 3.8 or later with its standard library, did not start: python3 exited with status %d: %s",
				event.Exit.Code, strings.TrimSpace(lastWords.String()+" "+event.Exit.Note))
		}
	}
}

package mcp

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// maxCalls bounds a session's calls in progress.
const maxCalls = 32

// labelKey is the metadata that tells the user which sandboxes one session made.
const labelKey = "mcp-session"

// session is one client, with the only sandboxes that it can name.
type session struct {
	Config
	label string
	// ending is done once the client has gone.
	ending context.Context
	cancel context.CancelFunc
	// end calls off what is in progress, and returns when the sandboxes are removed.
	end   func() error
	calls sync.WaitGroup

	mu    sync.Mutex
	boxes []*box
	// coming counts the sandboxes that are being made, and active the calls in progress.
	coming, active int
}

// box is a sandbox of a session.
type box struct {
	id, name string
	// writing keeps edits that were sent side by side from undoing each other.
	writing chan struct{}
	// mounted is set if its workspace is the user's own directory.
	mounted bool
	denials denials
}

func newSession(config Config) *session {
	s := &session{Config: config, label: sandbox.NewID()}
	s.ending, s.cancel = context.WithCancel(context.Background())
	s.end = sync.OnceValue(s.removeAll)
	return s
}

// enter admits a call. The context that it returns also ends with the session.
func (s *session) enter(ctx context.Context) (_ context.Context, leave func(), _ error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ending.Err() != nil {
		return nil, nil, errEnded
	} else if s.active == maxCalls {
		return nil, nil, fmt.Errorf("%d calls are in progress, which is the most; wait for one, and run long commands in the background", maxCalls)
	}
	s.active++
	s.calls.Add(1)
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(s.ending, cancel)
	return ctx, func() {
		stop()
		cancel()
		s.mu.Lock()
		defer s.mu.Unlock()
		s.active--
		s.calls.Done()
	}, nil
}

var errEnded = errors.New("this session has ended, and its sandboxes are saved and removed; connect again")

func (s *session) all() []*box {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.boxes)
}

func (s *session) isEmpty() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.boxes)+s.coming+s.active == 0
}

// find never asks the daemon, which knows other sandboxes too.
func (s *session) find(name string) (*box, error) {
	boxes := s.all()
	for _, b := range boxes {
		if b.name == name {
			return b, nil
		}
	}
	if len(boxes) == 0 {
		return nil, fmt.Errorf("this session has no sandbox %.80q; make one with create", name)
	}
	return nil, fmt.Errorf("this session has no sandbox %.80q; it has %s", name, names(boxes))
}

func names(boxes []*box) string {
	var all []string
	for _, b := range boxes {
		all = append(all, b.name)
	}
	return strings.Join(all, ", ")
}

// grow makes room for count sandboxes, and takes those that build returns for the session's own.
func (s *session) grow(ctx context.Context, count int, build func() ([]client.Sandbox, error)) ([]client.Sandbox, error) {
	if !s.reserve(count) {
		for _, b := range s.all() {
			s.dropIfEnded(ctx, b)
		}
		if !s.reserve(count) {
			return nil, fmt.Errorf("a session may have %d sandboxes, and this one has no room for %d more; remove one that you no longer need, which saves its work", s.MaxSandboxes, count)
		}
	}
	made, err := build()
	for _, m := range made {
		if b, _ := s.find(m.Name); b != nil { // it has ended, or the name would not be free
			_, _ = s.drop(ctx, b) // fetches any work that the daemon holds; after a failure the Backend still knows of it
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.coming -= count; err != nil {
		return nil, err
	}
	for _, m := range made {
		s.boxes = slices.DeleteFunc(s.boxes, func(b *box) bool { return b.name == m.Name })
		s.boxes = append(s.boxes, &box{id: m.ID, name: m.Name, writing: make(chan struct{}, 1), mounted: m.Code == string(sandbox.PlaceMount)})
	}
	return made, nil
}

func (s *session) reserve(count int) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.boxes)+s.coming+count > s.MaxSandboxes {
		return false
	}
	s.coming += count
	return true
}

// drop is not called off, so that the work gets all the way to the user's repository.
func (s *session) drop(ctx context.Context, b *box) (client.Removal, error) {
	removal, err := s.Backend.Remove(context.WithoutCancel(ctx), b.id)
	if err == nil || client.CodeOf(err) == client.CodeNotFound {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.boxes = slices.DeleteFunc(s.boxes, func(other *box) bool { return other == b })
	}
	return removal, err
}

// dropIfEnded reports whether a clock or the user has removed a sandbox.
func (s *session) dropIfEnded(ctx context.Context, b *box) bool {
	if _, err := s.Client.Get(ctx, b.id); client.CodeOf(err) != client.CodeNotFound {
		return false
	}
	_, _ = s.drop(ctx, b) // after a failure it stays, for the session's end to try again
	return true
}

func (s *session) removeAll() error {
	s.mu.Lock()
	s.cancel()
	s.mu.Unlock()
	s.calls.Wait()
	boxes := s.all()
	failures := make([]error, len(boxes))
	var removals sync.WaitGroup
	for i, b := range boxes {
		removals.Go(func() {
			if _, err := s.drop(s.ending, b); err != nil && client.CodeOf(err) != client.CodeNotFound {
				failures[i] = fmt.Errorf("remove sandbox %s: %w", b.name, err)
			}
		})
	}
	removals.Wait()
	return errors.Join(failures...)
}

package e2b

import (
	"context"
	"path"
	"strings"
	"sync"
	"time"

	"github.com/paddock-sandbox/paddock/internal/access"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// Bounds on the watches whose callers poll, as Python's synchronous SDK does.
const (
	maxPolled       = 64 // for each sandbox
	maxUnpolledSize = 1 << 20
	maxUnpolledTime = 30 * time.Minute
)

func (s *Server) addWatches() {
	streaming(s, filesystemService+"WatchDir", watchMessage{Keepalive: &none{}}, func(ctx context.Context, v visit, in *watchRequest, send func(watchMessage) error) error {
		return s.watch(ctx, v, in, func() error { return send(watchMessage{Start: &none{}}) }, func(e fileEvent) error { return send(watchMessage{Filesystem: &e}) })
	})
	unary(s, filesystemService+"CreateWatcher", s.createWatcher)
	unary(s, filesystemService+"GetWatcherEvents", func(_ context.Context, v visit, in *watcherRef) (fileEvents, error) {
		w, err := s.polled.find(v.box.ID, in.ID)
		if err != nil {
			return fileEvents{}, err
		}
		return w.poll()
	})
	unary(s, filesystemService+"RemoveWatcher", func(_ context.Context, v visit, in *watcherRef) (none, error) {
		w, err := s.polled.find(v.box.ID, in.ID)
		if err == nil {
			w.end()
		}
		return none{}, err
	})
}

type watchRequest struct {
	Path         string `json:"path"`
	Recursive    bool   `json:"recursive"`
	IncludeEntry bool   `json:"includeEntry"`
	// AllowNetworkMounts lifts a refusal that Paddock never makes.
	AllowNetworkMounts bool `json:"allowNetworkMounts"`
}

type fileEvent struct {
	Name  string `json:"name"`
	Type  string `json:"type"`
	Entry *entry `json:"entry,omitempty"`
}

type watchMessage struct {
	Start      *none      `json:"start,omitempty"`
	Filesystem *fileEvent `json:"filesystem,omitempty"`
	Keepalive  *none      `json:"keepalive,omitempty"`
}

var errMissed = sandbox.Errorf(sandbox.Exhausted, "changes came faster than they were read, and some were missed; watch again")

func (s *Server) watch(ctx context.Context, v visit, in *watchRequest, ready func() error, each func(fileEvent) error) error {
	dir := v.place(in.Path)
	if _, err := s.stat(ctx, v, dir); err != nil { // a watch alone wakes nothing
		return err
	}
	return s.files(v, nil).Watch(ctx, v.box.ID, dir, in.Recursive, ready, func(c sandbox.FileChange) error {
		e := fileEvent{Name: c.Path, Type: "EVENT_TYPE_" + strings.ToUpper(c.Type)}
		if c.Type == "overflow" {
			return errMissed
		} else if in.IncludeEntry && c.Type != "remove" && c.Type != "rename" {
			if found, err := s.stat(ctx, v, path.Join(dir, c.Path)); err == nil { // it may have gone since
				e.Entry = &found.Entry
			}
		}
		return each(e)
	})
}

type watcherRef struct {
	ID string `json:"watcherId"`
}

type fileEvents struct {
	Events []fileEvent `json:"events"`
}

// polledWatches is safe for concurrent use, and its zero value is ready.
type polledWatches struct {
	mu        sync.Mutex
	bySandbox map[string]map[string]*polledWatch
}

type polledWatch struct {
	end    func()
	unread *time.Timer

	mu      sync.Mutex
	events  []fileEvent
	size    int
	failure error
}

// add returns a watch that calls cancel and is forgotten when it is ended, or has gone unread for too long.
func (p *polledWatches) add(box, id string, cancel func()) (*polledWatch, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.bySandbox[box]) >= maxPolled {
		return nil, sandbox.Errorf(sandbox.Exhausted, "the sandbox already has %d watches; stop some", maxPolled)
	} else if p.bySandbox == nil {
		p.bySandbox = make(map[string]map[string]*polledWatch)
	}
	if p.bySandbox[box] == nil {
		p.bySandbox[box] = make(map[string]*polledWatch)
	}
	w := new(polledWatch)
	w.end = func() {
		cancel()
		p.mu.Lock()
		defer p.mu.Unlock()
		w.unread.Stop()
		if delete(p.bySandbox[box], id); len(p.bySandbox[box]) == 0 {
			delete(p.bySandbox, box)
		}
	}
	w.unread, p.bySandbox[box][id] = time.AfterFunc(maxUnpolledTime, w.end), w
	return w, nil
}

func (p *polledWatches) find(box, id string) (*polledWatch, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if w := p.bySandbox[box][id]; w != nil {
		return w, nil
	}
	return nil, sandbox.Errorf(sandbox.NotFound, "there is no watcher %.40q; watch again", id)
}

func (w *polledWatch) keep(e fileEvent) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.size += 64 + len(e.Name); e.Entry != nil {
		w.size += e.Entry.bytes()
	}
	if w.size > maxUnpolledSize {
		return errMissed
	}
	w.events = append(w.events, e)
	return nil
}

// poll gives the events before the failure that followed them.
func (w *polledWatch) poll() (all fileEvents, _ error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.unread.Reset(maxUnpolledTime)
	if len(w.events) == 0 && w.failure != nil {
		w.end()
		return all, w.failure
	}
	all.Events, w.events, w.size = w.events, nil, 0
	return all, nil
}

func (s *Server) createWatcher(ctx context.Context, v visit, in *watchRequest) (watcherRef, error) {
	caller, id := access.From(ctx), sandbox.NewID()
	lasting, leave, err := s.Manager.Keys.EnterAs(context.WithoutCancel(ctx), caller.KeyID)
	if err != nil {
		return watcherRef{}, err
	}
	w, err := s.polled.add(v.box.ID, id, leave)
	if err != nil {
		leave()
		return watcherRef{}, err
	}
	begun := make(chan error, 2)
	go func() {
		err := s.watch(access.With(lasting, caller), v, in, func() error {
			begun <- nil
			return nil
		}, w.keep)
		w.mu.Lock()
		defer w.mu.Unlock()
		w.failure = err
		begun <- err
		if _, gone := s.reachable(access.With(lasting, caller)); gone != nil { // nobody can poll it again
			w.end()
		}
	}()
	if err := <-begun; err != nil {
		w.end()
		return watcherRef{}, err
	}
	return watcherRef{id}, nil
}

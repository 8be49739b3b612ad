package mcp

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"sync"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
)

// roster is the sessions of an HTTP server. Its lock comes before a session's.
type roster struct {
	config HTTPConfig

	mu sync.Mutex
	// visitors keeps a session until its sandboxes are removed, so that they count and close waits for them.
	visitors map[string]*visitor
	closed   bool
}

// visitor is a session over HTTP.
type visitor struct {
	id      string
	session *session
	server  *sdk.Server

	// roster.mu guards the rest. requests counts those that are open.
	requests int
	lastSeen time.Time
	expiry   *time.Timer
	ending   bool
}

func newRoster(config HTTPConfig) *roster {
	return &roster{config: config, visitors: make(map[string]*visitor)}
}

// begin starts a session, with one request open.
func (r *roster) begin(id string) (*visitor, *refusal) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed {
		return nil, &refusal{http.StatusServiceUnavailable, "the server is stopping; connect once it has started again"}
	} else if len(r.visitors) >= r.config.MaxSessions && !r.evictLocked() {
		return nil, &refusal{http.StatusServiceUnavailable, fmt.Sprintf("the server has %d sessions, which is the most; end one, or start it with a higher --max-sessions", r.config.MaxSessions)}
	}
	r.visitors[id] = r.newVisitorLocked(id)
	return r.visitors[id], nil
}

// passerBy serves one request that starts no session, such as a client's question
// about versions. It takes no place, and can call no tool.
func (r *roster) passerBy(id string) *visitor {
	r.mu.Lock()
	defer r.mu.Unlock()
	v := r.newVisitorLocked(id)
	v.session.cancel()
	return v
}

func (r *roster) newVisitorLocked(id string) *visitor {
	v := &visitor{id: id, session: newSession(r.config.Config), requests: 1}
	v.server = newServer(v.session, id)
	v.expiry = time.AfterFunc(r.config.SessionIdle, func() { r.expire(v) })
	return v
}

// evictLocked ends the oldest session that has nothing to lose. Many clients go without a word.
func (r *roster) evictLocked() bool {
	for _, v := range slices.SortedFunc(maps.Values(r.visitors), func(a, b *visitor) int { return a.lastSeen.Compare(b.lastSeen) }) {
		if v.requests == 0 && v.session.isEmpty() {
			delete(r.visitors, v.id)
			go r.endAloud(v)
			return true
		}
	}
	return false
}

// enter opens a request of a session, which leave closes.
func (r *roster) enter(id string) (*visitor, *refusal) {
	r.mu.Lock()
	defer r.mu.Unlock()
	v := r.visitors[id]
	if v == nil || v.ending {
		return nil, &refusal{http.StatusNotFound, "that session has ended, or never was; initialize a new one"}
	}
	v.requests++
	return v, nil
}

func (r *roster) leave(v *visitor) {
	if v.session.ending.Err() != nil && v.session.isEmpty() || len(slices.Collect(v.server.Sessions())) == 0 { // a passer-by, or its initialize failed
		_ = r.end(v) // it has no sandbox, or whoever ended it has reported the failure
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if v.requests, v.lastSeen = v.requests-1, time.Now(); !v.ending {
		v.expiry.Reset(r.config.SessionIdle)
	}
}

func (r *roster) expire(v *visitor) {
	r.mu.Lock()
	due := !v.ending && v.requests == 0 && time.Since(v.lastSeen) >= r.config.SessionIdle
	v.ending = v.ending || due
	if r.mu.Unlock(); due {
		r.endAloud(v)
	}
}

func (r *roster) endAloud(v *visitor) {
	if err := r.end(v); err != nil {
		r.config.Log("%v", err)
	}
}

// end returns once the session's sandboxes are removed. It may be repeated.
func (r *roster) end(v *visitor) error {
	r.mu.Lock()
	v.ending = true
	v.expiry.Stop()
	r.mu.Unlock()
	err := v.session.end()
	for conn := range v.server.Sessions() {
		go conn.Close() //nolint:errcheck // It waits for a client that may have stopped reading.
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.visitors, v.id)
	return err
}

func (r *roster) close() error {
	r.mu.Lock()
	r.closed = true
	visitors := slices.Collect(maps.Values(r.visitors))
	r.mu.Unlock()
	failures := make([]error, len(visitors))
	var endings sync.WaitGroup
	for i, v := range visitors {
		endings.Go(func() { failures[i] = r.end(v) })
	}
	endings.Wait()
	return errors.Join(failures...)
}

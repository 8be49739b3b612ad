package mcp

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/client"
)

// unsaving is a backend whose removals fail.
type unsaving struct{ Backend }

func (unsaving) Remove(ctx context.Context, id string) (client.Removal, error) {
	return client.Removal{}, errors.Join(ctx.Err(), errors.New("cannot save "+id))
}

func TestASandboxThatArrivesAsTheSessionEndsIsRemoved(t *testing.T) {
	s := newSession(Config{Backend: unsaving{}, MaxSandboxes: 1})
	ctx, leave, err := s.enter(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	ended := make(chan error)
	_, err = s.grow(ctx, 1, func() ([]client.Sandbox, error) {
		if s.reserve(1) {
			t.Error("one that is being made takes no place")
		}
		go func() { ended <- s.end() }()
		<-ctx.Done()
		return []client.Sandbox{{ID: "id", Name: "late"}}, nil
	})
	if leave(); err != nil {
		t.Fatal(err)
	}
	if err := <-ended; err == nil || err.Error() != "remove sandbox late: cannot save id" {
		t.Errorf("the end gave %v", err)
	}
	if _, _, err := s.enter(t.Context()); !errors.Is(err, errEnded) {
		t.Errorf("a later call gave %v", err)
	}
}

func TestCallsAreBounded(t *testing.T) {
	s := newSession(Config{})
	var leave func()
	var err error
	for range maxCalls {
		if _, leave, err = s.enter(t.Context()); err != nil {
			t.Fatal(err)
		}
	}
	if _, _, err := s.enter(t.Context()); err == nil || !strings.Contains(err.Error(), "wait for one") {
		t.Errorf("one too many gave %v", err)
	}
	leave()
	if _, _, err := s.enter(t.Context()); err != nil {
		t.Error(err)
	}
}

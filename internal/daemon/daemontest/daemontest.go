// Package daemontest runs a daemon in a test's own process, where its resolver and dialer can be replaced.
package daemontest

import (
	"context"
	"log/slog"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/daemon"
)

// Start returns once the daemon serves. Its warnings go to the test's output. The caller must call stop, once.
func Start(t testing.TB, config daemon.Config) (stop func()) {
	t.Helper()
	ctx, cancel := context.WithCancel(context.Background())
	ready, done := make(chan struct{}), make(chan error, 1)
	config.Log = slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelWarn}))
	config.Ready = func() { close(ready) }
	go func() { done <- daemon.Run(ctx, config) }()
	select {
	case <-ready:
	case err := <-done:
		t.Fatalf("start the daemon: %v", err)
	}
	return func() {
		cancel()
		if err := <-done; err != nil {
			t.Fatal(err)
		}
	}
}

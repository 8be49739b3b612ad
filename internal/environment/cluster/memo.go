package cluster

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/paddock-sandbox/paddock/internal/kubeapi"
)

// memo keeps an answer for a while. Those who ask at once share one call.
type memo[T any] struct {
	calls singleflight.Group

	mu    sync.Mutex
	value T
	// asked is when the call for value began. It counts for nothing unless that was after forgotten.
	asked, forgotten time.Time
}

func (m *memo[T]) get(ctx context.Context, life time.Duration, ask func(context.Context) (T, error)) (nothing T, _ error) {
	m.mu.Lock()
	value, fresh, era := m.value, m.asked.After(m.forgotten) && time.Since(m.asked) < life, m.forgotten
	if m.mu.Unlock(); fresh {
		return value, nil
	}
	select {
	case <-ctx.Done():
		return nothing, context.Cause(ctx)
	case result := <-m.calls.DoChan(era.String(), func() (any, error) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), kubeapi.Timeout)
		defer cancel()
		asked := time.Now()
		value, err := ask(ctx)
		m.mu.Lock()
		defer m.mu.Unlock()
		if err == nil && asked.After(m.asked) {
			m.value, m.asked = value, asked
		}
		return value, err
	}):
		return result.Val.(T), result.Err
	}
}

func (m *memo[T]) forget() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.forgotten = time.Now()
}

package wire

import (
	"context"
	"net"
	"sync"
)

// plug holds a wire's device, which a suspension replaces.
type plug struct {
	mu      sync.Mutex
	current device
	pulled  *suspension
}

// suspension has resumed closed when it is to end, and over when the next device is up or has failed.
type suspension struct{ resumed, over chan struct{} }

func (p *plug) get() device {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.current
}

func (p *plug) write(parts ...[]byte) { p.get().write(parts...) }

// pull closes the device, which ends its read.
func (p *plug) pull() *suspension {
	s := &suspension{make(chan struct{}), make(chan struct{})}
	p.mu.Lock()
	p.pulled = s
	d := p.current
	p.mu.Unlock()
	_ = d.Close() // nothing is lost with it but packets
	return s
}

// renew reports whether the device ended by a suspension, and another has taken its place.
func (p *plug) renew(ctx context.Context, ring func() (*net.UnixConn, error)) bool {
	p.mu.Lock()
	s := p.pulled
	p.pulled = nil
	p.mu.Unlock()
	if s == nil {
		return false
	}
	defer close(s.over)
	select {
	case <-s.resumed:
	case <-ctx.Done():
	}
	d, err := openDevice(ctx, ring)
	if err == nil {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.current = d
	}
	return err == nil
}

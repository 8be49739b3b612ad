package kube

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/paddock-sandbox/paddock/internal/driver"
	"github.com/paddock-sandbox/paddock/internal/driver/kube/pod"
	"github.com/paddock-sandbox/paddock/internal/link"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// instance is a pod that runs. It has no goroutine: its namespace's informer ends it.
type instance struct {
	d        *Driver
	dir      string
	at       address
	began    time.Time
	unfollow func()
	warm     bool

	// mu guards note.Deadline.
	mu   sync.Mutex
	note podNote

	// ending may be read once done is closed.
	end    sync.Once
	done   chan struct{}
	ending driver.Ending
}

func (d *Driver) newInstance(s *space, n podNote, p *corev1.Pod, dir string) *instance {
	n.UID = p.UID
	i := &instance{d: d, dir: dir, note: n, at: addressOf(p, doorContainer), began: beganAt(p), done: make(chan struct{})}
	see := func(p *corev1.Pod, gone bool) {
		if e, ended := endingOfOwn(n, p, gone); ended {
			i.end.Do(func() {
				i.ending = e
				close(i.done)
			})
		}
	}
	i.unfollow = s.pods.follow(n.Name, see)
	if _, found := s.pods.get(n.Name); !found { // it went just before that
		see(p, true)
	}
	return i
}

// endingOfOwn is endingOf that is not misled by a pod that a controller has made in the place of the one in the note.
func endingOfOwn(n podNote, p *corev1.Pod, gone bool) (driver.Ending, bool) {
	if p == nil || p.UID != n.UID {
		return endingOf(new(corev1.Pod), true)
	}
	return endingOf(p, gone)
}

// goneError is a driver.ErrGone that says why.
type goneError struct{ driver.Ending }

func (e goneError) Error() string { return "its processes ended (" + e.Log + ")" }
func (goneError) Unwrap() error   { return driver.ErrGone }

// Find implements driver.Driver. Any other error than driver.ErrGone may pass.
func (d *Driver) Find(dir string) (driver.Instance, error) {
	n, found, err := readNote[podNote](dir, podFile)
	switch {
	case err != nil:
		return nil, err
	case !found || n.Key == "":
		return nil, driver.ErrGone
	case d.api == nil:
		return nil, errNoCluster
	}
	ctx, cancel := context.WithTimeout(d.closing, findTimeout)
	defer cancel()
	s, err := d.space(ctx, n.Namespace, n.Project)
	if err != nil {
		return nil, err
	}
	p, _ := s.pods.get(n.Name)
	if e, ended := endingOfOwn(n, p, false); ended {
		return nil, goneError{e}
	}
	return d.newInstance(s, n, p, dir), nil
}

// findTimeout keeps a cluster that does not answer from holding up a daemon's start for long.
const findTimeout = 10 * time.Second

func (i *instance) ring(ctx context.Context, line link.Line) (net.Conn, error) {
	return i.d.ring(ctx, i.at, i.note.Key, line)
}

func (i *instance) dial(line link.Line) (io.ReadWriteCloser, error) {
	c, err := i.ring(i.d.closing, line)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", link.ErrBroken, err)
	}
	return c, nil
}

func (i *instance) Dial() (io.ReadWriteCloser, error)        { return i.dial(link.ForLink) }
func (i *instance) DialStreams() (io.ReadWriteCloser, error) { return i.dial(link.ForWire) }
func (i *instance) Done() <-chan struct{}                    { return i.done }
func (i *instance) Close()                                   { i.unfollow() }

func (i *instance) Ending() driver.Ending {
	select {
	case <-i.done:
		return i.ending
	default:
		return driver.Ending{}
	}
}

// Usage is the agent's word, since no other source is in every cluster. No limit rests on it.
func (i *instance) Usage() (sandbox.Usage, error) {
	ctx, cancel := context.WithTimeout(i.d.closing, 10*time.Second)
	defer cancel()
	control, err := i.ring(ctx, link.ForControl)
	if err != nil {
		return sandbox.Usage{}, err
	}
	defer control.Close()
	reply, err := pod.Call(ctx, control, pod.Request{Measure: true})
	return sandbox.Usage{CPU: max(0, reply.CPU), Memory: max(0, reply.Memory)}, err
}

func (i *instance) Isolation() sandbox.Isolation {
	return max(sandbox.SharedKernel, Config{Runtime: Runtime{Isolation: i.note.Isolation}}.isolation())
}

func (i *instance) CanLast(until time.Time) error {
	i.mu.Lock()
	defer i.mu.Unlock()
	if until.After(i.note.Deadline) {
		return fmt.Errorf("the cluster ends its pod in %s, and never moves that later", sandbox.FormatSpan(max(0, time.Until(i.note.Deadline)).Truncate(time.Second)))
	}
	return nil
}

func (i *instance) EndAfter(ctx context.Context, until time.Time) error {
	i.mu.Lock()
	defer i.mu.Unlock()
	n := i.note
	lasts := seconds(until.Sub(i.began) + time.Duration(i.d.config.DeadlineSlack))
	if n.Deadline = i.began.Add(time.Duration(lasts) * time.Second); !n.Deadline.Before(i.note.Deadline) {
		return nil
	} else if err := n.write(i.dir); err != nil {
		return err
	}
	i.note.Deadline = n.Deadline
	w, err := i.d.workloadOf(n.Workload)
	if err != nil {
		return err
	}
	err = i.d.api.core.merge(ctx, n.Namespace, "pods", n.Name, fmt.Appendf(nil, `{"spec":{"activeDeadlineSeconds":%d}}`, lasts))
	return explain("set its pod's deadline", cmp.Or(err, w.endAfter(ctx, n)))
}

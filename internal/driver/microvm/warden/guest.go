package warden

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/paddock-sandbox/paddock/internal/driver/microvm/serial"
	"github.com/paddock-sandbox/paddock/internal/driver/microvm/share"
)

// orderPatience bounds the wait for a guest that runs to answer an order.
const orderPatience = 20 * time.Second

// guest is the warden's end of the files port.
type guest struct {
	in  *serial.Reader
	out *serial.Writer
	// booted is closed at the guest's hello.
	booted chan struct{}
	// awaited is the order that has yet to be answered, and lastTag belongs to whoever gives them.
	awaited atomic.Pointer[awaited]
	lastTag uint16

	// serving is held while a request is carried out, and through a freeze.
	serving sync.Mutex
	shares  *share.Server
}

type awaited struct {
	tag    uint16
	answer chan string
}

func newGuest(plan Plan, port *os.File) (*guest, error) {
	shares, err := share.New(plan.Shares, plan.UID, plan.GID)
	if err != nil {
		return nil, err
	}
	g := &guest{in: serial.NewReader(port), out: serial.NewWriter(port), booted: make(chan struct{}), shares: shares}
	if plan.Boots {
		return g, nil
	}
	saved, err := os.Open(SharesFile)
	if err != nil {
		return nil, err
	}
	defer saved.Close()
	if err := shares.Load(saved); err != nil {
		return nil, fmt.Errorf("%s: %w", Unloadable, err)
	}
	return g, nil
}

// serve returns when the port fails, or the guest breaks the protocol.
func (g *guest) serve() error {
	for hello := sync.OnceFunc(func() { close(g.booted) }); ; {
		f, err := g.in.Next()
		if err != nil {
			return err
		}
		switch f.Kind {
		case serial.Files:
			g.serving.Lock()
			reply := g.shares.Handle(f.Data)
			if g.serving.Unlock(); reply != nil { // a guest that has stopped reading must not hold up a freeze
				err = g.out.Send(serial.Frame{Kind: serial.Files, Data: reply})
			}
		case serial.Hello:
			hello()
		case serial.Done:
			if a := g.awaited.Load(); a != nil && a.tag == f.Tag && g.awaited.CompareAndSwap(a, nil) {
				a.answer <- string(f.Data[:min(len(f.Data), 500)])
			}
		default:
			err = fmt.Errorf("it sent a frame of kind %q", f.Kind)
		}
		if err != nil {
			return err
		}
	}
}

func order[T serial.Boot | serial.Renewal](g *guest, kind serial.Kind, what *T, patience time.Duration) error {
	data, err := json.Marshal(what)
	if err != nil {
		return err
	}
	return g.order(kind, data, patience)
}

// order is for one caller at a time.
func (g *guest) order(kind serial.Kind, data []byte, patience time.Duration) error {
	g.lastTag++
	a := &awaited{g.lastTag, make(chan string, 1)}
	g.awaited.Store(a)
	failed := make(chan error, 1)
	go func() { // a guest that has stopped reading must not hold this up
		if err := g.out.Send(serial.Frame{Kind: kind, Tag: a.tag, Data: data}); err != nil {
			failed <- err
		}
	}()
	select {
	case why := <-a.answer:
		if why != "" {
			return errors.New("in the guest: " + why)
		}
		return nil
	case err := <-failed:
		return err
	case <-time.After(patience):
		return fmt.Errorf("the guest did not answer within %s", patience)
	}
}

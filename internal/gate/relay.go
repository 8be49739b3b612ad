package gate

import (
	"errors"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

const (
	smallBuffer = 16 << 10
	largeBuffer = 255 << 10 // a little more would spill from four TCP segments into a fifth
	hugeBuffer  = 1022 << 10
	// lingerWait is how long a client that is still sending has to read its answer, before a reset may destroy that.
	lingerWait = 2 * time.Second
)

var (
	smallBuffers = sync.Pool{New: func() any { return new([smallBuffer]byte) }}
	largeBuffers = sync.Pool{New: func() any { return new([largeBuffer]byte) }}
	hugeBuffers  = sync.Pool{New: func() any { return new([hugeBuffer]byte) }}
	// hugeTurns bounds those in the whole daemon. One makes a download a third faster, and a side that does not read keeps it.
	hugeTurns = make(chan struct{}, 32)
)

// duplex is either side of a passage, perhaps under TLS.
type duplex interface {
	net.Conn
	CloseWrite() error
}

// writeError is an error of the side that was copied to.
type writeError struct{ error }

func (e writeError) Unwrap() error { return e.error }

// pump copies to the end of src. It holds a large buffer only while reads fill what they are given, so an idle connection holds none.
func pump(dst io.Writer, src io.Reader) (err error) {
	small := smallBuffers.Get().(*[smallBuffer]byte)
	defer smallBuffers.Put(small)
	for full := false; err == nil; {
		if full {
			full, err = copyMuch(dst, src)
		} else {
			full, err = copyOnce(dst, src, small[:])
		}
	}
	if err == io.EOF { //nolint:errorlint // only the reader's own EOF is an orderly end
		return nil
	}
	return err
}

func copyMuch(dst io.Writer, src io.Reader) (full bool, err error) {
	select {
	case hugeTurns <- struct{}{}:
		defer func() { <-hugeTurns }()
		huge := hugeBuffers.Get().(*[hugeBuffer]byte)
		defer hugeBuffers.Put(huge)
		return copyOnce(dst, src, huge[:])
	default:
		large := largeBuffers.Get().(*[largeBuffer]byte)
		defer largeBuffers.Put(large)
		return copyOnce(dst, src, large[:])
	}
}

func copyOnce(dst io.Writer, src io.Reader, buffer []byte) (full bool, err error) {
	n, err := src.Read(buffer)
	if n > 0 {
		if _, err := dst.Write(buffer[:n]); err != nil {
			return false, writeError{err}
		}
	}
	return n == len(buffer), err
}

// flow is the goroutine that carries what the server sends.
type flow struct {
	from     net.Conn
	done     chan struct{}
	stopping atomic.Bool
}

// startFlow runs carry, and passes on how that ended: as a half-close, or as a reset.
func (p *Passage) startFlow(in duplex, out net.Conn, carry func() error) *flow {
	f := &flow{from: out, done: make(chan struct{})}
	go func() {
		defer close(f.done)
		err := carry()
		if f.stopping.Load() {
			return
		} else if err == nil {
			_ = in.CloseWrite() // if the client is gone, its reader finds out
		} else if _, isInside := errors.AsType[writeError](err); isInside {
			p.end("")
		} else {
			p.end(brokeOff(err))
		}
	}()
	return f
}

// failure is an error whose text is the gate's own. That of any other may quote the server, and so a secret.
type failure string

func (f failure) Error() string { return string(f) }

func brokeOff(err error) string {
	if f, ok := errors.AsType[failure](err); ok {
		return string(f)
	}
	return "the server broke off the connection"
}

// stop takes the server's side back, unharmed.
func (f *flow) stop() {
	f.stopping.Store(true)
	_ = f.from.SetReadDeadline(time.Unix(1, 0)) // if it is closed, the read ends anyway
	<-f.done
	_ = f.from.SetReadDeadline(time.Time{})
}

// conclude passes on how the client's stream ended, and waits for the server's.
func (p *Passage) conclude(out duplex, down *flow, err error) {
	if _, isOutside := errors.AsType[writeError](err); err == nil || isOutside && p.linger() {
		_ = out.CloseWrite() // if the server is gone, its reader finds out
	} else {
		p.end("")
	}
	<-down.done
}

// linger drops what the client still sends, and reports whether it came to an end.
func (p *Passage) linger() bool {
	_ = p.in.SetReadDeadline(time.Now().Add(lingerWait)) // if it is closed, the read ends anyway
	return pump(io.Discard, p.in) == nil
}

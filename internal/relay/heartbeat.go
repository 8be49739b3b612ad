package relay

import (
	"bytes"
	"encoding/binary"
	"net/http"
	"regexp"
)

// A tab that is left open goes on talking. What it says is not use if it only names itself a heartbeat.

// heartbeatBytes is how much of a message is looked at.
const heartbeatBytes = 64

// heartbeat also matches Socket.IO's, which are the digits 2 and 3.
var heartbeat = regexp.MustCompile(`(?i)(^|[^a-z])(ping|pong|heartbeat|keep[-_ ]?alive)([^a-z]|$)|^[23]$`)

// IsPoll reports whether a request only asks if the server is back, as Vite's client does each second once it has lost its socket.
func IsPoll(h http.Header) bool {
	return h.Get("Sec-WebSocket-Protocol") == "vite-ping" || h.Get("Accept") == "text/x-vite-ping"
}

// isEvent reports whether a piece of an event stream is more than comments or a heartbeat.
func isEvent(chunk []byte) bool {
	for line := range bytes.Lines(chunk) {
		if line = bytes.TrimSpace(line); len(line) > 0 && line[0] != ':' {
			return !heartbeat.Match(line[:min(len(line), heartbeatBytes)])
		}
	}
	return false
}

// frames follows one direction of a WebSocket (RFC 6455, section 5.2), and holds nothing back.
type frames struct {
	// head is that of the current frame, so far, and start the first bytes of its payload.
	head, start []byte
	// left counts the payload that is still to come.
	left uint64
	// judged is set once enough of the frame has been seen, and counts if it is use.
	judged, counts bool
	// closing is set after a close frame.
	closing bool
}

const (
	opContinuation = 0
	opClose        = 8 // and the other control frames follow it
)

// isUse reports whether the next bytes hold any of a message that is not a heartbeat.
func (f *frames) isUse(chunk []byte) (use bool) {
	for len(chunk) > 0 {
		if !f.hasHead() {
			if f.head, chunk = append(f.head, chunk[0]), chunk[1:]; !f.hasHead() {
				continue
			}
			f.left = f.length()
		}
		n := min(f.left, uint64(len(chunk)))
		f.start = append(f.start, chunk[:min(int(n), heartbeatBytes-len(f.start))]...)
		f.left, chunk = f.left-n, chunk[n:]
		if !f.judged && (f.left == 0 || len(f.start) == heartbeatBytes) {
			f.judge()
		}
		if use = use || f.counts; f.left == 0 {
			*f = frames{head: f.head[:0], start: f.start[:0], closing: f.closing}
		}
	}
	return use
}

func (f *frames) isMasked() bool { return f.head[1]&0x80 != 0 }

func (f *frames) hasHead() bool {
	if len(f.head) < 2 {
		return false
	}
	size := 2
	switch f.head[1] & 0x7f {
	case 126:
		size += 2
	case 127:
		size += 8
	}
	if f.isMasked() {
		size += 4
	}
	return len(f.head) == size
}

func (f *frames) length() uint64 {
	switch short := f.head[1] & 0x7f; short {
	case 126:
		return uint64(binary.BigEndian.Uint16(f.head[2:]))
	case 127:
		return binary.BigEndian.Uint64(f.head[2:])
	default:
		return uint64(short)
	}
}

func (f *frames) judge() {
	if f.isMasked() {
		mask := f.head[len(f.head)-4:]
		for i := range f.start {
			f.start[i] ^= mask[i%4]
		}
	}
	op := f.head[0] & 0x0f
	f.judged, f.closing = true, f.closing || op == opClose
	f.counts = op < opClose && len(f.start) > 0 && (op == opContinuation || !heartbeat.Match(f.start))
}

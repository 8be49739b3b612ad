// Package hello reads the first message of a TLS client, to learn which server it asks for.
package hello

import (
	"bytes"
	"errors"
	"io"
	"slices"
)

// The parts of a record.
const (
	HeaderBytes     = 5
	HandshakeRecord = 22
)

const (
	maxRecord  = 1 << 14
	maxMessage = 1 << 16
	maxRaw     = 2 * maxMessage

	clientHello   = 1
	nameExtension = 0
	alpnExtension = 16
)

// ErrMalformed is the error for all that a server might read differently.
var ErrMalformed = errors.New("its TLS hello is malformed")

// Hello is a ClientHello.
type Hello struct {
	// Raw is the records that held it.
	Raw []byte
	// Name is as it was sent, and empty if none was.
	Name      string
	Protocols []string
}

// Read reads one, and nothing past it.
func Read(r io.Reader) (h Hello, err error) {
	var message []byte
	for size := 4; len(message) < size; {
		var header [HeaderBytes]byte
		if _, err := io.ReadFull(r, header[:]); err != nil {
			return Hello{}, err
		}
		length := RecordLength(header[:])
		if header[0] != HandshakeRecord || length == 0 || length > maxRecord || len(h.Raw)+HeaderBytes+length > maxRaw {
			return Hello{}, ErrMalformed
		}
		start := len(message)
		message = slices.Grow(message, length)[:start+length]
		if _, err := io.ReadFull(r, message[start:]); err != nil {
			return Hello{}, err
		}
		h.Raw = append(append(h.Raw, header[:]...), message[start:]...)
		if len(message) >= 4 {
			size = 4 + number(message[1:4])
		}
		if message[0] != clientHello || size > maxMessage || len(message) > size {
			return Hello{}, ErrMalformed
		}
	}
	if !h.parse(message[4:]) {
		return Hello{}, ErrMalformed
	}
	return h, nil
}

// RecordLength returns the size of what follows a record's header.
func RecordLength(header []byte) int { return number(header[3:HeaderBytes]) }

func number(digits []byte) (n int) {
	for _, b := range digits {
		n = n<<8 | int(b)
	}
	return n
}

// vector cuts off a field that begins with its length, in width bytes.
func vector(b []byte, width int) (field, rest []byte, ok bool) {
	if len(b) < width || len(b) < width+number(b[:width]) {
		return nil, nil, false
	}
	end := width + number(b[:width])
	return b[width:end], b[end:], true
}

func (h *Hello) parse(b []byte) (ok bool) {
	const versionAndRandom = 2 + 32
	if len(b) < versionAndRandom {
		return false
	}
	b = b[versionAndRandom:]
	for _, width := range []int{1, 2, 1} { // the session, the ciphers and the compressions
		if _, b, ok = vector(b, width); !ok {
			return false
		}
	}
	if len(b) == 0 {
		return true
	}
	extensions, b, ok := vector(b, 2)
	for ok && len(extensions) >= 2 {
		kind := number(extensions[:2])
		var data []byte
		if data, extensions, ok = vector(extensions[2:], 2); ok && kind == nameExtension {
			ok = h.parseName(data)
		} else if ok && kind == alpnExtension {
			ok = h.parseProtocols(data)
		}
	}
	return ok && len(extensions) == 0 && len(b) == 0
}

// parseName admits exactly one name, since servers differ on which of several counts.
func (h *Hello) parseName(data []byte) bool {
	list, rest, ok := vector(data, 2)
	if !ok || len(rest) > 0 || h.Name != "" || len(list) == 0 || list[0] != 0 {
		return false
	}
	name, rest, ok := vector(list[1:], 2)
	h.Name = string(name)
	return ok && len(rest) == 0 && len(name) > 0
}

func (h *Hello) parseProtocols(data []byte) bool {
	list, rest, ok := vector(data, 2)
	for ok && len(list) > 0 {
		var protocol []byte
		protocol, list, ok = vector(list, 1)
		h.Protocols = append(h.Protocols, string(protocol))
	}
	return ok && len(rest) == 0
}

// OpeningBytes is how much of a server's stream IsRetry needs.
const OpeningBytes = HeaderBytes + 4 + 2 + 32

// retryRandom marks a HelloRetryRequest (RFC 8446, section 4.1.3).
const retryRandom = "\xcf\x21\xad\x74\xe5\x9a\x61\x11\xbe\x1d\x8c\x02\x1e\x65\xb8\x91\xc2\xa2\x11\x16\x7a\xbb\x8c\x5e\x07\x9e\x09\xe2\xc8\xa8\x33\x9c"

// IsRetry reports whether a server began by asking for a second hello.
func IsRetry(opening []byte) bool {
	return len(opening) == OpeningBytes && opening[0] == HandshakeRecord && bytes.HasSuffix(opening, []byte(retryRandom))
}

// Alert returns the record with which a server denies access.
func Alert() []byte { return []byte{21, 3, 3, 0, 2, 2, 49} }

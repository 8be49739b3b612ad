package warden

import (
	"io"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/driver/microvm/serial"
)

// endless yields one frame of a megabyte after another. It writes only their headers.
type endless struct{}

func (endless) Read(p []byte) (int, error) {
	copy(p, "f\x00\x00\x00\x00\x10\x00\x00")
	return serial.HeaderSize + 1<<20, nil
}

func TestASavedStateHasALimit(t *testing.T) {
	f := Frozen{in: serial.NewReader(endless{})}
	if _, err := f.receive(map[serial.Kind]io.Writer{shares: io.Discard}); err == nil || !strings.Contains(err.Error(), "MiB of state") {
		t.Errorf("got %v", err)
	}
}

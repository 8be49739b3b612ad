package warden

import (
	"io"
	"os"
	"sync"
	"time"
)

const (
	// ConsoleKept is how much of the console's end is kept: a panic with its trace, and some of what led to it.
	ConsoleKept = 16 << 10
	// consoleDelay gathers what comes a byte at a time, and bounds what a flood costs the host's disk.
	consoleDelay = 50 * time.Millisecond
)

// console keeps the end of a stream in a file, which outlasts a warden that is killed.
type console struct {
	file *os.File
	done chan struct{}

	mu      sync.Mutex
	tail    []byte
	pending bool
}

func watchConsole(from io.Reader) *console {
	c := &console{file: os.NewFile(ConsoleFD, "console"), done: make(chan struct{})}
	go func() {
		defer close(c.done)
		_, _ = io.CopyBuffer(c, struct{ io.Reader }{from}, make([]byte, 4<<10)) // however it ends, there is no more
	}()
	return c
}

func (c *console) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.tail = append(c.tail, p...); len(c.tail) > 2*ConsoleKept {
		c.tail = append(c.tail[:0], c.tail[len(c.tail)-ConsoleKept:]...)
	}
	if !c.pending {
		c.pending = true
		time.AfterFunc(consoleDelay, c.flush)
	}
	return len(p), nil
}

func (c *console) flush() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.pending = false
	_, _ = c.file.WriteAt(c.tail[max(0, len(c.tail)-ConsoleKept):], 0) // the disk may be full, and the VM can go on
}

// finish is called once the hypervisor has ended.
func (c *console) finish() {
	<-c.done
	c.flush()
}

package mask

import (
	"io"
	"sync"
	"time"
)

// Writer masks a stream, wherever that is split.
type Writer struct {
	patience time.Duration

	mu      sync.Mutex
	to      io.Writer
	window  window
	timer   *time.Timer
	written time.Time
	err     error
}

// NewWriter passes on at once all up to the last line break. The last bytes of an unfinished line wait
// for more, for as long as patience, whatever they are: see unsure. Close or Discard must follow.
func (s *Set) NewWriter(to io.Writer, patience time.Duration) *Writer {
	return &Writer{to: to, window: window{set: s}, patience: patience}
}

func (w *Writer) Write(p []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.window.add(p)
	keep := w.window.unsure()
	if w.passLocked(keep); w.err != nil {
		return 0, w.err
	}
	if w.written = time.Now(); keep > 0 && w.timer == nil {
		w.timer = time.AfterFunc(w.patience, w.onPause)
	} else if keep > 0 {
		w.timer.Reset(w.patience)
	}
	return len(p), nil
}

func (w *Writer) onPause() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if time.Since(w.written) >= w.patience { // otherwise a write came between, and set the timer again
		w.passLocked(0)
	}
}

func (w *Writer) passLocked(keep int) {
	if ready := w.window.take(keep); len(ready) > 0 && w.err == nil {
		_, w.err = w.to.Write(ready)
	}
}

// Close passes on the rest of a stream that is whole.
func (w *Writer) Close() error {
	defer w.Discard()
	w.mu.Lock()
	defer w.mu.Unlock()
	w.passLocked(0)
	return w.err
}

// Discard drops the rest of a stream that broke off, perhaps within a secret. Nothing is written after it.
func (w *Writer) Discard() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.err = io.ErrClosedPipe; w.timer != nil {
		w.timer.Stop()
	}
}

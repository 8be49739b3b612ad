package agent

import (
	"sort"
	"sync"

	"github.com/paddock-sandbox/paddock/internal/link"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

const (
	// replayBytes is how much of a command's latest output is kept.
	replayBytes = 4 << 20
	// leadBytes is how far a command may run ahead of the client that started it.
	leadBytes = 128 << 10
	// chunkCost is charged for each chunk, so that tiny ones cannot add up unseen.
	chunkCost = 64
)

type chunk struct {
	stream sandbox.Stream
	offset int64
	data   []byte // only ever appended to, so readers may hold it unlocked
}

// output is the recent output of a command, both streams in the order read.
type output struct {
	mu      sync.Mutex
	changed sync.Cond
	chunks  []chunk
	end     int64
	cost    int64
	budget  int64
	// owner is the one reader that slows the command instead of missing output.
	owner *cursor
	// flushing lifts back-pressure while the pipes of an exited command are emptied.
	flushing bool
	exit     *sandbox.Exit
	exitAt   int64
}

func newOutput() *output {
	o := &output{budget: replayBytes}
	o.changed.L = &o.mu
	return o
}

func (o *output) update(change func()) {
	o.mu.Lock()
	defer o.mu.Unlock()
	change()
	o.trimLocked()
	o.changed.Broadcast()
}

func (o *output) write(stream sandbox.Stream, data []byte) {
	o.update(func() {
		for o.owner != nil && !o.flushing && o.end-o.owner.offset >= leadBytes {
			o.changed.Wait()
		}
		if n := len(o.chunks); n == 0 || o.chunks[n-1].stream != stream || len(o.chunks[n-1].data)+len(data) > link.MaxData {
			o.chunks = append(o.chunks, chunk{stream: stream, offset: o.end})
			o.cost += chunkCost
		}
		last := &o.chunks[len(o.chunks)-1]
		last.data = append(last.data, data...)
		o.end += int64(len(data))
		o.cost += int64(len(data))
	})
}

func (o *output) trimLocked() {
	for o.cost > o.budget {
		first := o.chunks[0]
		if o.owner != nil && o.owner.offset < first.offset+int64(len(first.data)) {
			return
		}
		o.cost -= int64(len(first.data)) + chunkCost
		o.chunks[0] = chunk{}
		o.chunks = o.chunks[1:]
	}
}

func (o *output) beginFlush() { o.update(func() { o.flushing = true }) }

// finish records the exit after all that has been written. Children left in
// the background may write more.
func (o *output) finish(exit sandbox.Exit) {
	o.update(func() { o.flushing, o.exit, o.exitAt = false, &exit, o.end })
}

// forget frees the kept output.
func (o *output) forget() { o.update(func() { o.budget = 0 }) }

func (o *output) status() (exit *sandbox.Exit, cost int64) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.exit, o.cost
}

// cursor is one reader's place in an output. Its fields are guarded by o.mu.
type cursor struct {
	o      *output
	offset int64
	// backlog is the end of the output when the reader came.
	backlog int64
	follow  bool
	closed  bool
}

// own returns the reader that gets every byte.
func (o *output) own() *cursor {
	c := &cursor{o: o, follow: true}
	o.update(func() { o.owner = c })
	return c
}

// replay returns a reader of what is kept, unless it is fresh, and if it follows, of what comes.
func (o *output) replay(follow, fresh bool) *cursor {
	o.mu.Lock()
	defer o.mu.Unlock()
	c := &cursor{o: o, backlog: o.end, follow: follow}
	if fresh {
		c.offset = o.end
	}
	return c
}

func (c *cursor) close() {
	c.o.update(func() {
		c.closed = true
		if c.o.owner == c {
			c.o.owner = nil
		}
	})
}

// next waits for output or a gap in it. At the end it returns false, and the
// event holds the exit if there was one.
func (c *cursor) next() (link.Event, bool) {
	o := c.o
	o.mu.Lock()
	defer o.mu.Unlock()
	for c.follow && !c.closed && o.exit == nil && c.offset == o.end {
		o.changed.Wait()
	}
	limit := o.end
	if o.exit != nil {
		limit = max(o.exitAt, c.backlog)
	} else if !c.follow {
		limit = c.backlog
	}
	if c.closed || c.offset >= limit {
		return link.Event{Exit: o.exit}, false
	}
	defer o.changed.Broadcast()
	i := sort.Search(len(o.chunks), func(i int) bool { return o.chunks[i].offset > c.offset }) - 1
	if i < 0 {
		if len(o.chunks) > 0 {
			limit = min(limit, o.chunks[0].offset)
		}
		dropped := limit - c.offset
		c.offset = limit
		return link.Event{Dropped: dropped}, true
	}
	ch := o.chunks[i]
	data := ch.data[c.offset-ch.offset : min(int64(len(ch.data)), limit-ch.offset)]
	c.offset += int64(len(data))
	return link.Event{Stream: ch.stream, Data: data}, true
}

// Package clip keeps the start and the end of a stream of any length.
package clip

// Buffer is a writer that keeps at most Head bytes of the start and Tail of the end.
type Buffer struct {
	Head, Tail int

	head, tail []byte
	total      int64
}

// Write never fails.
func (b *Buffer) Write(p []byte) (int, error) {
	b.total += int64(len(p))
	n := min(len(p), b.Head-len(b.head))
	b.head = append(b.head, p[:n]...)
	rest := p[max(n, len(p)-b.Tail):]
	// Letting it grow to twice its size keeps the cost of each byte constant.
	if len(b.tail)+len(rest) > 2*b.Tail {
		b.tail = append(b.tail[:0], b.tail[len(b.tail)-b.Tail:]...)
	}
	b.tail = append(b.tail, rest...)
	return len(p), nil
}

// String returns the start and the end, with nothing between them.
func (b *Buffer) String() string {
	return string(b.head) + string(b.tail[max(0, len(b.tail)-b.Tail):])
}

// Dropped is how many bytes are missing after the first Head.
func (b *Buffer) Dropped() int64 { return max(0, b.total-int64(b.Head+b.Tail)) }

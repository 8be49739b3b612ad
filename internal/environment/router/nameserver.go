package router

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"math"
	"net"
	"slices"
	"sync"
	"time"
)

const (
	maxQuestion = 1232
	// maxPacket is what every client takes over UDP. One that gets a part asks again over TCP.
	maxPacket = 512
	// questionTimeout bounds the wait for a question over TCP, and for its answer.
	questionTimeout = 10 * time.Second
)

// serveNames is the name server of untrusted pods, until ctx ends.
func (r *Router) serveNames(ctx context.Context, l Listeners) {
	select {
	case <-r.synced:
	case <-ctx.Done():
	}
	var handlers sync.WaitGroup
	defer handlers.Wait()
	handlers.Go(func() { accept(ctx, l.DNS, func(conn net.Conn) { r.answerStream(ctx, conn) }) })
	context.AfterFunc(ctx, func() { _ = l.DNSPackets.Close() }) // which ends the loop
	for buffer := make([]byte, maxQuestion); ; {
		n, from, err := l.DNSPackets.ReadFrom(buffer)
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil || !r.questions.take(hostName(from.String())) {
			continue
		}
		query := slices.Clone(buffer[:n])
		handlers.Go(func() {
			defer r.questions.give(hostName(from.String()))
			ctx, cancel := context.WithTimeout(ctx, questionTimeout)
			defer cancel()
			if reply := r.answer(ctx, query, maxPacket); reply != nil {
				_, _ = l.DNSPackets.WriteTo(reply, from) // it will ask again
			}
		})
	}
}

func (r *Router) answerStream(ctx context.Context, conn net.Conn) {
	from := hostName(conn.RemoteAddr().String())
	if !r.questions.take(from) {
		return
	}
	defer r.questions.give(from)
	for {
		var length uint16
		if conn.SetDeadline(time.Now().Add(questionTimeout)) != nil || binary.Read(conn, binary.BigEndian, &length) != nil || length > maxQuestion {
			return
		}
		query := make([]byte, length)
		if _, err := io.ReadFull(conn, query); err != nil {
			return
		}
		limited, cancel := context.WithTimeout(ctx, questionTimeout)
		reply := r.answer(limited, query, math.MaxUint16)
		if cancel(); reply == nil {
			return
		} else if _, err := conn.Write(append(binary.BigEndian.AppendUint16(nil, uint16(len(reply))), reply...)); err != nil {
			return
		}
	}
}

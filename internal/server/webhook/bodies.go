package webhook

import (
	"errors"
	"io"
	"net/http"
	"time"

	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// A body must be read before it is known to be authentic. No limit goes by the sender's address, which behind a proxy is everybody's.
// Instead, large bodies are held to bounds of their own, so that a flood of them leaves room for the usual ones.
const (
	usualBody = 256 << 10
	maxBody   = 4 << 20
	// maxHeld is the memory for the bodies of each kind. It is taken as they arrive, so a sender that stalls holds none.
	maxHeld = 32 << 20
	// forgedPerSecond is in bytes of large bodies that turn out not to be authentic.
	forgedPerSecond = 1 << 20
)

var (
	errTooLarge = sandbox.Errorf(sandbox.Invalid, "the delivery is over %s; send only the events of pull requests, comments and pushes", sandbox.FormatSize(maxBody))
	errCrowded  = sandbox.Errorf(sandbox.Unavailable, "too many deliveries are arriving; deliver this one again")
)

type bodies struct {
	usual, large *semaphore.Weighted
	forged       *rate.Limiter
}

func newBodies() *bodies {
	return &bodies{semaphore.NewWeighted(maxHeld), semaphore.NewWeighted(maxHeld), rate.NewLimiter(forgedPerSecond, maxHeld)}
}

type body struct {
	*bodies
	request *http.Request
	room    *semaphore.Weighted
	held    int
}

func (all *bodies) of(r *http.Request) *body {
	if r.ContentLength < 0 || r.ContentLength > usualBody {
		return &body{bodies: all, request: r, room: all.large}
	}
	return &body{bodies: all, request: r, room: all.usual}
}

func (b *body) read() ([]byte, error) {
	if b.request.ContentLength > maxBody {
		return nil, errTooLarge
	} else if b.room == b.large && b.forged.Tokens() < maxBody {
		return nil, errCrowded
	}
	return io.ReadAll(b)
}

func (b *body) Read(p []byte) (int, error) {
	n, err := b.request.Body.Read(p)
	switch {
	case b.held+n > maxBody:
		return 0, errTooLarge
	case !b.room.TryAcquire(int64(n)):
		return 0, errCrowded
	case err != nil && !errors.Is(err, io.EOF):
		err = sandbox.Errorf(sandbox.Invalid, "the body was cut short, or took over %s; deliver it again", patience)
	}
	b.held += n
	return n, err
}

func (b *body) release(authentic bool) {
	b.room.Release(int64(b.held))
	if b.room == b.large && !authentic {
		b.forged.ReserveN(time.Now(), b.held)
	}
}

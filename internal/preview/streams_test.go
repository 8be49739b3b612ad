package preview

import (
	"bufio"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/testenv"
)

func TestBothDirectionsStream(t *testing.T) {
	r := newRig(t, func(w http.ResponseWriter, request *http.Request) {
		control := http.NewResponseController(w)
		_ = control.EnableFullDuplex()
		for lines := bufio.NewScanner(request.Body); lines.Scan(); _ = control.Flush() {
			_, _ = io.WriteString(w, lines.Text()+"\n")
		}
	})
	body, say := io.Pipe()
	defer say.Close() //nolint:errcheck // It never fails.
	_, reply := r.Open(http.MethodPost, r.url(), io.MultiReader(strings.NewReader("first\n"), body))
	lines := bufio.NewScanner(reply)
	for _, want := range []string{"first", "next"} {
		lines.Scan()
		equal(t, "a line", lines.Text(), want)
		_, err := io.WriteString(say, "next\n")
		must(t, err)
	}
	_, err := r.links.Revoke(r.pass.ID)
	must(t, err)
	for lines.Scan() {
		continue
	}
	equal(t, "a revoked stream is cut", lines.Err() != nil, true)
}

func TestARequestThatAPauseKeptFromTheAppIsSentAgain(t *testing.T) {
	r := newRig(t, func(w http.ResponseWriter, request *http.Request) { _, _ = io.Copy(w, request.Body) })
	r.dialled = sync.OnceFunc(r.current().pause)
	equal(t, "the reply", r.Send(http.MethodPost, r.url(), "once").Body, "once")
	equal(t, "the attempts", r.uses.Load(), 2)
}

func TestARequestThatAPauseCutShortDoesNotUndoIt(t *testing.T) {
	var r *rig
	r = newRig(t, func(_ http.ResponseWriter, request *http.Request) {
		if request.URL.Path == "/poll" {
			r.current().pause()
			<-request.Context().Done()
		}
	})
	r.Get(r.url()) // net/http repeats a GET that fails on a connection which has been used
	equal(t, "the answer", r.Get(r.origin+"/poll", tokenHeader, r.pass.Token).Refusal, "interrupted")
	equal(t, "it is still paused", r.current().Lost(), true)
	equal(t, "Vite's poll", r.Get(r.url(), "Sec-WebSocket-Protocol", "vite-ping").Status, http.StatusServiceUnavailable)
	equal(t, "it is still paused after that", r.current().Lost(), true)
	equal(t, "the next request", r.Get(r.url()).Status, http.StatusOK)
}

func TestASocketOutlastsAPause(t *testing.T) {
	r := newRig(t, echoes)
	dial := func() (testenv.Socket, <-chan struct{}) {
		socket, _ := r.Dial(r.url(), "Origin", r.origin)
		socket.Echo(`{"type":"ping"}`)
		return socket, socket.Ended()
	}
	left, leftEnded := dial()
	used, usedEnded := dial()
	closed, closedEnded := dial()
	equal(t, "touches by heartbeats", r.touches.Load(), 0)
	r.current().pause()
	left.Say("ping")
	_ = closed.Close(1000, "") // nobody is there to agree
	<-closedEnded
	select {
	case <-leftEnded:
		t.Fatal("the pause closed a socket")
	default:
	}
	equal(t, "it is still paused", r.current().Lost(), true)
	used.Say("a keystroke")
	<-usedEnded
	<-leftEnded
	equal(t, "a message woke it", r.current().Lost(), false)
}

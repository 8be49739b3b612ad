package preview

import (
	"bufio"
	"encoding/binary"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"pgregory.net/rapid"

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

func TestHeartbeats(t *testing.T) {
	for message, want := range map[string]bool{
		`{"type":"ping"}`: true, "PONG": true, "3": true, `[null,"9","phoenix","heartbeat",{}]`: true, "keep-alive": true,
		"typing": false, "pings": false, "33": false, `{"key":"a"}`: false,
	} {
		equal(t, message, heartbeat.MatchString(message), want)
	}
	for chunk, want := range map[string]bool{": still here\n\n": false, "\n": false, "event: ping\ndata: 1\n\n": false, ":\n\ndata: news\n\n": true} {
		equal(t, chunk, isEvent([]byte(chunk)), want)
	}
}

func frame(op byte, payload string, mask []byte) []byte {
	head := []byte{0x80 | op, byte(len(payload))}
	if len(payload) > 0xffff {
		head = binary.BigEndian.AppendUint64([]byte{head[0], 127}, uint64(len(payload)))
	} else if len(payload) > 125 {
		head = binary.BigEndian.AppendUint16([]byte{head[0], 126}, uint16(len(payload)))
	}
	data := []byte(payload)
	for i := 0; mask != nil && i < len(data); i++ {
		data[i] ^= mask[i%4]
	}
	if mask != nil {
		head[1] |= 0x80
	}
	return slices.Concat(head, mask, data)
}

func TestFramesAreJudgedHoweverTheyAreCut(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var f frames
		for range 4 {
			op, word := rapid.SampledFrom([]byte{1, 2, 9, 10}).Draw(t, "op"), rapid.SampledFrom([]string{"ping", "work"}).Draw(t, "word")
			payload := word + strings.Repeat(" ", rapid.SampledFrom([]int{0, 60, 122, 70000}).Draw(t, "padding"))
			use := false
			for chunk := range slices.Chunk(frame(op, payload, rapid.SampledFrom([][]byte{nil, {1, 2, 3, 4}}).Draw(t, "mask")), rapid.IntRange(1, 300).Draw(t, "size")) {
				use = f.isUse(chunk) || use
			}
			if use != (op < opClose && word == "work") {
				t.Fatalf("use is %v", use)
			}
		}
	})
}

func FuzzFrames(f *testing.F) {
	f.Add(frame(1, "work", []byte{1, 2, 3, 4}), 3)
	f.Add([]byte{0x82, 127, 255, 255, 255, 255, 255, 255, 255, 255, 1}, 1)
	f.Fuzz(func(t *testing.T, data []byte, cut int) {
		var whole, parts frames
		cut = min(max(cut, 0), len(data))
		first := parts.isUse(data[:cut])
		equal(t, "use", parts.isUse(data[cut:]) || first, whole.isUse(data))
	})
}

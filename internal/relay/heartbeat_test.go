package relay

import (
	"encoding/binary"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func equal(t *testing.T, what string, got, want bool) {
	t.Helper()
	if got != want {
		t.Errorf("%q: got %v, want %v", what, got, want)
	}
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

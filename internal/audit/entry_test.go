package audit

import (
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"
)

func TestALongCommandIsCutAndSaysSo(t *testing.T) {
	size := func(c Command) int { return len(c.Script) + len(strings.Join(c.Argv, "")) + len(c.Argv) }
	rapid.Check(t, func(t *rapid.T) {
		whole := Command{Script: rapid.String().Draw(t, "script"), Argv: rapid.SliceOf(rapid.String()).Draw(t, "argv")}
		room := rapid.IntRange(0, 200).Draw(t, "room")
		kept := *whole.within(room)
		if size(kept) > room || size(kept)+kept.Dropped != size(whole) || (kept.Dropped == 0) != (size(whole) <= room) ||
			!utf8.ValidString(kept.Script+strings.Join(kept.Argv, " ")) {
			t.Fatalf("got %+v", kept)
		}
	})
}

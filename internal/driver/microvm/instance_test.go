package microvm

import (
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"
)

func TestConsoleTail(t *testing.T) {
	const panics = "[ 1.0] Kernel panic - not syncing: sysrq\r\n"
	trace, kept := strings.Repeat("frame\r\n", 40), strings.Repeat("frame\n", consoleLines-1)
	for console, want := range map[string]string{
		"":                                       "",
		"\r\n\r\n":                               "",
		"one\r\n\r\ntwo\rthree":                  "one\ntwo\nthree",
		trace + "last":                           kept + "last",
		trace + panics:                           kept + strings.TrimSpace(panics),
		"Kernel panic of old\n" + panics + trace: strings.TrimSpace(panics) + "\n...\n" + kept + "frame",
		"\x1b[2Jclear\x00\xff":                   "\ufffd[2Jclear\ufffd\ufffd",
		strings.Repeat("é", 5000):                strings.Repeat("é", consoleWidth),
	} {
		if got := consoleTail(console); got != want {
			t.Errorf("%.80q:\n got %q\nwant %q", console, got, want)
		}
	}
}

func TestAShortageLosesNoProcesses(t *testing.T) {
	for text, want := range map[string]bool{
		"fill a deleted file anew: no space left on device":       true,
		"qemu: Too many open files":                               true,
		"qemu: failed to initialize kvm: Device or resource busy": true,
		"qemu: load of migration failed: Invalid argument":        false,
	} {
		if isShortage(text) != want {
			t.Errorf("that %q may pass is not %t", text, want)
		}
	}
}

func FuzzConsoleTail(f *testing.F) {
	f.Add("Kernel panic\u202e\x1b]0;title\a\n" + strings.Repeat("\xc3\r", 30))
	f.Fuzz(func(t *testing.T, console string) {
		lines := strings.Split(consoleTail(console), "\n")
		for _, line := range lines {
			if len(lines) > consoleLines+2 || !utf8.ValidString(line) || utf8.RuneCountInString(line) > consoleWidth || strings.ContainsFunc(line, func(r rune) bool { return !unicode.IsPrint(r) }) {
				t.Fatalf("got %q", lines)
			}
		}
	})
}

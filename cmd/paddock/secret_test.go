//go:build linux

package main

import (
	"io"
	"strings"
	"testing"

	"github.com/creack/pty"

	"github.com/paddock-sandbox/paddock/internal/testenv"
)

func TestSecretIsTypedUnseen(t *testing.T) {
	t.Parallel()
	u := testenv.NewUser(t)
	for keys, want := range map[string]string{"hunter2\r": "stored the value from the terminal", "hunter2\x03": "nothing is stored"} {
		cmd := u.Command("paddock secret set TOKEN@api.test || true; stty -a")
		terminal, err := pty.Start(cmd)
		must(t, err)
		(&screen{T: t, from: terminal}).expect("(not shown): ")
		_, err = terminal.WriteString(keys)
		must(t, err)
		shown, _ := io.ReadAll(terminal) // a terminal ends with an error
		if text := string(shown); !strings.Contains(text, want) || strings.Contains(text, "hunter2") || !strings.Contains(text, " echo ") {
			t.Errorf("%q: got %s", keys, text)
		}
		exits(t, cmd, 0)
		must(t, terminal.Close())
	}
}

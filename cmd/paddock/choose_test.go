//go:build linux

package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/creack/pty"

	"github.com/paddock-sandbox/paddock/internal/testenv"
)

func TestChooseAsksAtATerminal(t *testing.T) {
	t.Parallel()
	u := testenv.NewUser(t)
	for _, c := range []struct {
		flags string
		// talk alternates between what it says and what is typed.
		talk   []string
		status int
		want   string
	}{
		{"--json", []string{
			"[y/N] ", "maybe\r", "answer y or n", "", "[y/N] ", "Yes\r", "[none] ", "kernel,gpu\r", `"gpu" is unknown`, "", "[none] ", "\r",
			"copies run at once? [1] ", "0\r", "above zero", "2\r", "(operator)? [none] ", "no\r", "every machine? [y/N] ", "n\r",
			"work on it? [1] ", "4\r", "operating systems? [y/N] ", "\r", "six months? [y/N] ", "y\r",
		}, 0, `"decided_by": "soft-factors"`},
		{"", []string{"[y/N] ", "\r", "[none] ", "crds, kernel\r", "[1] ", "\r", "[none] ", "\r", "[y/N] ", "\r"}, 0, "--needs crds gives way to --needs kernel"},
		{"", []string{"[y/N] ", "\x04", "the input ended", ""}, 125, ""},
		{"--trusted", nil, 0, "no isolation at all"},
	} {
		cmd := u.Command("exec paddock choose >answer " + c.flags)
		terminal, err := pty.Start(cmd)
		must(t, err)
		s := &screen{T: t, from: terminal}
		for i := 0; i < len(c.talk); i += 2 {
			s.expect(c.talk[i])
			_, err := terminal.WriteString(c.talk[i+1])
			must(t, err)
		}
		exits(t, cmd, c.status)
		answer, err := os.ReadFile(filepath.Join(cmd.Dir, "answer"))
		if must(t, err); !strings.Contains(string(answer), c.want) || strings.Contains(string(answer), "[y/N]") {
			t.Errorf("%q: got %s", c.talk, answer)
		}
		must(t, terminal.Close())
	}
}

package cli

import (
	"math"
	"os"

	"golang.org/x/term"

	"github.com/paddock-sandbox/paddock/client"
)

func isTerminal(f *os.File) bool { return term.IsTerminal(int(f.Fd())) }

// hasTerminal requires all three streams, since a terminal would merge the two
// outputs and change the bytes of a redirected one.
func hasTerminal() bool {
	return isTerminal(os.Stdin) && isTerminal(os.Stdout) && isTerminal(os.Stderr) && !inBackground()
}

func ownSize() (client.TerminalSize, bool) {
	for _, f := range []*os.File{os.Stdout, os.Stderr, os.Stdin} {
		if cols, rows, err := term.GetSize(int(f.Fd())); err == nil && cols > 0 && rows > 0 {
			return client.TerminalSize{Cols: uint16(min(cols, math.MaxUint16)), Rows: uint16(min(rows, math.MaxUint16))}, true
		}
	}
	return client.TerminalSize{}, false
}

func terminalSize() client.TerminalSize {
	if size, ok := ownSize(); ok {
		return size
	}
	return client.TerminalSize{Cols: 80, Rows: 24}
}

// makeRaw passes every key on as it is, if standard input is our terminal.
func makeRaw() (restore func(), raw bool) {
	if !isTerminal(os.Stdin) || inBackground() {
		return func() {}, false
	}
	fd := int(os.Stdin.Fd())
	state, err := term.MakeRaw(fd)
	if err != nil {
		return func() {}, false
	}
	return func() { _ = term.Restore(fd, state) }, true // it fails only if the terminal has gone
}

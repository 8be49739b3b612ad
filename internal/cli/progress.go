package cli

import (
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

const (
	barWidth = 20
	maxBars  = 8
)

// display shows progress. On a terminal each transfer has a bar, beneath the lines so far. Elsewhere it has one line, when it ends.
type display struct {
	w io.Writer
	// width is 0 unless w is a terminal.
	width int

	mu   sync.Mutex
	bars []client.Progress
	// drawn is how many lines the bars take on the screen.
	drawn int
}

func newDisplay(f *os.File) *display {
	d := &display{w: f}
	if isTerminal(f) && !inBackground() && os.Getenv("TERM") != "dumb" {
		d.width = int(terminalSize().Cols)
	}
	return d
}

// showingProgress has the daemon's news of a call written to standard error, until end.
func showingProgress(ctx context.Context) (_ context.Context, end func()) {
	d := newDisplay(os.Stderr)
	return client.WithProgress(ctx, d.show), d.end
}

func (d *display) show(p client.Progress) {
	d.mu.Lock()
	defer d.mu.Unlock()
	var line string
	switch at := slices.IndexFunc(d.bars, func(bar client.Progress) bool { return bar.ID == p.ID }); {
	case p.Output:
		line = "  | " + p.Text
	case p.ID == "":
		line = "paddock: " + p.Text
	case p.Total > 0 && p.Done >= p.Total && at >= 0:
		line, d.bars = fmt.Sprintf("paddock: %s, %s", p.Text, sandbox.FormatSize(p.Total)), slices.Delete(d.bars, at, at+1)
	case p.Total > 0 && p.Done >= p.Total:
	case at >= 0:
		d.bars[at] = p
	default:
		d.bars = append(d.bars, p)
	}
	d.drawLocked(line)
}

// end takes the bars away.
func (d *display) end() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.bars = nil
	d.drawLocked("")
}

func (d *display) drawLocked(line string) {
	var out strings.Builder
	if d.drawn > 0 {
		fmt.Fprintf(&out, "\x1b[%dA\x1b[J", d.drawn)
	}
	if line != "" {
		out.WriteString(sandbox.Plain(strings.ReplaceAll(line, "\t", "    ")) + "\n")
	}
	if d.drawn = 0; d.width > 0 {
		for _, p := range d.bars[:min(len(d.bars), maxBars)] {
			text := barText(p)
			out.WriteString(text[:min(len(text), d.width-1)] + "\n") // a line that wrapped could not be taken back
			d.drawn++
		}
	}
	_, _ = io.WriteString(d.w, out.String()) // there is nowhere else to say it
}

// barText is ASCII, so that its length is its width.
func barText(p client.Progress) string {
	text := strings.Map(func(r rune) rune { return map[bool]rune{true: r, false: '?'}[r >= ' ' && r <= '~'] }, p.Text)
	if p.Total <= 0 {
		return fmt.Sprintf("[%*s] %s  %s", barWidth, "", sandbox.FormatSize(p.Done), text)
	}
	full := int(barWidth * float64(max(0, p.Done)) / float64(p.Total))
	return fmt.Sprintf("[%-*s] %s of %s  %s", barWidth, strings.Repeat("=", full), sandbox.FormatSize(p.Done), sandbox.FormatSize(p.Total), text)
}

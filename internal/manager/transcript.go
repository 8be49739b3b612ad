package manager

import (
	"bytes"
	"context"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/clip"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

const (
	transcriptTail = 1500
	maxReportLine  = 1000
)

// transcript keeps the end of a command's output and, if aloud, reports each line to the caller of ctx.
type transcript struct {
	ctx   context.Context
	aloud bool
	tail  clip.Buffer
	line  []byte
}

func (t *transcript) Write(p []byte) (int, error) {
	t.tail.Tail = transcriptTail
	for rest := p; t.aloud && len(rest) > 0; {
		part, after, ended := bytes.Cut(rest, []byte("\n"))
		t.line, rest = append(t.line, part[:min(len(part), maxReportLine-len(t.line))]...), after
		if ended {
			t.report()
		}
	}
	return t.tail.Write(p)
}

func (t *transcript) report() {
	line := strings.TrimRight(string(t.line), "\r")
	if line = line[strings.LastIndexByte(line, '\r')+1:]; strings.TrimSpace(line) != "" { // as a terminal would show it
		sandbox.Report(t.ctx, sandbox.Progress{Text: line, Output: true})
	}
	t.line = t.line[:0]
}

// end returns the last of the output.
func (t *transcript) end() string {
	t.report()
	return t.tail.String()
}

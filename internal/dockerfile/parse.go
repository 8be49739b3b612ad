package dockerfile

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"

	"github.com/moby/buildkit/frontend/dockerfile/instructions"
	"github.com/moby/buildkit/frontend/dockerfile/parser"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	// maxFileBytes bounds a Dockerfile, and a .dockerignore.
	maxFileBytes    = 1 << 20
	maxInstructions = 4096
	maxTitle        = 120
)

// file is a Dockerfile that has been read.
type file struct {
	name   string
	lines  [][]byte
	escape rune
	// globals are the ARGs before the first FROM.
	globals []instructions.ArgCommand
	stages  []instructions.Stage
}

// asText undoes an editor's encoding and line endings. A heredoc would keep its carriage returns, which break any script.
func asText(data []byte) []byte {
	if decoded, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data); err == nil {
		data = decoded
	}
	if !bytes.Contains(data, []byte("\n")) {
		return bytes.ReplaceAll(data, []byte("\r"), []byte("\n"))
	}
	return bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n"))
}

// standardSyntax is Docker's own frontend, from any registry.
var standardSyntax = regexp.MustCompile(`(^|/)docker/dockerfile(-upstream)?([:@]|$)`)

func parse(name string, data []byte) (*file, error) {
	f := &file{name: brief(name, 200)}
	if len(data) > maxFileBytes {
		return nil, at(f.name, invalid("it has more than %d bytes; move some of it into scripts", maxFileBytes))
	}
	data = asText(data)
	f.lines = bytes.Split(data, []byte("\n"))
	if syntax, _, where, ok := parser.DetectSyntax(data); ok && !standardSyntax.MatchString(syntax) {
		return nil, at(f.place(where), unsupported("the syntax %.200q is a program that Paddock does not run; use docker/dockerfile:1", syntax))
	}
	result, err := parser.Parse(bytes.NewReader(data))
	if err != nil {
		return nil, f.complaint(err)
	} else if len(result.AST.Children) > maxInstructions {
		return nil, at(f.name, invalid("it has more than %d instructions; use fewer", maxInstructions))
	}
	if f.stages, f.globals, err = instructions.Parse(result.AST, nil); err != nil {
		return nil, f.complaint(err)
	} else if len(f.stages) == 0 {
		return nil, at(f.name, invalid("it has no FROM; begin with one"))
	}
	f.escape = result.EscapeToken
	return f, nil
}

func (f *file) complaint(err error) error {
	if located, ok := errors.AsType[*parser.LocationError](err); ok && len(located.Locations) > 0 {
		if err = malformed(located); located.Error() == "unterminated heredoc" {
			err = invalid("unterminated heredoc; put its closing word alone on a line, with no spaces around it")
		}
		return at(f.place(located.Locations[0]), err)
	}
	return at(f.name, malformed(err))
}

// place is FILE:LINE:COLUMN of the start of an instruction.
func (f *file) place(where []parser.Range) string {
	if len(where) == 0 {
		return f.name
	}
	n := min(max(where[0].Start.Line, 1), len(f.lines))
	line := f.lines[n-1]
	return fmt.Sprintf("%s:%d:%d", f.name, n, len(line)-len(bytes.TrimLeft(line, " \t"))+1)
}

// parseTrigger reads what an ONBUILD left in an image.
func parseTrigger(text string) (instructions.Command, error) {
	result, err := parser.Parse(bytes.NewReader([]byte(text)))
	if err != nil {
		return nil, malformed(err)
	} else if len(result.AST.Children) != 1 {
		return nil, invalid("it is not one instruction; use another base image")
	}
	c, err := instructions.ParseCommand(result.AST.Children[0])
	if err != nil {
		return nil, malformed(err)
	}
	return c, nil
}

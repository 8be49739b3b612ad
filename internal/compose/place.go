package compose

import (
	"fmt"
	"maps"
	"regexp"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// place is where a value is written, and where its parts are. The library's model keeps no positions.
type place struct {
	file         string
	line, column int
	// parts are by key, or by index if list is set.
	parts map[string]place
	list  bool
}

// key returns the place of a part, or failing that of the whole.
func (p place) key(name string) place {
	if part, ok := p.parts[name]; ok {
		return part
	}
	p.parts = nil
	return p
}

// over returns the places of a value that is merged into another.
func (p place) over(under place) place {
	switch {
	case under.file == "":
		return p
	case p.list || under.list: // the merge moves the items
		p.parts = nil
		return p
	}
	parts := make(map[string]place)
	maps.Copy(parts, under.parts)
	for name, part := range p.parts {
		parts[name] = part.over(under.parts[name])
	}
	p.parts = parts
	return p
}

func (p place) errorf(format string, args ...any) error {
	where := p.file
	for _, n := range []int{p.line, p.column} {
		if n > 0 {
			where += fmt.Sprint(":", n)
		}
	}
	return sandbox.Errorf(sandbox.Invalid, "%s", sandbox.Plain(where+": "+fmt.Sprintf(format, args...)))
}

var (
	dottedPath = regexp.MustCompile(`\b(?:services|volumes|networks|secrets|configs)\b[^\s:]*`)
	unknownKey = regexp.MustCompile(`additional properties '([^']*)'`)
)

// blame gives an error of the library's the position of the value that it names, as in services.db.ports.0.
func (p place) blame(err error) error {
	text := strings.Join(strings.Fields(err.Error()), " ")
	before, _, _ := strings.Cut(text, "additional properties")
	name := ""
	for part := range strings.SplitSeq(dottedPath.FindString(before), ".") {
		name += part // a key may hold dots
		if next, ok := p.parts[name]; ok {
			p, name = next, ""
		} else {
			name += "."
		}
	}
	if m := unknownKey.FindStringSubmatch(text); m != nil {
		return p.key(m[1]).errorf("%.200q is not a key of %s; check its spelling and indentation", m[1], strings.TrimSpace(orFile(before)))
	}
	return p.errorf("%.400s; correct it", text)
}

func orFile(property string) string {
	if strings.TrimSpace(property) == "" {
		return "a Compose file"
	}
	return fmt.Sprintf("%.200s", property)
}

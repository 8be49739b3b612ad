package config

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v4"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// shape is what kind of value a node is, or a key takes.
type shape int

const (
	null shape = iota
	scalar
	list
	mapping
)

// node is a YAML value with its aliases and merges spelt out. A scalar is the
// text as written, so 1.10, 010 and no stay what they are.
type node struct {
	at    Position
	shape shape
	text  string
	items []node
	// isPlain is set for a scalar with no quotes or tag, whose type YAML goes by its text for.
	isPlain bool
	// key is set in the items of a mapping.
	key *node
}

// document turns YAML into nodes, within bounds.
type document struct {
	name         string
	lines        [][]rune
	values, text int
}

func readDocument(name string, data []byte) (node, error) {
	start := Position{name, 1, 1}
	if len(data) > maxBytes {
		return node{}, start.errorf("the file is larger than %s; move long commands into a script", sandbox.FormatSize(maxBytes))
	}
	data, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return node{}, start.errorf("%v; save the file as UTF-8", err)
	}
	d := document{name: name, lines: splitLines(data)}
	if err := d.checkSpaces(); err != nil {
		return node{}, err
	}
	loader, err := yaml.NewLoader(bytes.NewReader(data))
	if err != nil {
		return node{}, err
	}
	top := node{at: start}
	for {
		var parsed yaml.Node
		if err := loader.Load(&parsed); errors.Is(err, io.EOF) {
			return top, nil
		} else if err != nil {
			return node{}, d.syntaxError(err, data)
		}
		for _, content := range parsed.Content {
			switch n, err := d.expand(content, 0); {
			case err != nil:
				return node{}, err
			case n.shape != null && top.shape != null:
				return node{}, d.at(&parsed).errorf("a second document starts here; join the two, or put this one under profiles")
			case n.shape != null:
				top = n
			}
		}
	}
}

// splitLines breaks lines where the YAML library does.
func splitLines(data []byte) (lines [][]rune) {
	breaks := strings.NewReplacer("\r\n", "\n", "\r", "\n", "\u0085", "\n", "\u2028", "\n", "\u2029", "\n")
	for line := range strings.SplitSeq(breaks.Replace(string(data)), "\n") {
		lines = append(lines, []rune(line))
	}
	return lines
}

func (d *document) at(n *yaml.Node) Position {
	return Position{d.name, max(1, n.Line), max(1, n.Column)}
}

// around returns the text of a line before a position, and from it on.
func (d *document) around(p Position) (before, after []rune) {
	if p.Line > len(d.lines) {
		return nil, nil
	}
	line := d.lines[p.Line-1]
	column := min(p.Column-1, len(line))
	return line[:column], line[column:]
}

// checkSpaces refuses a no-break space, as pasted from a web page, where a space
// was meant: before a line's first key, or after it. YAML takes it for a letter.
func (d *document) checkSpaces() error {
	for i, line := range d.lines {
		if column := slices.Index(line, '\u00a0'); column >= 0 {
			before := strings.TrimLeft(string(line[:column]), " ")
			if word, isKey := strings.CutSuffix(before, ":"); before == "" || before == "-" || isKey && strings.Trim(word, letters+digits+"_-") == "" {
				return Position{d.name, i + 1, column + 1}.errorf("this is a no-break space; type an ordinary one")
			}
		}
	}
	return nil
}

func (d *document) syntaxError(err error, data []byte) error {
	e, ok := errors.AsType[*yaml.LoadError](err)
	if !ok {
		return Position{d.name, 1, 1}.errorf("%v; correct the YAML", err)
	}
	if e.Stage == yaml.ReaderStage { // which counts only bytes
		lines := splitLines(data[:min(e.Mark.Index, len(data))])
		at := Position{d.name, len(lines), len(lines[len(lines)-1]) + 1}
		if utf8.Valid(data) && !bytes.Contains(data, []byte{0}) {
			return at.errorf("there is a control character here; remove it, or write it as an escape in double quotes")
		}
		return at.errorf("this is not UTF-8 text; save the file as UTF-8")
	}
	at := Position{d.name, max(1, e.Mark.Line), max(1, e.Mark.Column)}
	before, after := d.around(at)
	line := string(before) + string(after)
	switch indent := line[:len(line)-len(strings.TrimLeft(line, " \t"))]; {
	case strings.Contains(indent, "\t"):
		return at.errorf("this line is indented with a tab; YAML takes only spaces")
	case strings.Contains(e.Message, "max depth"): // the library's own bound is further out
		return at.errorf("values are nested more than %d deep; flatten them", maxDepth)
	case strings.HasPrefix(line, "```"):
		return at.errorf("this is the fence of a Markdown code block; remove it")
	case len(after) > 0 && after[0] == '@':
		return at.errorf(`YAML reserves a leading @; put quotes around the value, as in "@npm"`)
	case strings.Contains(e.Message, "anchor") || strings.Contains(e.ContextMsg, "alias") || strings.Contains(e.ContextMsg, "tag"):
		return at.errorf("%.200s; put quotes around a value that starts with *, & or !", e.Message)
	case e.ContextMark.Line > 0 && e.ContextMark.Line != at.Line:
		return at.errorf("%.200s, %s from line %d; check the indentation, brackets and quotes", e.Message, e.ContextMsg, e.ContextMark.Line)
	}
	return at.errorf("%.200s; check the indentation, and put quotes around a value that has a colon or starts with a symbol", e.Message)
}

func (d *document) expand(y *yaml.Node, depth int) (node, error) {
	n := node{at: d.at(y), text: y.Value}
	d.values++
	d.text += len(y.Value)
	_, written := d.around(n.at)
	switch {
	case depth > maxDepth:
		return n, n.at.errorf("values are nested more than %d deep, or an alias holds itself; flatten them", maxDepth)
	case d.values > maxValues || d.text > maxText:
		return n, n.at.errorf("with its aliases spelt out, the file has more than %d values or %s of text; shorten it", maxValues, sandbox.FormatSize(maxText))
	case y.Kind == yaml.AliasNode:
		return d.expand(y.Alias, depth)
	case y.Tag == "!!str" && y.Style&yaml.TaggedStyle != 0:
		n.shape = scalar
	// YAML drops a lone ! without a trace, which would turn "! grep x" into its opposite.
	case y.Style&yaml.TaggedStyle != 0, y.Kind == yaml.ScalarNode && len(written) > 0 && written[0] == '!':
		return n, n.at.errorf("YAML reads a leading ! as a tag; put quotes around the value")
	case y.Kind == yaml.MappingNode:
		return d.expandMapping(y, depth)
	case y.Kind == yaml.SequenceNode:
		n.shape = list
		for _, content := range y.Content {
			item, err := d.expand(content, depth+1)
			if err != nil {
				return n, err
			}
			n.items = append(n.items, item)
		}
	case y.Tag != "!!null":
		n.shape, n.isPlain = scalar, y.Style == 0
	}
	return n, nil
}

// expandMapping puts merged pairs last, less those that an earlier key beats.
func (d *document) expandMapping(y *yaml.Node, depth int) (node, error) {
	n := node{at: d.at(y), shape: mapping}
	var merged []node
	lines := make(map[string]int)
	for i := 0; i+1 < len(y.Content); i += 2 {
		key, err := d.expand(y.Content[i], depth+1)
		if err != nil {
			return n, err
		} else if key.shape > scalar {
			return n, key.at.errorf("a key must be a word; put quotes around a value that starts with { or [")
		} else if line, twice := lines[key.text]; twice {
			return n, twiceError(key, line)
		}
		lines[key.text] = key.at.Line
		value, err := d.expand(y.Content[i+1], depth+1)
		switch {
		case err != nil:
			return n, err
		case y.Content[i].Tag == "!!merge":
			merged = value.asList()
		default:
			value.key = &key
			n.items = append(n.items, value)
		}
	}
	for _, source := range merged {
		if source.shape != mapping {
			return n, source.at.errorf("<< merges only keys with values; give it an alias of those, such as <<: *common")
		}
		for _, item := range source.items {
			if _, beaten := lines[item.key.text]; !beaten {
				lines[item.key.text] = item.key.at.Line
				n.items = append(n.items, item)
			}
		}
	}
	return n, nil
}

func twiceError(key node, line int) error {
	return key.at.errorf("%.80q is given on line %d too; keep one of the two", key.text, line)
}

// asList takes a lone value for a list of one.
func (n node) asList() []node {
	if n.shape == list || n.shape == null {
		return n.items
	}
	return []node{n}
}

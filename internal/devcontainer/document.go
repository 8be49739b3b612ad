package devcontainer

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"unicode/utf8"

	"github.com/tailscale/hujson"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

const (
	maxBytes = 1 << 20
	maxDepth = 64
)

// The kinds of node, as hujson names them.
const (
	kindNull   hujson.Kind = 'n'
	kindFalse  hujson.Kind = 'f'
	kindTrue   hujson.Kind = 't'
	kindString hujson.Kind = '"'
	kindNumber hujson.Kind = '0'
	kindObject hujson.Kind = '{'
	kindArray  hujson.Kind = '['
)

// node is a JSON value that knows its place and the order of its members.
type node struct {
	kind hujson.Kind
	// text is a string's value, or another scalar as it is written.
	text  string
	items []*node
	// name is its key in parent, or its index there.
	name   string
	parent *node
	offset int
}

// member returns nil if n has none of that name, or is nil itself.
func (n *node) member(name string) *node {
	if n == nil || n.kind != kindObject {
		return nil
	}
	for _, m := range n.items {
		if m.name == name {
			return m
		}
	}
	return nil
}

// property is its path, such as mounts[1].source.
func (n *node) property() string {
	switch {
	case n.parent == nil:
		return n.name
	case n.parent.kind == kindArray:
		return n.parent.property() + "[" + n.name + "]"
	case n.parent.parent == nil && n.parent.name == "":
		return fmt.Sprintf("%.200s", n.name)
	}
	return fmt.Sprintf("%s.%.200s", n.parent.property(), n.name)
}

// walk visits n and all beneath it.
func (n *node) walk(visit func(*node)) {
	visit(n)
	for _, item := range n.items {
		item.walk(visit)
	}
}

func (n *node) encode(out *bytes.Buffer) {
	switch n.kind {
	case kindString:
		out.Write(hujson.String(n.text))
	case kindObject, kindArray:
		out.WriteByte(byte(n.kind))
		for i, item := range n.items {
			if i > 0 {
				out.WriteByte(',')
			}
			if n.kind == kindObject {
				out.Write(hujson.String(item.name))
				out.WriteByte(':')
			}
			item.encode(out)
		}
		if n.kind == kindObject {
			out.WriteByte('}')
		} else {
			out.WriteByte(']')
		}
	default:
		out.WriteString(n.text)
	}
}

func (n *node) json() json.RawMessage {
	var out bytes.Buffer
	n.encode(&out)
	return out.Bytes()
}

// document is a file of JSON with comments and trailing commas.
type document struct {
	name string
	text []byte
	top  *node
	// value is the syntax of text, with its comments blanked.
	value hujson.Value
	// repeated are the members that a later one of the same name replaces.
	repeated []*node
}

func (d *document) position(offset int) (line, column int) {
	before := d.text[:min(offset, len(d.text))]
	return 1 + bytes.Count(before, []byte("\n")), 1 + utf8.RuneCount(before[bytes.LastIndexByte(before, '\n')+1:])
}

func (d *document) errorAt(offset int, format string, args ...any) error {
	line, column := d.position(offset)
	return sandbox.Errorf(sandbox.Invalid, "%s:%d:%d: %s", d.name, line, column, fmt.Sprintf(format, args...))
}

// plainText undoes an editor's encoding and line endings.
func plainText(data []byte) ([]byte, error) {
	data, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	return bytes.ReplaceAll(bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n")), []byte("\r"), []byte("\n")), err
}

func parse(name string, data []byte) (*document, error) {
	d := &document{name: name}
	if len(data) > maxBytes {
		return nil, d.errorAt(0, "the file is larger than %s; move long commands into a script", sandbox.FormatSize(maxBytes))
	}
	var err error
	if d.text, err = plainText(data); err != nil {
		return nil, d.errorAt(0, "%v; save the file as UTF-8", err)
	}
	bare, err := d.withoutComments()
	if err != nil {
		return nil, err
	} else if len(bytes.TrimSpace(bare)) == 0 {
		return nil, d.errorAt(0, `the file is empty; write an object, in { }`)
	}
	if d.value, err = hujson.Parse(bare); err != nil {
		return nil, d.syntaxError(err)
	}
	d.top = new(node)
	return d, d.convert(d.value, d.top)
}

// Standardize returns JSON with comments as standard JSON, with every value on its line.
func Standardize(name string, data []byte) ([]byte, error) {
	d, err := parse(name, data)
	if err != nil {
		return nil, err
	}
	d.value.Standardize()
	return d.value.Pack(), nil
}

// withoutComments blanks them, and bounds the depth before hujson recurses. By itself,
// hujson refuses a comment that ends the file or is not UTF-8.
func (d *document) withoutComments() ([]byte, error) {
	bare, depth := slices.Clone(d.text), 0
	for i := 0; i < len(bare); i++ {
		rest, comment := bare[i:], 0
		switch {
		case rest[0] == '"':
			for i++; i < len(bare) && bare[i] != '"' && bare[i] != '\n'; i++ {
				if bare[i] == '\\' {
					i++
				}
			}
		case rest[0] == '{', rest[0] == '[':
			if depth++; depth > maxDepth {
				return nil, d.errorAt(i, "values are nested more than %d deep; flatten them", maxDepth)
			}
		case rest[0] == '}', rest[0] == ']':
			depth--
		case bytes.HasPrefix(rest, []byte("//")):
			line, _, _ := bytes.Cut(rest, []byte("\n"))
			comment = len(line)
		case bytes.HasPrefix(rest, []byte("/*")):
			inside, _, closed := bytes.Cut(rest[2:], []byte("*/"))
			if comment = len(inside) + len("/**/"); !closed {
				return nil, d.errorAt(i, "this comment has no end; close it with */")
			}
		}
		for j := range comment {
			if rest[j] != '\n' {
				rest[j] = ' '
			}
		}
	}
	return bare, nil
}

// syntaxError restates one of hujson's, which has its place only as text and counts columns in bytes.
func (d *document) syntaxError(err error) error {
	var line, column, offset int
	if _, failure := fmt.Sscanf(err.Error(), "hujson: line %d, column %d:", &line, &column); failure == nil {
		for range line - 1 {
			offset += bytes.IndexByte(d.text[offset:], '\n') + 1
		}
		offset, err = offset+column-1, errors.Unwrap(err)
	}
	return d.errorAt(offset, "this is not valid JSON: %.200v; look here and just before for a missing or stray comma, quote or bracket", err)
}

func (d *document) convert(value hujson.Value, n *node) error {
	n.kind = value.Value.Kind()
	switch v := value.Value.(type) {
	case hujson.Literal:
		if n.text = string(v); !utf8.Valid(v) {
			return d.errorAt(value.StartOffset, "this text is not UTF-8; save the file as UTF-8")
		} else if n.kind == kindString {
			n.text = v.String()
		}
	case *hujson.Array:
		for i, element := range v.Elements {
			n.items = append(n.items, &node{name: fmt.Sprint(i), parent: n, offset: element.StartOffset})
			if err := d.convert(element, n.items[i]); err != nil {
				return err
			}
		}
	case *hujson.Object:
		places := make(map[string]int, len(v.Members))
		for _, m := range v.Members {
			var key node
			item := &node{parent: n, offset: m.Name.StartOffset}
			if err := d.convert(m.Name, &key); err != nil {
				return err
			} else if err := d.convert(m.Value, item); err != nil {
				return err
			}
			item.name = key.text
			if i, seen := places[item.name]; seen {
				d.repeated, n.items[i] = append(d.repeated, n.items[i]), item
			} else {
				places[item.name], n.items = len(n.items), append(n.items, item)
			}
		}
	}
	return nil
}

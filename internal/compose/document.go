package compose

import (
	"cmp"
	"errors"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/compose-spec/compose-go/v2/interpolation"
	"github.com/compose-spec/compose-go/v2/loader"
	"github.com/compose-spec/compose-go/v2/template"
	"github.com/compose-spec/compose-go/v2/types"
	"go.yaml.in/yaml/v4"
)

// document is one YAML document, with its aliases and variables expanded.
type document struct {
	model
	// dropped are the paths of the values tagged !reset or !override, which replace what earlier documents have.
	dropped [][]string
}

// parse returns the top nodes of a file's documents, less the empty ones.
func parse(name, text string) ([]*yaml.Node, error) {
	var tops []*yaml.Node
	for decoder := yaml.NewDecoder(strings.NewReader(text)); ; {
		var parsed yaml.Node
		err := decoder.Decode(&parsed)
		if errors.Is(err, io.EOF) {
			return tops, nil
		} else if e, ok := errors.AsType[*yaml.LoadError](err); ok {
			at := place{file: name, line: e.Mark.Line, column: e.Mark.Column}
			return nil, at.errorf("%.200s; %s", strings.TrimSpace(e.Message+" "+e.ContextMsg), advice(text, cmp.Or(e.ContextMark.Line, e.Mark.Line)))
		} else if err != nil {
			return nil, place{file: name}.errorf("%.200v; correct the YAML", err)
		}
		for _, top := range parsed.Content {
			if top.ShortTag() != "!!null" {
				tops = append(tops, top)
			}
		}
	}
}

// advice names what is hard to see on a line that does not parse.
func advice(text string, number int) string {
	for line := range strings.Lines(text) {
		switch number--; {
		case number != 0:
		case strings.HasPrefix(strings.TrimLeft(line, " "), "\t"):
			return "indent with spaces, not tabs"
		case strings.HasPrefix(line, "```"):
			return "remove the fence of the Markdown code block"
		case strings.Contains(line, "\u00a0"):
			return "replace the no-break space with an ordinary one"
		}
	}
	return "check the indentation, brackets and quotes, and that the file is UTF-8"
}

// expander turns nodes into the plain values that the library works on, counting them as it goes.
type expander struct {
	*load
	scope   scope
	file    string
	dropped [][]string
	// incomplete is set if a required variable is missing. The rest are still looked for.
	incomplete bool
}

// documents reads a Compose file.
func (l *load) documents(s scope, r reference) ([]document, error) {
	name, text, err := l.read(r)
	if err != nil {
		return nil, err
	} else if err := l.spend(bytesMade, len(text), place{file: name}); err != nil {
		return nil, err
	}
	tops, err := parse(name, text)
	if err != nil {
		return nil, err
	}
	casts := *loader.ToOptions(&types.ConfigDetails{}, nil).Interpolate
	casts.Substitute = func(text string, _ template.Mapping) (string, error) { return text, nil }
	documents := make([]document, len(tops))
	for i, top := range tops {
		e := expander{load: l, scope: s, file: name}
		if top.Kind != yaml.MappingNode {
			return nil, e.at(top).errorf("a Compose file is a mapping; start it with services:")
		}
		value, at, err := e.value(top, nil, 0)
		if err != nil {
			return nil, err
		} else if e.incomplete {
			return nil, errIncomplete
		}
		dict, err := interpolation.Interpolate(mapping(value), casts)
		if err != nil {
			return nil, at.blame(err)
		}
		documents[i] = document{model{dict, at}, e.dropped}
	}
	return documents, nil
}

func (e *expander) at(n *yaml.Node) place { return place{file: e.file, line: n.Line, column: n.Column} }

// value's depth counts aliases and merges too, so a loop of them ends.
func (e *expander) value(n *yaml.Node, keys []string, depth int) (any, place, error) {
	at := e.at(n)
	if depth > maxDepth {
		return nil, at, at.errorf("values are nested more than %d deep, or an alias is inside its own anchor; flatten them", maxDepth)
	} else if err := cmp.Or(e.spend(valuesMade, 1, at), e.spend(valuesMerged, len(n.Content), at), e.spend(bytesMade, len(n.Value), at)); err != nil {
		return nil, at, err
	}
	switch n.Kind {
	case yaml.AliasNode:
		return e.value(n.Alias, keys, depth+1)
	case yaml.MappingNode:
		return e.mapping(n, keys, depth)
	case yaml.SequenceNode:
		items := []any{}
		at.parts, at.list = make(map[string]place), true
		for _, item := range n.Content {
			if target(item).Tag == "!reset" {
				continue
			}
			index := strconv.Itoa(len(items))
			value, itemAt, err := e.value(item, append(slices.Clip(keys), index), depth+1)
			if err != nil {
				return nil, at, err
			}
			items, at.parts[index] = append(items, value), itemAt
		}
		return items, at, nil
	}
	value, err := e.scalar(n, keys)
	return value, at, err
}

func target(n *yaml.Node) *yaml.Node { return cmp.Or(n.Alias, n) }

func (e *expander) mapping(n *yaml.Node, keys []string, depth int) (any, place, error) {
	dict, at := make(map[string]any), e.at(n)
	at.parts = make(map[string]place)
	var merges []*yaml.Node
	for pair := range slices.Chunk(n.Content, 2) {
		key, value, keyAt := target(pair[0]), pair[1], e.at(pair[0])
		inner := append(slices.Clip(keys), key.Value)
		switch first, twice := at.parts[key.Value]; {
		case key.Kind != yaml.ScalarNode || len(key.Value) > maxKeyBytes:
			return nil, at, keyAt.errorf("a key must be text of up to %d bytes; put quotes around a value that starts with { or [", maxKeyBytes)
		case strings.HasPrefix(key.Value, "\u00a0"):
			return nil, at, keyAt.errorf("this line is indented with a no-break space; type an ordinary one")
		case key.ShortTag() == "!!merge" && target(value).Kind == yaml.SequenceNode:
			merges = append(merges, target(value).Content...)
			continue
		case key.ShortTag() == "!!merge":
			merges = append(merges, value)
			continue
		case twice:
			return nil, at, keyAt.errorf("%q is already set on line %d; remove one", key.Value, first.line)
		}
		if err := cmp.Or(e.spend(valuesMade, 1, keyAt), e.spend(bytesMade, len(key.Value), keyAt)); err != nil {
			return nil, at, err
		}
		at.parts[key.Value] = keyAt
		tag := target(value).Tag
		if tag == "!reset" || tag == "!override" {
			e.dropped = append(e.dropped, inner)
		}
		// Extensions mean nothing until an alias uses them.
		if tag == "!reset" || strings.HasPrefix(key.Value, "x-") && (len(keys) == 0 || len(keys) == 2) {
			continue
		}
		expanded, valueAt, err := e.value(value, inner, depth+1)
		if err != nil {
			return nil, at, err
		}
		valueAt.line, valueAt.column = keyAt.line, keyAt.column
		dict[key.Value], at.parts[key.Value] = expanded, valueAt
	}
	for _, merge := range merges {
		more, moreAt, err := e.value(merge, keys, depth+1)
		if err != nil {
			return nil, at, err
		} else if mapping(more) == nil {
			return nil, at, e.at(merge).errorf("<< takes a mapping or a list of them; give it an alias of one")
		}
		for key, value := range mapping(more) {
			if _, set := at.parts[key]; !set {
				dict[key], at.parts[key] = value, moreAt.parts[key]
			}
		}
	}
	return dict, at, nil
}

// drop removes from dict, which lies at the path under, what the document resets or overrides.
func (d document) drop(dict map[string]any, under ...string) {
	for _, keys := range d.dropped {
		if len(keys) > len(under) && slices.Equal(keys[:len(under)], under) {
			parent := dict
			for _, key := range keys[len(under) : len(keys)-1] {
				parent = mapping(parent[key])
			}
			delete(parent, keys[len(keys)-1])
		}
	}
}

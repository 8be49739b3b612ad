package mcp

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"
)

// parameter is a field of a tool's input. Its tags give both the schema and the
// checks, whose errors a model can act on: json, with omitempty unless it is
// required, doc, and for a number range:"LEAST MOST".
type parameter struct {
	Type        string `json:"type"`
	Description string `json:"description"`
	Minimum     *int64 `json:"minimum,omitempty"`
	Maximum     *int64 `json:"maximum,omitempty"`

	name     string
	required bool
	index    []int
}

type parameters []parameter

// schema keeps to the part of JSON Schema that every model's API takes.
type schema struct {
	Type                 string               `json:"type"`
	Properties           map[string]parameter `json:"properties"`
	Required             []string             `json:"required,omitempty"`
	AdditionalProperties bool                 `json:"additionalProperties"`
}

func parametersOf[In any]() (all parameters) {
	for _, field := range reflect.VisibleFields(reflect.TypeFor[In]()) {
		if field.Anonymous {
			continue
		}
		name, options, _ := strings.Cut(field.Tag.Get("json"), ",")
		p := parameter{Type: "string", Description: field.Tag.Get("doc"), name: name, required: options == "", index: field.Index}
		if least, most, isNumber := strings.Cut(field.Tag.Get("range"), " "); isNumber {
			p.Type, p.Minimum, p.Maximum = "integer", bound(least), bound(most)
		} else if field.Type.Kind() == reflect.Bool {
			p.Type = "boolean"
		}
		all = append(all, p)
	}
	return all
}

func bound(tag string) *int64 {
	n, err := strconv.ParseInt(tag, 10, 64)
	if err != nil {
		panic(err)
	}
	return &n
}

func (all parameters) schema() schema {
	s := schema{Type: "object", Properties: make(map[string]parameter)}
	for _, p := range all {
		if s.Properties[p.name] = p; p.required {
			s.Required = append(s.Required, p.name)
		}
	}
	return s
}

func (all parameters) String() string {
	if len(all) == 0 {
		return "none"
	}
	var names []string
	for _, p := range all {
		names = append(names, p.name)
	}
	return strings.Join(names, ", ")
}

// decode takes a null for an argument that is left out, as some models write one.
func decode[In any](tool string, takes parameters, arguments json.RawMessage) (in In, _ error) {
	var given map[string]json.RawMessage
	if len(arguments) > 0 && json.Unmarshal(arguments, &given) != nil {
		return in, fmt.Errorf("the arguments of %s must be an object; it takes %s", tool, takes)
	}
	for _, name := range slices.Sorted(maps.Keys(given)) {
		if !slices.ContainsFunc(takes, func(p parameter) bool { return p.name == name }) {
			return in, fmt.Errorf("%s has no argument %.80q; it takes %s", tool, name, takes)
		}
	}
	for _, p := range takes {
		if value := given[p.name]; value != nil && string(value) != "null" {
			if err := p.set(reflect.ValueOf(&in).Elem().FieldByIndex(p.index), value); err != nil {
				return in, err
			}
		} else if p.required {
			return in, fmt.Errorf("%s needs the argument %s: %s", tool, p.name, p.Description)
		}
	}
	return in, nil
}

func (p parameter) set(field reflect.Value, value json.RawMessage) error {
	if p.Type == "integer" {
		var n float64 // 5.0 is an integer too
		if json.Unmarshal(value, &n) != nil || n != math.Trunc(n) || n < float64(*p.Minimum) || n > float64(*p.Maximum) {
			return fmt.Errorf("%s must be an integer from %d to %d, not %.80s", p.name, *p.Minimum, *p.Maximum, value)
		}
		value = strconv.AppendInt(nil, int64(n), 10)
	}
	if json.Unmarshal(value, field.Addr().Interface()) != nil {
		return fmt.Errorf("%s must be a %s, not %.80s", p.name, p.Type, value)
	}
	return nil
}

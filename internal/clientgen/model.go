package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
)

// model is the clients' types, in no language.
type model struct {
	// In options, a record comes after those that it holds. Answers are in the order of their names.
	options, answers []record
}

type record struct {
	name   string
	fields []field
}

type field struct {
	name, doc string
	required  bool
	shape
}

type kind int

const (
	text kind = iota
	instant
	integer
	number
	boolean
	choice
	list
	table
	named
)

// shape is the type of a value.
type shape struct {
	kind     kind
	nullable bool
	// record is set if it is named, element for a list or a table, and choices for a choice.
	record  string
	element *shape
	choices []string
}

func readModel(data []byte) (model, error) {
	d, err := readDocument(data)
	if err != nil {
		return model{}, err
	}
	options, answers := newCollector(d), newCollector(d)
	for _, set := range optionSets {
		if err := options.add(set.name, set.schema, set.positional); err != nil {
			return model{}, err
		}
	}
	for _, id := range operations {
		op, err := d.operation(id)
		if err == nil {
			err = answers.addAnswers(op)
		}
		if err != nil {
			return model{}, err
		}
	}
	slices.SortFunc(answers.records, func(a, b record) int { return strings.Compare(a.name, b.name) })
	return model{options.records, answers.records}, nil
}

// collector gathers records, with all those that they hold.
type collector struct {
	schemas map[string]*schema
	seen    map[string]bool
	records []record
}

func newCollector(d document) *collector {
	return &collector{schemas: d.Components.Schemas, seen: make(map[string]bool)}
}

func (c *collector) addAnswers(op operation) error {
	for _, response := range op.Responses {
		for _, m := range response.Content {
			if _, err := c.shapeOf(cmp.Or(m.Event, m.Schema)); err != nil {
				return fmt.Errorf("%s: %w", op.OperationID, err)
			}
		}
	}
	return nil
}

func (c *collector) add(name, from string, without []string) error {
	s := c.schemas[from]
	if s == nil {
		return fmt.Errorf("the document has no schema %s, which the clients use", from)
	} else if c.seen[name] {
		return nil
	}
	c.seen[name] = true
	r := record{name: name}
	for _, key := range slices.Sorted(maps.Keys(s.Properties)) {
		if slices.Contains(without, key) {
			continue
		}
		shape, err := c.shapeOf(s.Properties[key])
		if err != nil {
			return fmt.Errorf("%s.%s: %w", from, key, err)
		}
		required := slices.Contains(s.Required, key)
		shape.nullable = shape.nullable && required // the daemon leaves out an optional field that is empty
		r.fields = append(r.fields, field{key, s.Properties[key].Description, required, shape})
	}
	c.records = append(c.records, r)
	return nil
}

var scalars = map[string]kind{"string": text, "integer": integer, "number": number, "boolean": boolean}

func (c *collector) shapeOf(s *schema) (shape, error) {
	out := shape{nullable: s.Type.nullable}
	element := s.Items
	switch scalar, isScalar := scalars[s.Type.name]; {
	case s.Ref != "":
		from := path.Base(s.Ref)
		out.kind, out.record = named, cmp.Or(renamed[from], from)
		return out, c.add(out.record, from, nil)
	case len(s.Enum) > 0:
		out.kind, out.choices = choice, s.Enum
		return out, nil
	case s.Format == "date-time":
		out.kind = instant
		return out, nil
	case isScalar:
		out.kind = scalar
		return out, nil
	case s.Type.name == "array" && element != nil:
		out.kind = list
	case s.Type.name == "object" && json.Unmarshal(s.AdditionalProperties, &element) == nil:
		out.kind = table
	default:
		return out, fmt.Errorf("the generator knows no type for this schema (%q); give the field a plain or a named type", s.Type.name)
	}
	inner, err := c.shapeOf(element)
	out.element = &inner
	return out, err
}

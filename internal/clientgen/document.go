package main

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
)

// document is as much of OpenAPI as the generator and its tests read.
type document struct {
	Paths      map[string]map[string]operation
	Components struct{ Schemas map[string]*schema }
}

type operation struct {
	OperationID string
	Parameters  []parameter
	RequestBody *struct {
		Required bool
		Content  map[string]media
	}
	Responses map[string]struct{ Content map[string]media }
}

type parameter struct {
	Name, In string
	Required bool
	Schema   *schema
}

type media struct {
	Schema *schema
	// Event describes the data of server-sent events.
	Event *schema `json:"x-data"`
}

type schema struct {
	Ref                 string `json:"$ref"`
	Type                schemaType
	Format, Description string
	Enum                []string
	Items               *schema
	Properties          map[string]*schema
	Required            []string
	// AdditionalProperties is a schema for a map, and otherwise false or absent.
	AdditionalProperties json.RawMessage
}

type schemaType struct {
	name     string
	nullable bool
}

// UnmarshalJSON takes one name, or a list of one and null.
func (t *schemaType) UnmarshalJSON(data []byte) error {
	var names []string
	if json.Unmarshal(data, &names) != nil {
		return json.Unmarshal(data, &t.name)
	}
	t.nullable = slices.Contains(names, "null")
	t.name = strings.Join(slices.DeleteFunc(names, func(name string) bool { return name == "null" }), " or ")
	return nil
}

func readDocument(data []byte) (d document, err error) {
	if err = json.Unmarshal(data, &d); err != nil {
		err = fmt.Errorf("read the OpenAPI document: %w", err)
	}
	return d, err
}

func (d document) operation(id string) (operation, error) {
	for _, methods := range d.Paths {
		for _, op := range methods {
			if op.OperationID == id {
				return op, nil
			}
		}
	}
	return operation{}, fmt.Errorf("the document has no operation %s, which the clients call", id)
}

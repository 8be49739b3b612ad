package config

import (
	"encoding/json"
	"maps"
)

// schema is as much of JSON Schema as the file needs.
type schema struct {
	Dialect       string            `json:"$schema,omitempty"`
	Ref           string            `json:"$ref,omitempty"`
	Title         string            `json:"title,omitempty"`
	Description   string            `json:"description,omitempty"`
	Type          []string          `json:"type,omitempty"`
	Enum          []string          `json:"enum,omitempty"`
	Const         int               `json:"const,omitempty"`
	Pattern       string            `json:"pattern,omitempty"`
	Minimum       float64           `json:"minimum,omitempty"`
	Maximum       float64           `json:"maximum,omitempty"`
	AnyOf         []schema          `json:"anyOf,omitempty"`
	Items         *schema           `json:"items,omitempty"`
	MaxItems      int               `json:"maxItems,omitempty"`
	Properties    map[string]schema `json:"properties,omitempty"`
	Patterned     map[string]schema `json:"patternProperties,omitempty"`
	Additional    *bool             `json:"additionalProperties,omitempty"`
	MaxProperties int               `json:"maxProperties,omitempty"`
	Definitions   map[string]schema `json:"definitions,omitempty"`
}

var anyScalar = []string{"string", "number", "boolean"}

func anchors() map[string]schema {
	return map[string]schema{"^x-": {Description: "A place for YAML anchors. Paddock does not read it."}}
}

// Schema returns the file's JSON Schema. It has the usual spelling of each key
// and word, and leaves the ranges of sizes and durations to the parser.
func Schema() ([]byte, error) {
	object := func(properties, patterned map[string]schema) schema {
		return schema{Type: []string{"object", "null"}, Properties: properties, Patterned: patterned, Additional: new(false)}
	}
	definitions, shared := make(map[string]schema), make(map[string]schema)
	for _, k := range keys() {
		forms := []schema{k.value.schema, {Type: []string{"null"}}}
		if k.shape != scalar {
			forms = append(forms, schema{Type: []string{"array"}, Items: &k.value.schema, MaxItems: k.maxItems()})
		}
		if k.shape == mapping {
			value := schema{Type: anyScalar}
			if k.name == AddHosts {
				value = schema{Type: []string{"string"}, Pattern: "^" + addressPattern + "$"}
			}
			pairs := object(nil, map[string]schema{"^[^=]+$": value})
			pairs.MaxProperties = k.maxItems()
			forms = append(forms, pairs)
		}
		definitions[k.name], shared[k.name] = schema{Description: k.doc, AnyOf: forms}, schema{Ref: "#/definitions/" + k.name}
	}
	profiles := object(nil, map[string]schema{"^[A-Za-z0-9._-]{1,63}$": object(shared, anchors())})
	profiles.Description, profiles.MaxProperties = "Named settings that override the top level. --profile chooses one.", maxProfiles

	top := object(maps.Clone(shared), anchors())
	top.Dialect, top.Title, top.Definitions = "http://json-schema.org/draft-07/schema#", FileName, definitions
	top.Properties[versionKey], top.Properties[profilesKey] = schema{Description: "The version of this format.", Const: Version}, profiles
	var b block
	application := b.record(b.fields()).schema
	application.Description, application.Type = "The whole application, which paddock env up runs for a branch or a pull request.", []string{"object", "null"}
	top.Properties[environmentKey] = application
	data, err := json.MarshalIndent(top, "", "  ")
	return append(data, '\n'), err
}

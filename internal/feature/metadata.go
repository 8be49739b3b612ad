package feature

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"reflect"
	"slices"
	"strings"

	"github.com/tailscale/hujson"

	"github.com/paddock-sandbox/paddock/internal/devcontainer"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

const (
	metadataFile     = "devcontainer-feature.json"
	maxMetadataBytes = 256 * sandbox.KiB
)

// metadata is the part of devcontainer-feature.json that says how to install. The caller merges the rest.
type metadata struct {
	ID            string                     `json:"id"`
	LegacyIDs     []string                   `json:"legacyIds"`
	Deprecated    bool                       `json:"deprecated"`
	Options       map[string]option          `json:"options"`
	InstallsAfter []string                   `json:"installsAfter"`
	DependsOn     map[string]json.RawMessage `json:"dependsOn"`
	ContainerEnv  variables                  `json:"containerEnv"`

	standard  []byte
	dependsOn []Wanted
}

type option struct {
	Type    string `json:"type"`
	Default *text  `json:"default"`
	Enum    []text `json:"enum"`
}

// allowed returns nothing if any value is.
func (o option) allowed() []text {
	if o.Type == "boolean" {
		return []text{"true", "false"}
	}
	return o.Enum
}

// text is a string, a number or a boolean, as a script sees it.
type text string

func (t *text) UnmarshalJSON(data []byte) error {
	if strings.ContainsRune(`"[{n`, rune(data[0])) {
		return json.Unmarshal(data, (*string)(t))
	}
	*t = text(data)
	return nil
}

// variables keep their order, since each may use those before it.
type variables [][2]string

func (v *variables) UnmarshalJSON(data []byte) error {
	var values map[string]text
	if err := json.Unmarshal(data, &values); err != nil || values == nil {
		return err
	}
	parsed, err := hujson.Parse(data)
	if object, ok := parsed.Value.(*hujson.Object); ok {
		for _, member := range object.Members {
			name := member.Name.Value.(hujson.Literal).String()
			*v = append(*v, [2]string{name, string(values[name])})
		}
	}
	return err
}

func parseMetadata(name string, data []byte) (m metadata, err error) {
	if m.standard, err = decode(name, data, &m); err != nil {
		return m, err
	}
	for _, id := range slices.Sorted(maps.Keys(m.DependsOn)) {
		w := Wanted{ID: id, Options: make(map[string]string)}
		var options map[string]text
		switch written := m.DependsOn[id]; written[0] {
		case 't', 'f':
		case '"':
			var version text
			err = json.Unmarshal(written, &version)
			options = map[string]text{"version": version}
		default:
			err = json.Unmarshal(written, &options)
		}
		if err != nil {
			return m, sandbox.Errorf(sandbox.Invalid, "%s: dependsOn has no options for %.200q; give an object of strings and booleans, such as {}", name, id)
		}
		for key, value := range options {
			w.Options[key] = string(value)
		}
		m.dependsOn = append(m.dependsOn, w)
	}
	return m, nil
}

// decode reads an object of JSON with comments, and returns it as standard JSON too.
func decode[T any](name string, data []byte, into *T) ([]byte, error) {
	standard, err := devcontainer.Standardize(name, data)
	if err != nil {
		return nil, err
	} else if !bytes.HasPrefix(bytes.TrimSpace(standard), []byte("{")) {
		return nil, sandbox.Errorf(sandbox.Invalid, "%s:1:1: the file is not an object; start it with {", name)
	}
	err = json.Unmarshal(standard, into)
	if e, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		kind := map[reflect.Kind]string{reflect.Slice: "a list", reflect.Bool: "true or false", reflect.String: "a string", reflect.Map: "an object", reflect.Struct: "an object"}
		return nil, sandbox.Errorf(sandbox.Invalid, "%s%s: %.200s has a JSON %s; give %s there", name, position(standard, e), e.Field, e.Value, kind[e.Type.Kind()])
	} else if err != nil {
		return nil, sandbox.Errorf(sandbox.Invalid, "%s: %.200v; correct the JSON", name, err)
	}
	return standard, nil
}

// position returns :LINE:COLUMN of the top-level property that has a value of the wrong type. The error's own offset may be within a part.
func position(standard []byte, e *json.UnmarshalTypeError) string {
	key, _, _ := strings.Cut(e.Field, ".")
	parsed, _ := hujson.Parse(standard) // it has been parsed before
	value := parsed.Find("/" + key)
	if value == nil {
		return ""
	}
	before := standard[:value.StartOffset]
	return fmt.Sprintf(":%d:%d", bytes.Count(before, []byte("\n"))+1, len(before)-bytes.LastIndexByte(before, '\n'))
}

// readLock returns the digests that a lock file pins, by lower-case id.
func (t Tools) readLock() (map[string]string, error) {
	digests := make(map[string]string)
	for _, base := range []string{".devcontainer-lock.json", "devcontainer-lock.json"} {
		name := path.Join(t.Dir, base)
		data, err := t.Files.Read(name, maxMetadataBytes)
		if errors.Is(err, fs.ErrNotExist) || err == nil && len(bytes.TrimSpace(data)) == 0 { // an empty one asks to be filled in
			continue
		} else if err != nil {
			return nil, err
		}
		var lock struct {
			Features map[string]struct {
				Integrity string `json:"integrity"`
			} `json:"features"`
		}
		if _, err := decode(name, data, &lock); err != nil {
			return nil, err
		}
		for id, entry := range lock.Features {
			digests[strings.ToLower(id)] = entry.Integrity
		}
	}
	return digests, nil
}

package config

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/environment"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// kind is a type of scalar in the block environment. The error of parse says what to write.
type kind[T any] struct {
	schema schema
	parse  func(text string) (T, error)
}

var (
	asText = kind[string]{schema{Type: anyScalar, Pattern: `\S`}, func(text string) (string, error) {
		if text == "" {
			return "", errors.New("give a value, or remove it")
		}
		return text, nil
	}}
	asCount = kind[int]{schema{Type: []string{"integer"}, Minimum: 1}, func(text string) (int, error) {
		if n, err := strconv.Atoi(text); err == nil && n > 0 {
			return n, nil
		}
		return 0, errors.New("write a whole number above zero")
	}}
	asCPUs = kind[float64]{schema{Type: []string{"number", "string"}, Minimum: 0.01, Pattern: `^\d+m$`}, func(text string) (float64, error) {
		number, isMilli := strings.CutSuffix(text, "m") // as Kubernetes writes them
		n, err := strconv.ParseFloat(number, 64)
		if err != nil || !(n > 0) {
			return 0, errors.New("write a number above zero, such as 2 or 0.5")
		} else if isMilli {
			n /= 1000
		}
		return n, nil
	}}
	asBytes = kind[int64]{sizeSchema, func(text string) (int64, error) {
		if n, err := sandbox.ParseSize(text); err == nil && n > 0 {
			return n, nil
		}
		return 0, errors.New("write a number and a unit, such as 512M or 1.5G")
	}}
	asSeconds = kind[float64]{clockSchema, func(text string) (float64, error) {
		if d, err := sandbox.ParseSpan(text); err == nil && d.Seconds() >= 1 {
			return d.Seconds(), nil
		}
		return 0, errors.New("write a duration from 1s to 365d, such as 90s, 1h30m or 3d")
	}}
	asIdle = kind[float64]{schema{AnyOf: []schema{clockSchema, {Enum: []string{"never"}}}}, func(text string) (float64, error) {
		if slices.Contains([]string{"never", "off", "no", "false"}, fold(text)) {
			return environment.Never, nil
		} else if n, err := asSeconds.parse(text); err == nil {
			return n, nil
		}
		return 0, errors.New("write a duration such as 30m, or never")
	}}
)

func single[T any](into *T, k kind[T]) form {
	return form{k.schema, func(n node, key string) (err error) {
		if n.shape > scalar {
			return n.at.errorf(`%s takes one value; write it after the colon, with quotes around one that has ": " or starts with { or [`, key)
		} else if *into, err = k.parse(strings.TrimSpace(n.text)); err != nil {
			return n.at.errorf("%s is %.80q; %v", key, n.text, err)
		}
		return nil
	}}
}

// several takes a lone value for a list of one.
func several[T any](into *[]T, k kind[T]) form {
	return form{schema{AnyOf: []schema{k.schema, {Type: []string{"array"}, Items: &k.schema}}}, func(n node, key string) error {
		for _, item := range n.asList() {
			var one T
			if item.shape != scalar {
				return item.at.errorf(`%s: text belongs here; put quotes around a value that has ": " or starts with { or [`, key)
			} else if err := single(&one, k).read(item, key); err != nil {
				return err
			}
			*into = append(*into, one)
		}
		return nil
	}}
}

// named reads keys that the file chooses.
func named[T any](into *map[string]T, formOf func(*T) form) form {
	return form{schema{Type: []string{"object"}, Patterned: map[string]schema{"": formOf(new(T)).schema}}, func(n node, key string) error {
		if n.shape != mapping {
			return n.at.errorf("%s takes names with values; write each as NAME: VALUE, with a space after the colon", key)
		}
		*into = make(map[string]T)
		for _, item := range n.items {
			var one T
			if item.shape == null {
				return item.key.at.errorf("%s: %.80q has no value; give it one, or remove it", key, item.key.text)
			} else if err := formOf(&one).read(item, key); err != nil {
				return err
			}
			(*into)[item.key.text] = one
		}
		return nil
	}}
}

func switchForm(into *bool) form {
	return single(into, kind[bool]{schema{Type: []string{"boolean"}}, func(text string) (on bool, _ error) {
		if fix := setScalar(reflect.ValueOf(&on).Elem(), text); fix != "" {
			return false, errors.New(fix)
		}
		return on, nil
	}})
}

func valuesForm(into *map[string]any) form {
	return form{schema{Type: []string{"object"}}, func(n node, key string) error {
		if n.shape != mapping {
			return n.at.errorf("%s takes keys with values, as a chart's values.yaml has them; name files under values_files", key)
		}
		*into, _ = n.typed().(map[string]any) // as every mapping is
		return nil
	}}
}

// typed is the value that Helm would read from a file of values.
func (n node) typed() any {
	switch n.shape {
	case scalar:
		if n.isPlain {
			return plainValue(n.text)
		}
		return n.text
	case list:
		items := make([]any, len(n.items))
		for i, item := range n.items {
			items[i] = item.typed()
		}
		return items
	case mapping:
		pairs := make(map[string]any)
		for _, item := range n.items {
			pairs[item.key.text] = item.typed()
		}
		return pairs
	}
	return nil
}

// plainValue follows YAML 1.1, as Helm does: to a template, the text "no" would be true.
func plainValue(text string) any {
	switch text {
	case "true", "True", "TRUE", "yes", "Yes", "YES", "y", "Y", "on", "On", "ON":
		return true
	case "false", "False", "FALSE", "no", "No", "NO", "n", "N", "off", "Off", "OFF":
		return false
	}
	if n, err := strconv.ParseInt(text, 0, 64); err == nil {
		return n
	} else if n, err := strconv.ParseFloat(text, 64); err == nil && !math.IsInf(n, 0) && strings.Trim(text, digits+"+-.eE") == "" {
		return n
	}
	return text
}

// SetValue lays PATH=VALUE over a chart's values, and leaves the given ones as they are. A backslash keeps a dot within a key.
// As with helm --set, only true, false, null and whole numbers are more than text.
func SetValue(values map[string]any, text string) (map[string]any, error) {
	name, written, found := strings.Cut(text, "=")
	keys := strings.Split(strings.ReplaceAll(name, `\.`, "\x00"), ".")
	if !found || slices.Contains(keys, "") || strings.ContainsAny(name, "[]") || len(keys) > maxDepth {
		return nil, fmt.Errorf("%.80q is not valid; write KEY=VALUE, as in image.tag=v2, and give lists in %s", text, FileName)
	}
	var value any = written
	if n, err := strconv.ParseInt(written, 10, 64); err == nil && strconv.FormatInt(n, 10) == written {
		value = n
	} else if written == "true" || written == "false" {
		value = written == "true"
	} else if written == "null" {
		value = nil
	}
	return withValue(values, keys, value), nil
}

func withValue(values map[string]any, keys []string, value any) map[string]any {
	key := strings.ReplaceAll(keys[0], "\x00", ".")
	if len(keys) > 1 {
		inner, _ := values[key].(map[string]any) // anything else is replaced
		value = withValue(inner, keys[1:], value)
	}
	changed := make(map[string]any)
	maps.Copy(changed, values)
	changed[key] = value
	return changed
}

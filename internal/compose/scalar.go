package compose

import (
	"errors"
	"regexp"
	"strconv"
	"strings"

	"github.com/compose-spec/compose-go/v2/format"
	"github.com/compose-spec/compose-go/v2/types"
	"go.yaml.in/yaml/v4"
)

var portRange = regexp.MustCompile(`(\d{1,5})-\+?(\d+)`)

func (e *expander) scalar(n *yaml.Node, keys []string) (any, error) {
	by := setting{property: property(keys), at: e.at(n)}
	plain := *n
	if n.Tag == "!override" {
		plain.Tag, plain.Style = "", n.Style&^yaml.TaggedStyle
	}
	switch tag := plain.ShortTag(); tag {
	case "!!str", "!!timestamp", "!!merge":
	case "!!null", "!!bool", "!!int", "!!float":
		var value any
		if err := plain.Decode(&value); err != nil {
			return nil, by.errorf("is not a %s; put quotes around it", tag)
		}
		return value, nil
	default:
		return nil, by.errorf("has the tag %.50s, which Compose lacks; put quotes around a value that starts with !", tag)
	}
	text, err := e.interpolate(e.scope, n.Value, by)
	if errors.Is(err, errIncomplete) {
		e.incomplete, err = true, nil
	}
	if err != nil || e.incomplete || len(keys) != 4 {
		return text, err
	}
	return text, e.checkItem(keys[2], text, by)
}

// checkItem reads a service's port or volume ahead of the library, whose errors for these have no path.
func (e *expander) checkItem(key, text string, by setting) error {
	if key == "ports" || key == "expose" {
		if err := e.spend(portsMade, portsIn(text), by.at); err != nil { // each of a range becomes a mapping
			return err
		}
	}
	switch key {
	case "ports":
		if _, err := types.ParsePortConfig(text); err != nil {
			return by.errorf("is not a port (%.200v); write one such as 5432 or 8080:80", err)
		}
	case "volumes":
		if _, err := format.ParseVolume(text); err != nil {
			return by.errorf("is not a volume (%.200v); write SOURCE:TARGET or SOURCE:TARGET:ro", err)
		}
	}
	return nil
}

// portsIn returns the size of the widest range in a text.
func portsIn(text string) int {
	widest := 0
	for _, m := range portRange.FindAllStringSubmatch(text, -1) {
		first, _ := strconv.Atoi(m[1]) // they are digits, and too many give the largest int
		last, _ := strconv.Atoi(m[2])
		widest = max(widest, min(last, 1<<16)-first+1)
	}
	return widest
}

// property writes a path as findings do.
func property(keys []string) string {
	var b strings.Builder
	for i, key := range keys {
		if key != "" && strings.Trim(key, "0123456789") == "" && (i != 1 || keys[0] == "include") {
			b.WriteString("[" + key + "]")
		} else {
			b.WriteString("." + key)
		}
	}
	return strings.TrimPrefix(b.String(), ".")
}

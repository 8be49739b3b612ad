package environment

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

const shortCommit = 7

// Placeholders are what ${name} and the like stand for in a Spec's values and images.
type Placeholders map[string]string

// Placeholders has every one, of which some may be empty.
func (f Facts) Placeholders() Placeholders {
	p := Placeholders{"name": f.Name, "namespace": f.Namespace, "host": f.Host, "url": f.URL, "branch": f.Branch,
		"commit": f.Commit, "short_commit": f.Commit[:min(len(f.Commit), shortCommit)], "pull_request": ""}
	if f.PullRequest != 0 {
		p["pull_request"] = strconv.Itoa(f.PullRequest)
	}
	return p
}

// Fill replaces each placeholder with its text, which is not searched for more. $${ stands for ${.
func (p Placeholders) Fill(text string) (string, error) {
	var filled strings.Builder
	for {
		before, after, found := strings.Cut(text, "${")
		if filled.WriteString(before); !found {
			return filled.String(), nil
		} else if strings.HasSuffix(before, "$") {
			filled.WriteByte('{')
			text = after
			continue
		}
		name, rest, closed := strings.Cut(after, "}")
		fact, known := p[name]
		if !closed || !known {
			return "", fmt.Errorf("%.60q is no placeholder; use one of %s, or write $${ for ${",
				"${"+after[:len(after)-len(rest)], strings.Join(slices.Sorted(maps.Keys(p)), ", "))
		}
		filled.WriteString(fact)
		text = rest
	}
}

// MapValues returns a copy of values in which each string has passed through change by itself, so that none can alter their shape.
func MapValues(values map[string]any, change func(string) (string, error)) (any, error) {
	return mapValue("values", values, change)
}

func mapValue(at string, value any, change func(string) (string, error)) (_ any, err error) {
	switch value := value.(type) {
	case string:
		if value, err = change(value); err != nil {
			return nil, sandbox.Invalid.At("values", "%.200s: %v", sandbox.Plain(at), err)
		}
		return value, nil
	case []any:
		changed := make([]any, len(value))
		for i, item := range value {
			if changed[i], err = mapValue(fmt.Sprintf("%.200s[%d]", at, i), item, change); err != nil {
				return nil, err
			}
		}
		return changed, nil
	case map[string]any:
		changed := make(map[string]any, len(value))
		for _, key := range slices.Sorted(maps.Keys(value)) {
			if changed[key], err = mapValue(fmt.Sprintf("%.200s.%.200s", at, key), value[key], change); err != nil {
				return nil, err
			}
		}
		return changed, nil
	}
	return value, nil
}

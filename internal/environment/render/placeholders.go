package render

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/environment"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

const shortCommit = 7

// Fill replaces each ${placeholder} with its fact, which is not searched for more. $${ stands for ${.
func Fill(text string, f environment.Facts) (string, error) {
	facts := map[string]string{"name": f.Name, "namespace": f.Namespace, "host": f.Host, "url": f.URL, "branch": f.Branch,
		"commit": f.Commit, "short_commit": f.Commit[:min(len(f.Commit), shortCommit)], "pull_request": ""}
	if f.PullRequest != 0 {
		facts["pull_request"] = strconv.Itoa(f.PullRequest)
	}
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
		fact, known := facts[name]
		if !closed || !known {
			return "", fmt.Errorf("%.60q is no placeholder; use one of %s, or write $${ for ${",
				"${"+after[:len(after)-len(rest)], strings.Join(slices.Sorted(maps.Keys(facts)), ", "))
		}
		filled.WriteString(fact)
		text = rest
	}
}

// fillValues returns values as JSON. Each string is filled in by itself, so that no fact can change their shape.
func fillValues(values map[string]any, f environment.Facts) (json.RawMessage, error) {
	if len(values) == 0 {
		return nil, nil
	}
	filled, err := fillValue("values", values, f)
	if err != nil {
		return nil, err
	}
	return json.Marshal(filled)
}

func fillValue(at string, value any, f environment.Facts) (_ any, err error) {
	switch value := value.(type) {
	case string:
		if value, err = Fill(value, f); err != nil {
			return nil, sandbox.Invalid.At("values", "%.200s: %v", sandbox.Plain(at), err)
		}
		return value, nil
	case []any:
		filled := make([]any, len(value))
		for i, item := range value {
			if filled[i], err = fillValue(fmt.Sprintf("%.200s[%d]", at, i), item, f); err != nil {
				return nil, err
			}
		}
		return filled, nil
	case map[string]any:
		filled := make(map[string]any, len(value))
		for _, key := range slices.Sorted(maps.Keys(value)) {
			if filled[key], err = fillValue(fmt.Sprintf("%.200s.%.200s", at, key), value[key], f); err != nil {
				return nil, err
			}
		}
		return filled, nil
	}
	return value, nil
}

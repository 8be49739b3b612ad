package e2b

import (
	"maps"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// hiddenValue stands for each value in getInfo.
const hiddenValue = "***"

// transforms are network.rules: for each host, what is done to its requests, in order.
type transforms map[string][]transformRule

type transformRule struct {
	Transform struct {
		Headers map[string]string `json:"headers,omitempty"`
	} `json:"transform"`
}

func (t transforms) headerRules() (rules []sandbox.HeaderRule, _ error) {
	for _, host := range slices.Sorted(maps.Keys(t)) {
		rule := sandbox.HeaderRule{Host: host}
		for _, step := range t[host] {
			for _, name := range slices.Sorted(maps.Keys(step.Transform.Headers)) {
				parts, err := partsOf(step.Transform.Headers[name])
				if err != nil {
					return nil, err
				}
				rule.Headers = append(rule.Headers, sandbox.Header{Name: name, Value: parts})
			}
		}
		rules = append(rules, rule)
	}
	return rules, nil
}

// partsOf splits a value at the placeholders that Secret.fill writes. No error quotes it.
func partsOf(value string) (parts []sandbox.HeaderPart, _ error) {
	if value == hiddenValue {
		return nil, sandbox.Errorf(sandbox.Invalid, "a header in network.rules has the value %s, which getInfo gives in place of any; give the value itself", hiddenValue)
	}
	for {
		text, rest, found := strings.Cut(value, "${e2b.")
		if !found {
			return append(parts, sandbox.HeaderPart{Text: text}), nil
		} else if strings.HasPrefix(rest, "identity.tokens.") {
			return nil, unsupported("iam tokens in network.rules", "it issues no workload identities, so give the credential itself, or Secret.fill(name)")
		}
		inner, after, closed := strings.Cut(rest, "}")
		name, isSecret := strings.CutPrefix(inner, "secrets.")
		if !closed || !isSecret || name == "" {
			return nil, sandbox.Errorf(sandbox.Invalid, "a header in network.rules has a placeholder that is not ${e2b.secrets.NAME}; write it with Secret.fill(name)")
		}
		parts, value = append(parts, sandbox.HeaderPart{Text: text, Secret: name}), after
	}
}

func transformsOf(rules []sandbox.HeaderRule) transforms {
	t := make(transforms)
	for _, rule := range rules {
		var step transformRule
		step.Transform.Headers = make(map[string]string)
		for _, h := range rule.Headers {
			step.Transform.Headers[h.Name] = hiddenValue
		}
		t[rule.Host] = []transformRule{step}
	}
	return t
}

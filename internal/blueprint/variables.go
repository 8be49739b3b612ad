package blueprint

import (
	"context"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// maxExpansion is more than any valid step needs.
const maxExpansion = 1 << 20

// reference matches \$, $NAME, ${NAME}, and ${NAME-WORD} or ${NAME+WORD} with an optional colon and one level of braces in WORD.
var reference = regexp.MustCompile(`\\\$|\$([A-Za-z_]\w*)|\$\{([A-Za-z_]\w*)(?:(:?)([-+])((?:[^{}]|\{[^{}]*\})*))?\}`)

// expansion substitutes variables in the texts of one step.
type expansion struct {
	values map[string]string
	// keepsUnset leaves a plain reference to a variable that is not set as text, which a file's name may well have.
	keepsUnset bool
	added      int
}

func newExpansion(ctx context.Context, site Site, state sandbox.Startup) (*expansion, error) {
	home, err := homeOf(ctx, site, state)
	name, _, _ := strings.Cut(state.User, ":")
	values := map[string]string{"HOME": home, "USER": name}
	maps.Copy(values, site.Env())
	maps.Copy(values, state.Env)
	return &expansion{values: values}, err
}

func (e *expansion) of(text string) string {
	return reference.ReplaceAllStringFunc(text, func(found string) string {
		parts := reference.FindStringSubmatch(found)
		value, isSet := e.values[parts[1]+parts[2]]
		colon, operator, word := parts[3], parts[4], parts[5]
		isSet = isSet && (colon == "" || value != "")
		switch {
		case found == `\$`:
			return "$"
		case operator == "-" && !isSet, operator == "+" && isSet:
			return e.of(word)
		case operator == "" && !isSet && e.keepsUnset:
			return found
		case e.added > maxExpansion:
			return ""
		}
		e.added += len(value)
		return value
	})
}

// check takes what was found wrong with the results.
func (e *expansion) check(title string, err error) error {
	if e.added > maxExpansion {
		return invalid("%s: the variables expand to more than %s; copy the data in as a file", title, sandbox.FormatSize(maxExpansion))
	} else if err != nil {
		return invalid("%s: %v", title, err)
	}
	return nil
}

// names returns the paths and accounts of a step that may refer to variables, as in a Dockerfile. It first gives the step its own Copy.
func (s *Step) names() []*string {
	if s.Copy == nil {
		return []*string{&s.User, &s.Dir}
	}
	s.Copy = new(*s.Copy)
	return []*string{&s.Copy.To, &s.Copy.Owner}
}

func (s Step) expandNames(ctx context.Context, site Site, title string, state sandbox.Startup) (Step, error) {
	names := slices.DeleteFunc(s.names(), func(name *string) bool { return !strings.Contains(*name, "$") })
	if len(names) == 0 {
		return s, nil
	}
	e, err := newExpansion(ctx, site, state)
	if err != nil {
		return s, err
	}
	e.keepsUnset = true
	for _, name := range names {
		*name = e.of(*name)
	}
	return s, e.check(title, s.validate(checkAccount))
}

func (s Step) setEnv(ctx context.Context, site Site, title string, state *sandbox.Startup) error {
	e, err := newExpansion(ctx, site, *state)
	if err != nil {
		return err
	}
	after := make(map[string]string)
	maps.Copy(after, state.Env)
	for _, v := range s.Env {
		after[v.Name] = e.of(v.Value)
	}
	state.Env = after
	return e.check(title, sandbox.Request{Env: after}.Validate())
}

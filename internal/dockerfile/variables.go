package dockerfile

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/moby/buildkit/frontend/dockerfile/shell"
)

const (
	// maxValue is the most that Linux takes as one argument or variable.
	maxValue = 128 << 10
	// maxExpansion bounds all that a Dockerfile's variables come to, and maxReferences those in one word or heredoc.
	maxExpansion  = 16 << 20
	maxReferences = 4096
	maxVariables  = 4096
	// maxSteps bounds the matching of patterns, each of which costs its length times that of a value.
	maxSteps = 1 << 28
)

// variables are an environment.
type variables map[string]string

func variablesOf(env []string) variables {
	v := make(variables, len(env))
	for _, setting := range env {
		name, value, _ := strings.Cut(setting, "=")
		v[name] = value
	}
	return v
}

func (v variables) Keys() []string { return slices.Sorted(maps.Keys(v)) }

func (v variables) set(name, value string) error {
	switch {
	case name == "" || strings.ContainsAny(name, "=\x00") || strings.ContainsRune(value, 0):
		return invalid("the variable %.80q is not valid; its name must be non-empty and free of = and NUL, and its value free of NUL", name)
	case len(name)+len(value) >= maxValue:
		return invalid("the variable %.80q has more than %d bytes; COPY the text in as a file", name, maxValue)
	case len(v) >= maxVariables:
		return invalid("there are more than %d variables; use fewer", maxVariables)
	}
	v[name] = value
	return nil
}

// expander substitutes variables. A few lines could double a value until memory ran out, so it has a budget.
type expander struct {
	lex  *shell.Lex
	used int
	// steps is what matching patterns may have cost.
	steps int
}

// metered is an environment that gives out only so many bytes.
type metered struct {
	variables
	left int
	// matched has the names that a word tries a pattern on. text counts its bytes and those given out, of which a pattern is made.
	matched        map[string]bool
	subjects, text int
	stepsLeft      int
}

func (m *metered) Get(name string) (string, bool) {
	value, ok := m.variables[name]
	if m.left, m.text = m.left-len(value), m.text+len(value); m.matched[name] {
		m.subjects += len(value)
	}
	if m.left < 0 || m.subjects*m.text > m.stepsLeft {
		m.left = -1
		return "", ok
	}
	return value, ok
}

var withPattern = regexp.MustCompile(`\$\{([^${}:#%/]+)[#%/]`)

// replaceAll finds ${NAME//, and the rest of it if nothing can be nested there.
var replaceAll = regexp.MustCompile("\\$\\{([^/{}]+)//([^${}'\"]*[^${}'\"\\\\`]\\})?")

// growth bounds how many times ${NAME//FROM/TO} can repeat a byte of a word.
func growth(word string, env variables) int {
	nested, plain := 1, 1
	for _, match := range replaceAll.FindAllStringSubmatch(word, -1) {
		if times := len(env[match[1]]) + 1; match[2] != "" {
			plain = max(plain, times)
		} else {
			nested = min(nested*times, maxExpansion)
		}
	}
	return nested * plain
}

func (x *expander) within(word string, env variables, process func(shell.EnvGetter) (size int, err error)) error {
	m := &metered{variables: env, left: (maxExpansion-x.used)/growth(word, env) - len(word), matched: make(map[string]bool), text: len(word), stepsLeft: maxSteps - x.steps}
	for _, match := range withPattern.FindAllStringSubmatch(word, -1) {
		m.matched[match[1]] = true
	}
	if strings.Count(word, "${") > maxReferences {
		return invalid("a word or heredoc has more than %d variables; split it", maxReferences)
	} else if m.left >= 0 {
		size, err := process(m)
		if x.used, x.steps = x.used+max(size, m.text), x.steps+m.subjects*m.text; err != nil && m.left >= 0 {
			return malformed(err)
		}
	}
	if m.left < 0 {
		return invalid("the Dockerfile's variables may come to more than %d MiB, or take too long to match; make them smaller", maxExpansion>>20)
	}
	return nil
}

func (x *expander) by(lex *shell.Lex, word string, env variables) (result string, err error) {
	err = x.within(word, env, func(env shell.EnvGetter) (_ int, err error) {
		result, _, err = lex.ProcessWord(word, env)
		return len(result), err
	})
	return result, err
}

func (x *expander) word(word string, env variables) (string, error) { return x.by(x.lex, word, env) }

// heredoc leaves quotes alone.
func (x *expander) heredoc(text string, env variables) (string, error) {
	lex := shell.NewLex('\\')
	lex.SkipProcessQuotes = true
	return x.by(lex, text, env)
}

// words splits what it substitutes.
func (x *expander) words(word string, env variables) (results []string, err error) {
	err = x.within(word, env, func(env shell.EnvGetter) (_ int, err error) {
		results, err = x.lex.ProcessWords(word, env)
		return len(strings.Join(results, " ")), err
	})
	return results, err
}

package compose

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"strconv"
	"strings"

	"github.com/compose-spec/compose-go/v2/dotenv"
	"github.com/compose-spec/compose-go/v2/template"
)

const projectVariable = "COMPOSE_PROJECT_NAME"

// scope is the project, or one that it includes.
type scope struct {
	// dir is what relative paths are from, and env what its .env and those of the projects that include it hold.
	dir string
	env map[string]string
	// within are the files that include it.
	within []string
}

// variable returns a value from .env, or else from the host. One that is optional needs no approval while the host lacks it.
func (l *load) variable(s scope, name string, optional bool, by setting) (string, bool, error) {
	value, ok := s.env[name]
	switch {
	case ok:
	case name == projectVariable:
		value, ok = l.name, true
	case name == "PWD":
		value, ok = l.top, true
	default:
		found, asked := l.asked[name]
		if !asked {
			if err := l.spend(variablesAsked, 1, by.at); err != nil {
				return "", false, err
			}
		}
		if l.request.LookupEnv != nil {
			value, ok = l.request.LookupEnv(name)
		}
		if l.asked[name] = found || ok || !optional; l.asked[name] && !found {
			by.service = "" // this one finding stands for every use
			l.needsApproval(by, "env:"+name, "it reads the host's variable "+name)
		}
	}
	return value, ok, l.spend(bytesMade, len(value), by.at)
}

var withFallback = regexp.MustCompile(`\$\{(\w+):?[-+]`)

// expansion looks up the variables of one text. The library's callback cannot fail, so err keeps the first error.
type expansion struct {
	*load
	scope    scope
	by       setting
	optional map[string]bool
	err      error
}

func (l *load) expansionOf(s scope, text string, by setting) (*expansion, error) {
	e := &expansion{load: l, scope: s, by: by, optional: make(map[string]bool)}
	for line := range strings.Lines(text) {
		// The library matches the rest of the line again at each.
		if err := l.spend(bytesScanned, min(strings.Count(line, "${"), 1024)*len(line), by.at); err != nil {
			return nil, err
		}
	}
	for _, m := range withFallback.FindAllStringSubmatch(text, -1) {
		e.optional[m[1]] = true
	}
	return e, nil
}

func (e *expansion) lookup(name string) (value string, ok bool) {
	if e.err == nil {
		value, ok, e.err = e.variable(e.scope, name, e.optional[name], e.by)
	}
	return value, ok
}

// missing turns the lack of a required variable into a finding, since an approval or a line in .env may supply it.
func (e *expansion) missing(err error) bool {
	required, ok := errors.AsType[*template.MissingRequiredError](err)
	if ok {
		e.by.service = ""
		e.refuse(e.by, "%.300s; set it in .env or on the host", required.Error())
	}
	return ok
}

func (l *load) interpolate(s scope, text string, by setting) (string, error) {
	if !strings.Contains(text, "$") {
		return text, nil
	}
	e, err := l.expansionOf(s, text, by)
	if err != nil {
		return "", err
	}
	switch result, err := template.Substitute(text, e.lookup); {
	case e.err != nil:
		return "", e.err
	case e.missing(err):
		return "", errIncomplete
	case err != nil:
		return "", by.errorf("has a ${ that is not a variable such as ${NAME} or ${NAME:-default}; write $$ for a dollar sign")
	default:
		return result, nil
	}
}

// dotEnv adds to a scope's variables those of a file that it lacks.
func (l *load) dotEnv(s scope, r reference) error {
	vars := make(map[string]string)
	if err := l.envFile(s, r, vars); err != nil {
		return err
	}
	maps.Copy(vars, s.env)
	maps.Copy(s.env, vars)
	return nil
}

var (
	bareName     = regexp.MustCompile(`(?m)^\s*(?:export\s+)?([\w.-]+)[ \t]*$`)
	numberedLine = regexp.MustCompile(`line (\d+): `)
)

// envFile lays a file's variables over vars.
func (l *load) envFile(s scope, r reference, vars map[string]string) error {
	name, text, err := l.read(r)
	if err != nil {
		return err
	}
	at := place{file: name}
	if err := l.spend(bytesMade, len(text), at); err != nil {
		return err
	}
	e, err := l.expansionOf(s, text, setting{property: cmp.Or(r.by.property, ".env"), at: at})
	if err != nil {
		return err
	}
	for _, m := range bareName.FindAllStringSubmatch(text, -1) {
		e.optional[m[1]] = true
	}
	// The library misreads a last line that has neither a value nor an end.
	err = dotenv.ParseWithFormat(strings.NewReader(text+"\n"), name, vars, func(key string) (string, bool) {
		_, inScope := s.env[key]
		if value, ok := vars[key]; ok && !inScope && e.err == nil {
			e.err = l.spend(bytesMade, len(value), at)
			return value, true
		}
		value, ok := e.lookup(key)
		return value, ok || e.err != nil // or the library would go on expanding from vars
	}, dotenv.DotEnv)
	switch {
	case e.err != nil:
		return e.err
	case e.missing(err):
		return errIncomplete
	case err != nil:
		cause := fmt.Sprint(errors.Unwrap(err))
		if m := numberedLine.FindStringSubmatch(cause); m != nil {
			at.line, _ = strconv.Atoi(m[1]) // without a number the error still names the file
			cause = strings.Replace(cause, m[0], "", 1)
		}
		return at.errorf("%.200s; write NAME=value", cause)
	}
	return nil
}

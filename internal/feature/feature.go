// Package feature fetches, orders and installs a devcontainer's Features, as https://containers.dev/implementors/features/ describes.
// All of a Feature is hostile: its script runs only in a build's sandbox, and its options reach that as variables, never as code.
package feature

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/paddock-sandbox/paddock/internal/buildfiles"
	"github.com/paddock-sandbox/paddock/internal/dockerfile"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// maxFeatures counts dependencies too.
const maxFeatures = 128

// Wanted is a key of "features", with its options as text. A bare string there is the option "version".
type Wanted struct {
	ID      string
	Options map[string]string
}

// Feature is one that is ready to install.
type Feature struct {
	// ID is as it was written. Name is the short one that the Feature gives itself, such as go.
	ID, Name string
	// Metadata is its devcontainer-feature.json as standard JSON, with every value at its line and column.
	Metadata []byte
	// Options are those given, over the defaults.
	Options map[string]string

	content *content
	given   map[string]string
	// needs are what it depends on.
	needs []*Feature
}

// Tools are what Features are fetched and installed with.
type Tools struct {
	Builder *dockerfile.Builder
	Files   *buildfiles.Files
	// Dir is that of devcontainer.json, from the top of Files.
	Dir string
	// Notice, if set, is told of what is accepted but may not be meant.
	Notice func(string)
}

func (t Tools) notice(format string, args ...any) {
	if t.Notice != nil {
		t.Notice(sandbox.Plain(fmt.Sprintf(format, args...)))
	}
}

// resolver is the state of one Resolve.
type resolver struct {
	Tools
	locked  map[string]string
	fetched map[string]*content
	all     []*Feature
}

// Resolve returns the Features that are wanted and those that they depend on, in the order in which to install them.
func Resolve(ctx context.Context, t Tools, wanted []Wanted, overrideOrder []string) ([]Feature, error) {
	if len(wanted) == 0 {
		return nil, nil
	}
	locked, err := t.readLock()
	if err != nil {
		return nil, err
	}
	r := resolver{Tools: t, locked: locked, fetched: make(map[string]*content)}
	for _, w := range wanted {
		if _, err := r.add(ctx, w); err != nil {
			return nil, err
		}
	}
	for i := 0; i < len(r.all); i++ {
		f := r.all[i]
		for _, w := range f.content.dependsOn {
			needed, err := r.add(ctx, w)
			if err != nil {
				return nil, about(f.ID, err)
			}
			f.needs = append(f.needs, needed)
		}
	}
	return t.order(r.all, overrideOrder)
}

// add returns the Feature with those contents and options, which is installed once however often it is asked for.
func (r *resolver) add(ctx context.Context, w Wanted) (*Feature, error) {
	c, ok := r.fetched[w.ID]
	if len(r.all) >= maxFeatures || len(r.fetched) >= maxFeatures {
		return nil, sandbox.Errorf(sandbox.Invalid, "there are %d Features or more, with their dependencies; use fewer", maxFeatures)
	} else if !ok {
		var err error
		if c, err = r.fetch(ctx, w.ID); err != nil {
			return nil, about(w.ID, err)
		}
		r.fetched[w.ID] = c
	}
	given := make(map[string]string)
	maps.Copy(given, c.Implied)
	maps.Copy(given, w.Options)
	for _, f := range r.all {
		if f.content.digest == c.digest && maps.Equal(f.given, given) {
			return f, nil
		}
	}
	f := &Feature{ID: w.ID, Name: cmp.Or(c.ID, w.ID), Metadata: c.standard, Options: make(map[string]string), content: c, given: given}
	for name, option := range c.Options {
		if option.Default != nil {
			f.Options[name] = string(*option.Default)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(given)) {
		f.Options[name] = given[name]
		if option, ok := c.Options[name]; !ok {
			r.notice("Feature %.200s has no option %.100q; it is passed on all the same", w.ID, name)
		} else if allowed := option.allowed(); len(allowed) > 0 && !slices.Contains(allowed, text(given[name])) {
			r.notice("Feature %.200s takes one of %.300s for %.100s; the value given is passed on all the same", w.ID, fmt.Sprintf("%q", allowed), name)
		}
	}
	if c.Deprecated {
		r.notice("Feature %.200s is deprecated by its authors", w.ID)
	}
	r.all = append(r.all, f)
	return f, nil
}

// about names the Feature in an error, whose class and registry stay.
func about(id string, err error) error {
	if e, ok := errors.AsType[*sandbox.Error](err); ok {
		named := *e
		named.Message = fmt.Sprintf("Feature %.200s: %s", sandbox.Plain(id), e.Message)
		return &named
	}
	return fmt.Errorf("the Feature %.200q: %w", id, err)
}

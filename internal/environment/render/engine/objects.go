//go:build !race

package engine

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	releaseutil "helm.sh/helm/v4/pkg/release/v1/util"
	"sigs.k8s.io/yaml"
)

// text is YAML of any number of documents.
type text struct {
	file, yaml string
	// rendered is set if its lines are not the file's, and first if it comes before all kinds.
	rendered, first bool
}

func (t text) at(line int) string {
	if t.rendered {
		return fmt.Sprintf("%s, line %d of what it renders to", t.file, line)
	}
	return fmt.Sprintf("%s:%d", t.file, line)
}

type object struct {
	head
	json  json.RawMessage
	where string
	first bool
}

type head struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Metadata   struct {
		Name         string            `json:"name"`
		GenerateName string            `json:"generateName"`
		Namespace    string            `json:"namespace"`
		Annotations  map[string]string `json:"annotations"`
	} `json:"metadata"`
	Items json.RawMessage `json:"items"`
}

const hookAnnotation = "helm.sh/hook"

var (
	// separator is Helm's, which lets a document begin on its line, as it does after a {{- .
	separator = regexp.MustCompile(`(?m)^---[ \t]*`)
	yamlLine  = regexp.MustCompile(`^line (\d+): `)
	steps     = regexp.MustCompile(`(^|: )(?:(?:cannot unmarshal yaml document|error converting YAML to JSON|error unmarshaling JSON|while decoding JSON|yaml|json): )+`)
	hooks     = []string{"pre-install", "post-install", "pre-upgrade", "post-upgrade", "pre-rollback", "post-rollback", "pre-delete", "post-delete"}
	// idleHooks never run in an installation. Helm has given up the last two.
	idleHooks = []string{"test", "test-success", "test-failure", "crd-install"}
)

// objectsOf returns the objects in the order in which Helm installs them.
func objectsOf(texts []text) (all []json.RawMessage, err error) {
	var objects []object
	for _, t := range texts {
		if objects, err = t.appendObjects(objects); err != nil {
			return nil, err
		}
	}
	rank := func(o object) int {
		if o.first {
			return -1
		} else if i := slices.Index(releaseutil.InstallOrder, o.Kind); i >= 0 {
			return i
		}
		return len(releaseutil.InstallOrder)
	}
	slices.SortStableFunc(objects, func(a, b object) int { return cmp.Or(rank(a)-rank(b), strings.Compare(a.Kind, b.Kind)) })
	seen := make(map[[4]string]string)
	for _, o := range objects {
		group := o.APIVersion[:max(0, strings.IndexByte(o.APIVersion, '/'))]
		// A hook may make an early copy of an object, and subcharts may bring the same CRD.
		if id := [4]string{group, o.Kind, o.Metadata.Namespace, o.Metadata.Name}; o.Metadata.Name != "" && o.Metadata.Annotations[hookAnnotation] == "" {
			if seen[id] != "" && o.first {
				continue
			} else if seen[id] != "" {
				return nil, fmt.Errorf("%s: %s %s is also at %s; rename one", o.where, o.Kind, o.Metadata.Name, seen[id])
			}
			seen[id] = o.where
		}
		all = append(all, o.json)
	}
	return all, nil
}

func (t text) appendObjects(objects []object) ([]object, error) {
	next := 1
	for _, document := range separator.Split(strings.TrimPrefix(t.yaml, "\uFEFF"), -1) {
		// Helm drops the space before a document, and charts depend on that.
		body := document
		if t.rendered {
			body = strings.TrimLeft(document, " \t\r\n")
		}
		line := next + strings.Count(document[:len(document)-len(body)], "\n")
		begins := next + strings.Count(document[:len(document)-len(strings.TrimLeft(document, " \t\r\n"))], "\n")
		next += strings.Count(document, "\n")
		data, err := yaml.YAMLToJSON([]byte(body))
		if err != nil {
			cause := aboutYAML(err)
			if found := yamlLine.FindStringSubmatch(cause); found != nil {
				n, _ := strconv.Atoi(found[1]) // it is all digits
				begins, cause = line+n-1, cause[len(found[0]):]
			}
			return nil, fmt.Errorf("%s: %s", t.at(begins), cause)
		}
		if objects, err = appendObject(objects, object{json: data, where: t.at(begins), first: t.first}); err != nil {
			return nil, fmt.Errorf("%s: %w", t.at(begins), err)
		}
	}
	return objects, nil
}

func appendObject(objects []object, o object) ([]object, error) {
	if string(o.json) == "null" {
		return objects, nil
	} else if err := json.Unmarshal(o.json, &o.head); err != nil {
		if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && wrong.Field != "" {
			return nil, fmt.Errorf("%s has a value of the wrong type (%s); if it is meant as text, put it in quotes", wrong.Field, wrong.Value)
		}
		return nil, errors.New("this is not an object; begin it with apiVersion and kind")
	}
	switch {
	case o.APIVersion == "" || o.Kind == "":
		return nil, errors.New("an object has no apiVersion or no kind; give both")
	case o.Kind == "List" || strings.HasSuffix(o.Kind, "List") && o.Items != nil:
		return appendItems(objects, o)
	case o.Metadata.Name == "" && o.Metadata.GenerateName == "":
		return nil, fmt.Errorf("a %s has no metadata.name; give it one", o.Kind)
	}
	events, isHook := o.Metadata.Annotations[hookAnnotation]
	if !isHook {
		return append(objects, o), nil
	}
	runs := false
	for event := range strings.SplitSeq(events, ",") {
		if event = strings.ToLower(strings.TrimSpace(event)); slices.Contains(hooks, event) {
			runs = true
		} else if !slices.Contains(idleHooks, event) {
			return nil, fmt.Errorf("%s %s has the hook %q, which Helm does not know; use one of %s", o.Kind, o.Metadata.Name, event, strings.Join(hooks, ", "))
		}
	}
	if runs {
		objects = append(objects, o)
	}
	return objects, nil
}

func appendItems(objects []object, list object) (_ []object, err error) {
	var items []json.RawMessage
	if list.Items != nil && json.Unmarshal(list.Items, &items) != nil {
		return nil, fmt.Errorf("the items of a %s are not a list; make them one", list.Kind)
	}
	for i, item := range items {
		if objects, err = appendObject(objects, object{json: item, where: list.where, first: list.first}); err != nil {
			return nil, fmt.Errorf("items[%d]: %w", i, err)
		}
	}
	return objects, nil
}

// aboutYAML drops what libraries say of their own steps.
func aboutYAML(err error) string {
	return steps.ReplaceAllString(err.Error(), "$1")
}

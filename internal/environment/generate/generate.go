// Package generate writes the files by which other tools keep an environment for each pull request. It does no I/O.
package generate

import (
	"bytes"
	"embed"
	"encoding/json"
	"regexp"
	"strings"
	"text/template"

	"go.yaml.in/yaml/v4"
)

// File is one that is to be written. Its name is a slash path.
type File struct {
	Name, Text string
}

//go:embed templates
var templates embed.FS

// execute takes [[ and ]] for its delimiters, since the files are themselves templates of other tools.
func execute(name string, data any) (string, error) {
	t, err := template.New(name).Delims("[[", "]]").Funcs(template.FuncMap{"quote": quote}).ParseFS(templates, "templates/"+name)
	if err != nil {
		return "", err
	}
	var text strings.Builder
	err = t.Execute(&text, data)
	return text.String(), err
}

// quote writes text so that YAML takes it for nothing else.
func quote(text string) (string, error) {
	var quoted bytes.Buffer
	e := json.NewEncoder(&quoted)
	e.SetEscapeHTML(false)
	err := e.Encode(text)
	return strings.TrimSpace(quoted.String()), err
}

// A word needs no quotes, unless some version of YAML has it among its keywords.
var (
	word     = regexp.MustCompile(`^[A-Za-z][-\w./]*$`)
	keywords = regexp.MustCompile(`(?i)^(y|n|yes|no|on|off|true|false|null)$`)
)

// toYAML keeps each text on one line, so that the result can be indented.
func toYAML(value any) (string, error) {
	data, err := json.Marshal(value)
	if err != nil {
		return "", err
	}
	var root yaml.Node
	if err := yaml.Unmarshal(data, &root); err != nil {
		return "", err
	}
	unbracket(&root)
	data, err = yaml.Dump(&root, yaml.WithIndent(2), yaml.WithLineWidth(-1))
	return string(data), err
}

func unbracket(n *yaml.Node) {
	if n.Kind != yaml.ScalarNode || word.MatchString(n.Value) && !keywords.MatchString(n.Value) {
		n.Style = 0
	}
	for _, item := range n.Content {
		unbracket(item)
	}
}

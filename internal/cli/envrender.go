package cli

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"go.yaml.in/yaml/v4"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// objectList is the JSON of env render, which kubectl reads too.
type objectList struct {
	APIVersion string            `json:"apiVersion"`
	Kind       string            `json:"kind"`
	Items      []json.RawMessage `json:"items"`
}

func (a *app) envRender() *cobra.Command {
	var flags deployFlags
	cmd := &cobra.Command{
		Use: "render", Short: "Print what env up would apply or start, and change nothing",
		Long: `Print the objects that env up would apply to the cluster, as YAML, or the
sandboxes and routes that it would start locally. It takes the flags of env up, and
changes nothing. No password of Paddock's is printed.`,
		Example: "  paddock env render\n  paddock env render --trusted | kubectl diff -f -",
		Args:    takes(0, 0), ValidArgsFunction: cobra.NoFileCompletions,
		RunE: a.does(func(ctx context.Context, _ []string) error {
			rendered, err := withEnvironment(ctx, a, flags, a.RenderEnvironment)
			if err != nil {
				return err
			}
			for _, text := range rendered.Notices {
				notice("%s", text)
			}
			if a.json {
				return printJSON(objectList{"v1", "List", append([]json.RawMessage{}, rendered.Objects...)})
			}
			text, err := asDocuments(rendered.Objects)
			if err == nil {
				_, err = os.Stdout.Write(text)
			}
			return err
		}),
	}
	flags.add(cmd)
	return cmd
}

func asDocuments(objects []json.RawMessage) (text []byte, _ error) {
	for _, object := range objects {
		decoder := json.NewDecoder(bytes.NewReader(object))
		decoder.UseNumber()
		var value any
		if err := decoder.Decode(&value); err != nil {
			return nil, err
		}
		document, err := yaml.Dump(yamlNode(value), yaml.WithIndent(2), yaml.WithLineWidth(-1))
		if err != nil {
			return nil, err
		}
		text = append(text, "---\n"...)
		for _, r := range string(document) {
			if r == '\n' || unicode.IsPrint(r) {
				text = utf8.AppendRune(text, r)
			} else { // which styleOf has put in double quotes
				text = fmt.Appendf(text, `\U%08X`, r)
			}
		}
	}
	return text, nil
}

// yamlNode keeps numbers as they are written, and quotes all text that some version of YAML, or a terminal, might take for more.
func yamlNode(value any) *yaml.Node {
	n := &yaml.Node{Kind: yaml.ScalarNode}
	switch v := value.(type) {
	case bool, json.Number:
		n.Value = fmt.Sprint(v)
	case nil:
		n.Value = "null"
	case string:
		n.Tag, n.Value, n.Style = "!!str", v, styleOf(v)
	case []any:
		n = &yaml.Node{Kind: yaml.SequenceNode}
		for _, item := range v {
			n.Content = append(n.Content, yamlNode(item))
		}
	case map[string]any:
		n = &yaml.Node{Kind: yaml.MappingNode}
		for _, key := range slices.Sorted(maps.Keys(v)) {
			n.Content = append(n.Content, yamlNode(key), yamlNode(v[key]))
		}
	}
	return n
}

func styleOf(text string) yaml.Style {
	lines := strings.ReplaceAll(text, "\n", " ")
	switch word := strings.ToLower(text); {
	case text == "" || sandbox.Plain(lines) != lines || text[0] != '/' && (word[0] < 'a' || word[0] > 'z'),
		slices.Contains([]string{"y", "n", "yes", "no", "on", "off", "true", "false", "null"}, word):
		return yaml.DoubleQuotedStyle
	case lines != text:
		return yaml.LiteralStyle
	}
	return 0
}

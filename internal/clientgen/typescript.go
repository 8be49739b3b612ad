package main

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

func typeScript(m model) string {
	var out strings.Builder
	out.WriteString("// " + notice + "\n")
	written := make(map[string]bool)
	for i, r := range slices.Concat(m.options, m.answers) {
		if written[r.name] { // it is both sent and received
			continue
		}
		written[r.name] = true
		fmt.Fprintf(&out, "\nexport interface %s {\n", r.name)
		for _, f := range r.fields {
			if f.doc != "" {
				fmt.Fprintf(&out, "  /** %s */\n", strings.ReplaceAll(f.doc, "*/", `*\/`))
			}
			format := "  %s?: %s;\n"
			if f.required {
				format = "  %s: %s;\n"
			} else if i < len(m.options) { // a caller may pass on a value that it lacks
				format = "  %s?: %s | undefined;\n"
			}
			fmt.Fprintf(&out, format, f.name, typeScriptOf(f.shape))
		}
		out.WriteString("}\n")
	}
	return out.String()
}

func typeScriptOf(s shape) (name string) {
	switch s.kind {
	case text, instant:
		name = "string"
	case integer, number:
		name = "number"
	case boolean:
		name = "boolean"
	case choice:
		name = quoted(s.choices, " | ")
	case list:
		if name = typeScriptOf(*s.element); strings.Contains(name, "|") {
			name = "(" + name + ")"
		}
		name += "[]"
	case table:
		name = "Record<string, " + typeScriptOf(*s.element) + ">"
	case named:
		name = s.record
	}
	if s.nullable {
		name += " | null"
	}
	return name
}

func quoted(words []string, between string) string {
	all := make([]string, len(words))
	for i, word := range words {
		all[i] = strconv.Quote(word)
	}
	return strings.Join(all, between)
}

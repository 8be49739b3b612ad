package main

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

const optionsHead = "# " + notice + `
"""The keyword arguments of the client's methods, and the dicts within them."""

from typing import Literal, TypedDict
`

const typesHead = "# " + notice + `
"""What the daemon answers. A field that it leaves out is False, empty or None."""

from __future__ import annotations

import dataclasses
from datetime import datetime
`

var pythonKeywords = strings.Fields(`and as assert async await break class continue def del elif else except finally for from
	global if import in is lambda nonlocal not or pass raise return try while with yield`)

func pythonOptions(m model) string {
	var out strings.Builder
	out.WriteString(optionsHead)
	for _, r := range m.options {
		required := slices.DeleteFunc(slices.Clone(r.fields), func(f field) bool { return !f.required })
		optional := slices.DeleteFunc(slices.Clone(r.fields), func(f field) bool { return f.required })
		switch {
		case len(optional) == 0:
			writeTypedDict(&out, r.name+"(TypedDict)", required)
		case len(required) == 0:
			writeTypedDict(&out, r.name+"(TypedDict, total=False)", optional)
		default: // Python 3.10 has no NotRequired
			writeTypedDict(&out, "_"+r.name+"(TypedDict)", required)
			writeTypedDict(&out, fmt.Sprintf("%s(_%[1]s, total=False)", r.name), optional)
		}
	}
	return out.String()
}

func writeTypedDict(out *strings.Builder, head string, fields []field) {
	fmt.Fprintf(out, "\n\nclass %s:\n", head)
	for _, f := range fields {
		fmt.Fprintf(out, "    %s: %s\n%s", f.name, pythonOf(f.shape, true), docstring(f.doc))
	}
}

func pythonTypes(m model) string {
	var out strings.Builder
	out.WriteString(typesHead)
	for _, r := range m.answers {
		fmt.Fprintf(&out, "\n\n@dataclasses.dataclass(frozen=True, kw_only=True)\nclass %s:\n", r.name)
		for _, f := range r.fields {
			if slices.Contains(pythonKeywords, f.name) {
				f.name += "_"
			}
			fmt.Fprintf(&out, "    %s: %s%s\n%s", f.name, pythonOf(f.shape, false), whenAbsent(f), docstring(f.doc))
		}
	}
	return out.String()
}

// whenAbsent returns the rest of a field's declaration.
func whenAbsent(f field) string {
	switch {
	case f.required && !f.nullable:
		return ""
	case f.kind == boolean:
		return " = False"
	case f.kind == list:
		return " = dataclasses.field(default_factory=list)"
	case f.kind == table:
		return " = dataclasses.field(default_factory=dict)"
	}
	return " | None = None"
}

// pythonOf leaves an answer's choices open, since a later daemon may add to them. A time is sent as text.
func pythonOf(s shape, sent bool) string {
	switch {
	case s.kind == instant && !sent:
		return "datetime"
	case s.kind == choice && sent:
		return "Literal[" + quoted(s.choices, ", ") + "]"
	case s.kind == list:
		return "list[" + pythonOf(*s.element, sent) + "]"
	case s.kind == table:
		return "dict[str, " + pythonOf(*s.element, sent) + "]"
	case s.kind == named:
		return s.record
	}
	return map[kind]string{text: "str", instant: "str", choice: "str", integer: "int", number: "float", boolean: "bool"}[s.kind]
}

func docstring(doc string) string {
	if doc == "" {
		return ""
	}
	return `    ""` + strconv.Quote(doc) + `""` + "\n"
}

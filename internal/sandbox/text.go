package sandbox

import (
	"strings"
	"unicode"
)

// Plain replaces what would steer a terminal or break a table.
func Plain(text string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case unicode.IsSpace(r):
			return ' '
		case !unicode.IsPrint(r):
			return unicode.ReplacementChar
		}
		return r
	}, text)
}

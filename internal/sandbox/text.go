package sandbox

import (
	"fmt"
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

// What Quote keeps of a log.
const (
	maxQuotedLines = 30
	maxQuotedWidth = 240
	quoteMark      = "  | "
)

// Quote sets off the end of a log, which may be hostile, so that it can stand anywhere in a message. Its lines are kept apart.
func Quote(log string) string {
	lines := strings.FieldsFunc(log, func(r rune) bool { return r == '\n' || r == '\r' })
	var quoted strings.Builder
	for _, line := range lines[max(0, len(lines)-maxQuotedLines):] {
		fmt.Fprintf(&quoted, "\n%s%.*s", quoteMark, maxQuotedWidth, strings.TrimRight(Plain(line), " "))
	}
	return quoted.String() + "\n"
}

// Unquote parts a message into its own words and the lines that Quote set off, which keep their mark. All are Plain.
func Unquote(message string) (words string, quoted []string) {
	var own strings.Builder
	follows := false
	for i, line := range strings.Split(message, "\n") {
		if i > 0 && strings.HasPrefix(line, quoteMark) {
			quoted, follows = append(quoted, Plain(line)), false
			continue
		} else if follows {
			own.WriteByte(' ')
		}
		own.WriteString(Plain(line))
		follows = true
	}
	return own.String(), quoted
}

// QuotesLast moves what Quote set off to the end of a message.
func QuotesLast(message string) string {
	words, quoted := Unquote(message)
	if len(quoted) == 0 {
		return message
	}
	return words + "\n" + strings.Join(quoted, "\n") + "\n"
}

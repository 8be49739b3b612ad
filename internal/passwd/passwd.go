// Package passwd reads the lines of /etc/passwd and /etc/group, for the programs that run inside a sandbox.
package passwd

import (
	"iter"
	"strconv"
	"strings"
)

// Records yields the lines that have so many fields.
func Records(text string, fields int) iter.Seq[[]string] {
	return func(yield func([]string) bool) {
		for line := range strings.Lines(text) {
			if f := strings.Split(strings.TrimSpace(line), ":"); len(f) == fields && !yield(f) {
				return
			}
		}
	}
}

// ParseID reads the number of a user or a group.
func ParseID(text string) (int, bool) {
	id, err := strconv.ParseUint(text, 10, 31)
	return int(id), err == nil
}

package config

import (
	"cmp"
	"slices"
	"strings"
)

// fold makes on_idle, on-idle and onIdle one word.
func fold(word string) string {
	return strings.Map(func(r rune) rune {
		if r == '_' || r == '-' || r == ' ' {
			return -1
		}
		return r
	}, strings.ToLower(word))
}

func suggest(word string, valid []string) string {
	if len(valid) == 1 {
		return "the only one is " + valid[0]
	}
	return "the nearest is " + nearest(word, valid) + ", of " + strings.Join(valid, ", ")
}

// nearest prefers a word that starts as the given one does, such as env for envs.
func nearest(word string, valid []string) string {
	word = fold(word[:min(len(word), 80)])
	cost := func(candidate string) int {
		candidate = fold(candidate)
		edits := distance(word, candidate)
		if len(word) >= 3 && (strings.HasPrefix(word, candidate) || strings.HasPrefix(candidate, word)) {
			return min(edits, 1)
		}
		return edits
	}
	return slices.MinFunc(valid, func(a, b string) int { return cmp.Compare(cost(a), cost(b)) })
}

// distance counts the bytes to add, drop, change or swap to turn a into b.
func distance(a, b string) int {
	d := make([][]int, len(a)+1)
	for i := range d {
		d[i] = make([]int, len(b)+1)
		for j := range d[i] {
			switch {
			case i == 0 || j == 0:
				d[i][j] = i + j
			case a[i-1] == b[j-1]:
				d[i][j] = d[i-1][j-1]
			case i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1]:
				d[i][j] = 1 + min(d[i-1][j], d[i][j-1], d[i-2][j-2])
			default:
				d[i][j] = 1 + min(d[i-1][j], d[i][j-1], d[i-1][j-1])
			}
		}
	}
	return d[len(a)][len(b)]
}

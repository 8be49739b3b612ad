package sandbox

import (
	"crypto/rand"
	"strings"
)

// NewID returns 60 random bits as lower-case letters and digits.
func NewID() string {
	return strings.ToLower(rand.Text()[:12])
}

// NameFor returns a name that people can tell apart in a list of branches.
func NameFor(id string) string {
	animals := strings.Fields(`alpaca bay bison burro camel cob colt dun elk ewe fawn filly foal gnu goat heifer
		hinny ibex lamb llama mare moose mule mustang onager oryx pinto pony roan sorrel yak zebra`)
	return animals[int(id[len(id)-1])%len(animals)] + "-" + id[:5]
}

package compose

import "github.com/paddock-sandbox/paddock/internal/sandbox"

const (
	maxFileBytes = sandbox.MiB
	maxDepth     = 32
	maxKeyBytes  = 512
	// maxNesting is of include and of extends.
	maxNesting  = 16
	maxServices = 256
)

// resource is something of which a load may use only so much.
type resource int

const (
	filesRead resource = iota
	bytesRead
	valuesMade
	bytesMade
	portsMade
	valuesMerged
	bytesScanned
	variablesAsked
)

var limits = [...]struct {
	most int
	what string
}{
	filesRead:      {256, "files"},
	bytesRead:      {4 << 20, "bytes in its files"},
	valuesMade:     {20_000, "values, counting each use of an alias, an include or an extends"},
	bytesMade:      {4 << 20, "bytes of text, counting each use of an alias, a variable or a file"},
	portsMade:      {4096, "ports, counting each of a range"},
	valuesMerged:   {200_000, "values to merge, counting all so far again for each document"},
	bytesScanned:   {4 << 20, "bytes to scan for variables, counting a line again for each ${ on it"},
	variablesAsked: {256, "variables of the host"},
}

// spend returns an error once the load has had too much of r.
func (l *load) spend(r resource, n int, at place) error {
	if l.spent[r] += n; l.spent[r] > limits[r].most {
		return at.errorf("the project has more than %d %s; make it smaller", limits[r].most, limits[r].what)
	}
	return nil
}

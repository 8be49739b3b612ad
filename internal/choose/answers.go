package choose

import (
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// Need is something that a job cannot do without.
type Need string

// The needs.
const (
	HostGUI        Need = "host-gui"
	Windows        Need = "windows"
	MacOS          Need = "macos"
	Kernel         Need = "kernel"
	NestedVirt     Need = "nested-virt"
	Cluster        Need = "cluster"
	CRDs           Need = "crds"
	ClusterTests   Need = "cluster-tests"
	ClusterUpgrade Need = "cluster-upgrade"
)

// Constraint is a rule of the organisation about where work happens.
type Constraint string

// The constraints.
const (
	Location Constraint = "location" // code must stay off laptops
	Operator Constraint = "operator" // an air gap, or the freedom to leave a vendor
)

// The values that an answer can take.
var (
	Needs       = []Need{HostGUI, Windows, MacOS, Kernel, NestedVirt, Cluster, CRDs, ClusterTests, ClusterUpgrade}
	Constraints = []Constraint{Location, Operator}
	Floors      = []string{gvisor, microVM}
)

// Answers describe a job. The zero value is one copy of untrusted code.
type Answers struct {
	// Trusted says that a person wrote or reviewed the code.
	Trusted bool
	// Floor is the least that untrusted code may get: one of Floors, or empty for the first.
	Floor        string
	Needs        []Need
	Copies       int
	Constraints  []Constraint
	Reproducible bool

	// Each of these counts only together with another.
	TeamSize                      int
	MultiOS, LongLived, GuardHost bool

	// WantsSandbox is set by a caller who is starting one, and so expects some isolation.
	WantsSandbox bool
}

// Parse returns the one of known that text names.
func Parse[T ~string](text string, known []T) (T, error) {
	if value := T(strings.ToLower(strings.TrimSpace(text))); slices.Contains(known, value) {
		return value, nil
	}
	return "", sandbox.Errorf(sandbox.Invalid, "%.80q is unknown; use one of: %s", text, strings.Join(Names(known), ", "))
}

// ParseList adds to list the values that text names, with commas between them.
func ParseList[T ~string](list []T, text string, known []T) ([]T, error) {
	for word := range strings.SplitSeq(text, ",") {
		value, err := Parse(word, known)
		if err != nil {
			return nil, err
		} else if !slices.Contains(list, value) {
			list = append(list, value)
		}
	}
	return list, nil
}

// Names returns values as they are written.
func Names[T ~string](values []T) (names []string) {
	for _, value := range values {
		names = append(names, string(value))
	}
	return names
}

func (a Answers) softFactors() (found []string) {
	for _, factor := range []struct {
		holds bool
		text  string
	}{
		{a.TeamSize >= 3, "a team of three or more"}, {a.MultiOS, "several operating systems"},
		{a.LongLived, "a life beyond six months"}, {a.GuardHost, "a coding agent that could change the host"},
	} {
		if factor.holds {
			found = append(found, factor.text)
		}
	}
	return found
}

// byTrust is the cheapest boundary that isolates, and that the code is fit for.
func (a Answers) byTrust() string {
	switch {
	case a.Trusted:
		return container
	case a.Floor == microVM:
		return microVM
	}
	return gvisor
}

package feature

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/devcontainer"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// order sorts in rounds. Of the Features that wait for nothing, each round takes those that come first in override, or else all.
func (t Tools) order(all []*Feature, override []string) ([]Feature, error) {
	byName := make(map[string][]*Feature)
	for _, f := range all {
		for _, name := range f.content.names() {
			byName[name] = append(byName[name], f)
		}
	}
	named := func(id string) []*Feature {
		ref, _ := devcontainer.ParseFeatureID(id, t.Dir) // one that cannot be read names nothing
		return byName[ref.Resource]
	}
	priority := make(map[*Feature]int)
	for i, id := range override {
		if len(named(id)) == 0 {
			t.notice("overrideFeatureInstallOrder names %.200s, which is not among the Features", id)
		}
		for _, f := range named(id) {
			priority[f] = max(priority[f], len(override)-i)
		}
	}
	waits := make(map[*Feature][]*Feature)
	for _, f := range all {
		soft := make(map[*Feature]bool)
		for _, id := range f.content.InstallsAfter {
			for _, other := range named(id) {
				soft[other] = other.content.Resource != f.content.Resource
			}
		}
		waits[f] = slices.DeleteFunc(slices.Clone(all), func(other *Feature) bool { return !soft[other] && !slices.Contains(f.needs, other) })
	}
	var ordered []Feature
	for left := slices.SortedStableFunc(slices.Values(all), compare); len(left) > 0; {
		round := slices.DeleteFunc(slices.Clone(left), func(f *Feature) bool { return len(waits[f]) > 0 })
		if len(round) == 0 {
			return nil, cycle(left[0], waits)
		}
		first := slices.MaxFunc(round, func(a, b *Feature) int { return cmp.Compare(priority[a], priority[b]) })
		round = slices.DeleteFunc(round, func(f *Feature) bool { return priority[f] < priority[first] })
		taken := func(f *Feature) bool { return slices.Contains(round, f) }
		for _, f := range round {
			ordered = append(ordered, *f)
		}
		left = slices.DeleteFunc(left, taken)
		for _, f := range left {
			waits[f] = slices.DeleteFunc(waits[f], taken)
		}
	}
	return ordered, nil
}

// names returns the resources by which others may know it: a published Feature keeps its former names.
func (c *content) names() []string {
	names := []string{c.Resource}
	if c.Origin == devcontainer.InRegistry {
		for _, id := range append([]string{c.ID}, c.LegacyIDs...) {
			names = append(names, path.Dir(c.Resource)+"/"+strings.ToLower(id))
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// compare is the specification's order within a round.
func compare(a, b *Feature) int {
	aKeys, bKeys := slices.Sorted(maps.Keys(a.given)), slices.Sorted(maps.Keys(b.given))
	return cmp.Or(
		strings.Compare(a.content.Resource, b.content.Resource),
		compareTags(a.content.Version, b.content.Version),
		cmp.Compare(len(bKeys), len(aKeys)),
		slices.Compare(aKeys, bKeys),
		slices.CompareFunc(aKeys, bKeys, func(x, y string) int { return strings.Compare(a.given[x], b.given[y]) }),
		strings.Compare(a.content.digest, b.content.digest))
}

// compareTags puts the older first: 1.9, 1.10, latest.
func compareTags(a, b string) int {
	switch {
	case a == b:
		return 0
	case a == ":latest":
		return 1
	case b == ":latest":
		return -1
	}
	return slices.CompareFunc(strings.Split(a, "."), strings.Split(b, "."), func(x, y string) int {
		return cmp.Or(cmp.Compare(len(x), len(y)), strings.Compare(x, y))
	})
}

// cycle follows waits from a Feature that can never start.
func cycle(f *Feature, waits map[*Feature][]*Feature) error {
	var trail []*Feature
	for ; !slices.Contains(trail, f); f = waits[f][0] {
		trail = append(trail, f)
	}
	var ids []string
	for _, member := range append(trail[slices.Index(trail, f):], f) {
		ids = append(ids, member.ID)
	}
	return sandbox.Errorf(sandbox.Invalid, "Features wait for one another: %.1000s; remove one of those from a dependsOn or an installsAfter", sandbox.Plain(strings.Join(ids, " after ")))
}

package plan

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
)

// The occasions on which Helm's hooks are run.
const (
	PreInstall  = "pre-install"
	PostInstall = "post-install"
	PreUpgrade  = "pre-upgrade"
	PostUpgrade = "post-upgrade"
)

const annotationHook = "helm.sh/hook"

// IsHook reports whether o is one of Helm's hooks.
func IsHook(o Object) bool { return o.GetAnnotations()[annotationHook] != "" }

// RunsAt reports whether o is a hook of one of the occasions.
func RunsAt(o Object, occasions ...string) bool { return lists(o, annotationHook, occasions...) }

// GoesOnSuccess reports whether a hook asks to be deleted once it has done its work.
func GoesOnSuccess(o Object) bool { return lists(o, "helm.sh/hook-delete-policy", "hook-succeeded") }

// IsKept reports whether an object stays when a version no longer has it, since it may hold data.
func IsKept(o Object) bool {
	return Is(o, "PersistentVolumeClaim", "Namespace", "CustomResourceDefinition") || lists(o, "helm.sh/resource-policy", "keep")
}

func lists(o Object, annotation string, words ...string) bool {
	return slices.ContainsFunc(strings.Split(o.GetAnnotations()[annotation], ","), func(word string) bool {
		return slices.Contains(words, strings.ToLower(strings.TrimSpace(word)))
	})
}

// Hooks are those of one occasion, by weight. Within a weight, what runs comes after what it may need.
func (p *Plan) Hooks(occasion string) []Object {
	hooks := Filter(p.Objects, func(o Object) bool { return RunsAt(o, occasion) })
	weight := func(o Object) int {
		n, _ := strconv.Atoi(strings.TrimSpace(o.GetAnnotations()["helm.sh/hook-weight"])) // as for Helm, what is no number is 0
		return n
	}
	slices.SortStableFunc(hooks, func(a, b Object) int {
		return cmp.Or(cmp.Compare(weight(a), weight(b)), cmp.Compare(len(templatePath(a)), len(templatePath(b))), cmp.Compare(a.GetName(), b.GetName()))
	})
	return hooks
}

// Filter returns a new list of those that keep accepts.
func Filter(objects []Object, keep func(Object) bool) []Object {
	return slices.DeleteFunc(slices.Clone(objects), func(o Object) bool { return !keep(o) })
}

package plan

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	strict "sigs.k8s.io/json"

	"github.com/paddock-sandbox/paddock/internal/environment"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// Object is one of a cluster.
type Object = *unstructured.Unstructured

// Title names an object in a message.
func Title(o Object) string {
	return sandbox.Plain(fmt.Sprintf("%.80s/%.253s", o.GetKind(), o.GetName()))
}

// ID is the same for every version of an object.
type ID struct{ Group, Kind, Namespace, Name string }

// IDOf returns o's.
func IDOf(o Object) ID {
	return ID{o.GroupVersionKind().Group, o.GetKind(), o.GetNamespace(), o.GetName()}
}

// Is reports whether o is of one of Kubernetes' own kinds, and not of a custom one with the same name.
func Is(o Object, kinds ...string) bool {
	for _, kind := range kinds {
		if o.GetKind() == kind && o.GetAPIVersion() == known[kind].apiVersion {
			return true
		}
	}
	return false
}

// IsOwn reports whether an object is Paddock's, and no chart's.
func IsOwn(o Object) bool { return strings.HasPrefix(o.GetName(), environment.ReservedPrefix) }

// Manifests are the same objects, as the contracts have them.
func Manifests(objects []Object) []environment.Manifest {
	all := make([]environment.Manifest, len(objects))
	for i, o := range objects {
		all[i] = o.Object
	}
	return all
}

// Objects is the reverse of Manifests.
func Objects(manifests []environment.Manifest) []Object {
	all := make([]Object, len(manifests))
	for i, m := range manifests {
		all[i] = &unstructured.Unstructured{Object: m}
	}
	return all
}

// parts are o and the templates within it, of pods, Jobs and claims, whose metadata passes to what is made from them. They are no copies.
func parts(o Object) []Object {
	all := []Object{o}
	var walk func(any)
	walk = func(value any) {
		switch value := value.(type) {
		case []any:
			for _, item := range value {
				walk(item)
			}
		case map[string]any:
			if _, has := value["metadata"].(map[string]any); has {
				all = append(all, &unstructured.Unstructured{Object: value})
			}
			for _, key := range slices.Sorted(maps.Keys(value)) {
				walk(value[key])
			}
		}
	}
	walk(o.Object["spec"])
	return all
}

// Make turns one of the API's types into an object, with no status.
func Make[T any](kind string, typed *T) Object {
	o := &unstructured.Unstructured{Object: fields(typed)}
	delete(o.Object, "status")
	o.SetKind(kind)
	o.SetAPIVersion(known[kind].apiVersion)
	return o
}

func fields[T any](typed *T) map[string]any {
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(typed)
	if err != nil {
		panic(err) // each of the API's types can be converted
	}
	return content
}

// read gives a part of an object its type. It refuses a field that the type lacks, since that would escape every check.
func read[T any](o Object, path ...string) (typed T, _ error) {
	part, _, err := unstructured.NestedFieldNoCopy(o.Object, path...)
	if err != nil {
		return typed, malformed(o, nil, err)
	}
	data, err := json.Marshal(part)
	if err != nil {
		return typed, malformed(o, path, err)
	}
	unknown, err := strict.UnmarshalStrict(data, &typed)
	if err = errors.Join(append(unknown, err)...); err != nil {
		return typed, malformed(o, path, err)
	}
	return typed, nil
}

func malformed(o Object, path []string, err error) error {
	where := ""
	if len(path) > 0 {
		where = " in " + strings.Join(path, ".")
	}
	return sandbox.Errorf(sandbox.Invalid, "%s is not valid%s: %.500s", Title(o), where, sandbox.Plain(err.Error()))
}

func refuse(o Object, format string, args ...any) error {
	return sandbox.Errorf(sandbox.Refused, "%s is refused: %s", Title(o), sandbox.Plain(fmt.Sprintf(format, args...)))
}

func (t Target) meta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Name: name, Namespace: t.Space()}
}

// Digest is the same for values that are the same as JSON.
func Digest[T any](value T) string {
	sum := sha256.New()
	_ = json.NewEncoder(sum).Encode(value) // objects came from JSON
	return hex.EncodeToString(sum.Sum(nil)[:16])
}

package plan

import (
	"encoding/json"
	"maps"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/paddock-sandbox/paddock/internal/environment"
)

// LabelValue is text itself, if a label can hold it. Otherwise it is what can be read of it, with a hash. It is never empty.
func LabelValue(text string) string {
	if text != "" && len(validation.IsValidLabelValue(text)) == 0 {
		return text
	}
	const hashLetters = 8
	sum := Digest([]byte(text))[:hashLetters]
	if words := environment.Slug(text, validation.LabelValueMaxLength-hashLetters-1); words != "" {
		return words + "-" + sum
	}
	return sum
}

func (t Target) labels() map[string]string {
	labels := map[string]string{
		environment.LabelInstallation: t.Settings.Name, environment.LabelName: t.Name, environment.LabelTTL: t.ttl(), environment.LabelTrust: t.Trust(),
		environment.LabelProject: LabelValue(t.Project), environment.LabelOwner: LabelValue(t.Owner),
	}
	if t.Branch != "" {
		labels[environment.LabelBranch] = LabelValue(t.Branch)
	}
	if t.PullRequest != 0 {
		labels[environment.LabelPullRequest] = strconv.Itoa(t.PullRequest)
	}
	if t.IsBaseline() {
		labels[environment.LabelBaseline] = t.Name
	} else if t.Baseline != "" {
		labels[environment.LabelBaseline] = t.Baseline
	}
	return labels
}

// Namespace is the environment's, on the operator's cluster. routes are those that Resolve gave.
func Namespace(t Target, routes []environment.Route) Object {
	labels, notes := t.labels(), make(map[string]string)
	maps.Copy(labels, map[string]string{"pod-security.kubernetes.io/enforce": "restricted", "pod-security.kubernetes.io/warn": "restricted"})
	for key, text := range map[string]string{
		environment.LabelProject: t.Project, environment.LabelOwner: t.Owner, environment.LabelBranch: t.Branch,
		environment.AnnotationDatabase: t.Database, environment.AnnotationProvider: t.Spec.Provider,
		environment.AnnotationApp: t.App, environment.AnnotationCommit: t.Commit,
	} {
		if text != "" && text != labels[key] {
			notes[key] = text
		}
	}
	if front := t.Front(); front != nil {
		notes[environment.AnnotationDomain], notes[environment.AnnotationURL] = front.Hostname(), front.URL(t.Name, "")
	}
	if !t.ExpiresAt.IsZero() {
		notes[environment.AnnotationRenewed] = t.ExpiresAt.Add(-environment.Seconds(t.Spec.TTLSeconds)).UTC().Format(time.RFC3339)
	}
	if t.Routed() && len(routes) > 0 {
		routing, _ := json.Marshal(environment.Routing{Version: environment.RoutingVersion, Routes: routes, IdleSeconds: t.Spec.IdleSeconds, Awake: t.Spec.Awake}) // its numbers have been checked
		notes[environment.AnnotationRouting] = string(routing)
	}
	o := Make("Namespace", &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: t.Space(), Labels: labels, Annotations: notes, Finalizers: []string{environment.Finalizer}}})
	delete(o.Object, "spec")
	return o
}

package plan

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/paddock-sandbox/paddock/internal/environment"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// Plan is all the objects of one version of an environment. It is stored.
type Plan struct {
	// Namespace is nil if the operator has no cluster. With a provider it is only a mark, and all the rest goes to the provider's.
	Namespace Object `json:"namespace,omitempty"`
	// Guards come first, with the Secrets that Paddock gives.
	Guards []Object `json:"guards"`
	// Objects are the application's, with its hooks.
	Objects []Object            `json:"objects"`
	Fixture Object              `json:"fixture,omitempty"`
	Routes  []Object            `json:"routes,omitempty"`
	Served  []environment.Route `json:"served,omitempty"`
	Notices []string            `json:"-"`
}

// Inputs are what a Plan is made from.
type Inputs struct {
	// Objects are from Admit, and Routes from Resolve. Build changes the Objects, and the Job from Fixture.
	Objects []Object
	Routes  []environment.Route
	Fixture Object
	// Listeners are from the function of that name.
	Listeners map[ID]intstr.IntOrString
	// Secrets and PullSecrets are the operator's, to be copied.
	Secrets, PullSecrets []corev1.Secret
	Addresses
}

// Build completes an application's objects, and adds Paddock's own.
func Build(t Target, in Inputs) (_ *Plan, err error) {
	p := &Plan{Routes: Routes(t, in.Routes), Fixture: in.Fixture}
	if t.Front() != nil {
		p.Served = in.Routes
	}
	if t.Settings.Cluster != nil {
		p.Namespace = Namespace(t, in.Routes)
	}
	if t.Confined() {
		in.Secrets, in.PullSecrets = nil, nil
	}
	if t.Provided() {
		p.Guards = []Object{Make("Namespace", &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: t.Space()}})}
	} else if p.Guards, err = Guards(t); err != nil {
		return nil, err
	}
	secrets := t.secrets(in)
	p.Guards = append(p.Guards, secrets...)
	versions, salt := newVersions(in.Objects), Digest(secrets[:1+len(in.Secrets)])
	for _, o := range present(append(slices.Clone(in.Objects), in.Fixture)) {
		if slices.ContainsFunc(secrets, func(s Object) bool { return IDOf(s) == IDOf(o) }) {
			return nil, refuse(o, "one of the operator's Secrets has that name; rename it")
		} else if err := t.complete(p, o, in, versions, salt); err != nil {
			return nil, err
		}
	}
	p.Objects = versions.rename(in.Objects, t.Provided())
	return p, nil
}

func present(objects []Object) []Object {
	return Filter(objects, func(o Object) bool { return o != nil })
}

func (t Target) complete(p *Plan, o Object, in Inputs, versions *versions, salt string) error {
	var muted []string
	for _, part := range parts(o) {
		if annotations := part.GetAnnotations(); t.Confined() && annotations != nil {
			muted = append(muted, mute(annotations)...)
			part.SetAnnotations(annotations)
		}
	}
	template, found, err := TemplateOf(o)
	if err != nil {
		return err
	} else if found {
		if IsOwn(o) && o != in.Fixture {
			salt = ""
			addPullSecrets(&template.Spec, in.PullSecrets)
		} else {
			versions.followPod(o.GetNamespace(), &template.Spec)
			t.equip(&template.Spec, in)
		}
		if port, routed := in.Listeners[IDOf(o)]; routed {
			awaitListening(&template.Spec, port)
		}
		if Is(o, "Deployment", "StatefulSet") {
			template.Labels = with(template.Labels, environment.LabelInstallation, t.Settings.Name)
		}
		spellStrategy(o)
		template.Annotations = with(template.Annotations, AnnotationVersion, Digest([]any{IDOf(o), template, salt}))
		err = setTemplate(o, template)
	}
	if len(muted) > 0 {
		p.Notices = append(p.Notices, fmt.Sprintf("%s loses annotations that untrusted code may not have: %.300s", Title(o), sandbox.Plain(strings.Join(muted, ", "))))
	}
	return err
}

// secrets are that of the variables, the copied Secrets, and the pull secrets, in that order.
func (t Target) secrets(in Inputs) []Object {
	variables := make(map[string][]byte)
	for name, value := range environment.Variables(t.Name, t.Facts().URL, t.Login) {
		variables[name] = []byte(value)
	}
	all := []Object{Make("Secret", &corev1.Secret{ObjectMeta: t.meta(environment.VariablesSecret), Data: variables})}
	for i, s := range slices.Concat(in.Secrets, in.PullSecrets) {
		if i < len(in.Secrets) || !slices.ContainsFunc(all, func(o Object) bool { return o.GetName() == s.Name }) {
			all = append(all, Make("Secret", &corev1.Secret{ObjectMeta: t.meta(s.Name), Type: s.Type, Data: s.Data}))
		}
	}
	return all
}

// Within is all but the Namespace. A nil Plan has nothing.
func (p *Plan) Within() []Object {
	if p == nil {
		return nil
	}
	return present(slices.Concat(p.Guards, p.Objects, []Object{p.Fixture}, p.Routes))
}

// Shown is every object, with no secret's value.
func (p *Plan) Shown() []environment.Manifest {
	all := present(append([]Object{p.Namespace}, p.Within()...))
	for i, o := range all {
		all[i] = Withhold(o)
	}
	return Manifests(all)
}

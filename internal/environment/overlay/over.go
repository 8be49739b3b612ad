package overlay

import (
	"fmt"
	"slices"

	"github.com/paddock-sandbox/paddock/internal/environment"
)

func shapeOverlay(in Input, base record) (Plan, error) {
	objects, err := readObjects(in.Objects)
	if err != nil {
		return Plan{}, err
	} else if err := checkNames(in.Release, objects); err != nil {
		return Plan{}, err
	}
	c, err := compare(in, base)
	if err != nil {
		return Plan{}, err
	}
	plan := Plan{Own: []environment.Manifest{overlayPolicy(in)}}
	index, kept := byKey(objects), make(map[string]bool)
	for _, s := range servicesOf(objects) {
		if !c.isChanged(s) {
			continue
		}
		plan.Changed = append(plan.Changed, s.names()...)
		switched := false
		for _, o := range s {
			include(kept, index, o.key())
			if o.service != nil && slices.Contains(base.Switched, o.name) && len(o.service.Selector) > 0 && slices.ContainsFunc(o.service.Ports, isTCP) {
				plan.Own, switched = append(plan.Own, door(in, in.Release.Baseline, o)), true
			}
		}
		if name := s.names()[0]; !switched && base.Objects["Service/"+name] != "" {
			plan.Notices = append(plan.Notices, fmt.Sprintf("The baseline's services go on using their own %s: a header can choose only a Service with an address and an HTTP port.", name))
		}
	}
	for _, o := range objects {
		switch {
		case kept[o.key()] || goesWith(o, objects, kept):
			plan.Objects = append(plan.Objects, o.manifest)
		case o.service != nil && !o.isHook:
			target := fmt.Sprintf("%s.%s%s.svc.%s", o.name, environment.NamespacePrefix(in.Installation), in.Release.Baseline, in.Cluster.ClusterDomain)
			plan.Objects = append(plan.Objects, o.withSpec(map[string]any{"type": "ExternalName", "externalName": target}))
		}
	}
	slices.Sort(plan.Changed)
	plan.Changed, plan.Notices = slices.Compact(plan.Changed), append(plan.Notices, c.notices...)
	if len(plan.Changed) == 0 {
		plan.Notices = append(plan.Notices, "No service differs from the baseline's, so the baseline serves every request.")
	}
	return plan, nil
}

// goesWith reports whether an object that nothing mounts is needed beside those that are kept.
func goesWith(o object, objects []object, kept map[string]bool) bool {
	switch o.kind {
	case "Service", "ConfigMap", "Secret", "PersistentVolumeClaim", "ServiceAccount":
		return false
	case "HorizontalPodAutoscaler":
		return kept[textAt(o.manifest, "spec", "scaleTargetRef", "kind")+"/"+textAt(o.manifest, "spec", "scaleTargetRef", "name")]
	case "PodDisruptionBudget":
		var selector map[string]string
		return convert(mapAt(o.manifest, "spec", "selector", "matchLabels"), &selector) == nil &&
			slices.ContainsFunc(objects, func(w object) bool { return kept[w.key()] && w.hasLabels(selector) })
	}
	if o.pod != nil {
		return false
	}
	// Any other kind is kept if it names one that is, as an Ingress names a Service, or a Certificate the Secret that it makes.
	names := false
	eachText(o.manifest, "", "", func(place, text string) {
		if place == "metadata.name" || place == "service.name" || place == "backendRefs.name" || place == "target.name" || place == "spec.secretName" {
			names = names || kept["Service/"+text] || kept["Secret/"+text] || kept["ConfigMap/"+text]
		}
	})
	return names
}

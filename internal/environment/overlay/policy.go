package overlay

import "github.com/paddock-sandbox/paddock/internal/environment"

// A connection needs the leave of both ends. Together these policies let an overlay reach all of its baseline,
// since a cache is reached directly, and let the switch alone reach an overlay. Overlays get nothing of each other.

func baselinePolicy(in Input) environment.Manifest {
	overlays := func() map[string]any { return family(in, in.Release.Name, nil) }
	return policy(in, overlays(), overlays())
}

func overlayPolicy(in Input) environment.Manifest {
	baseline := func() map[string]any {
		return family(in, in.Release.Baseline, map[string]any{environment.LabelName: in.Release.Baseline})
	}
	from := baseline()
	from["podSelector"] = map[string]any{"matchLabels": switchLabels()}
	return policy(in, from, baseline())
}

// family selects the namespaces of a baseline and its overlays, or those of them that have some more labels.
func family(in Input, baseline string, labels map[string]any) map[string]any {
	if labels == nil {
		labels = make(map[string]any)
	}
	labels[environment.LabelInstallation], labels[environment.LabelBaseline], labels[environment.LabelTrust] = in.Installation, baseline, environment.TrustTrusted
	return map[string]any{"namespaceSelector": map[string]any{"matchLabels": labels}}
}

func policy(in Input, from, to map[string]any) environment.Manifest {
	return own(in, "networking.k8s.io/v1", "NetworkPolicy", "paddock-baseline", map[string]any{
		"podSelector": map[string]any{}, "policyTypes": []any{"Ingress", "Egress"},
		"ingress": []any{map[string]any{"from": []any{from}}},
		"egress":  []any{map[string]any{"to": []any{to}}},
	})
}

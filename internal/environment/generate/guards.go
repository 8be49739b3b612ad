package generate

import (
	"encoding/json"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/paddock-sandbox/paddock/internal/environment"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// sampleNumber is that of the pull request which the daemon renders. It is one that nothing else in a guard would hold.
const sampleNumber = 1987654321

var guardKinds = []string{"RoleBinding", "ResourceQuota", "LimitRange", "NetworkPolicy", "Ingress", "HTTPRoute"}

// guards are what the daemon would put around one application. They come from there so that there is no second account of them.
type guards struct {
	namespace environment.Manifest
	within    []environment.Manifest
	// sample is the name of the environment that was rendered, with its url. Others are stem and a number, in a namespace of prefix and that.
	sample, url, stem, prefix, domain string
}

func readGuards(id environment.Identity, rendered []json.RawMessage) (g guards, _ error) {
	for _, raw := range rendered {
		var head struct {
			Kind     string
			Metadata struct {
				Name                string
				Labels, Annotations map[string]string
			}
		}
		var o environment.Manifest
		if err := json.Unmarshal(raw, &head); err != nil {
			continue // it is one of the application's
		} else if err := yaml.Unmarshal(raw, &o); err != nil { // which, unlike JSON's decoder, leaves whole numbers whole
			return g, err
		}
		switch m := head.Metadata; {
		case head.Kind == "Namespace" && g.namespace == nil:
			g.namespace, g.sample, g.domain = o, m.Labels[environment.LabelName], m.Annotations[environment.AnnotationDomain]
			g.prefix, g.url = strings.TrimSuffix(m.Name, g.sample), m.Annotations[environment.AnnotationURL]
		case slices.Contains(guardKinds, head.Kind) && strings.HasPrefix(m.Name, environment.ReservedPrefix):
			g.within = append(g.within, o)
		}
	}
	const hashLetters = 6
	if len(g.sample) < hashLetters || g.domain == "" || g.url == "" || len(g.within) == 0 {
		return g, sandbox.Errorf(sandbox.Unsupported, "the daemon rendered no namespace with guards and a URL; use one that has a cluster, of this client's version")
	}
	// The end of the sample's name tells this project's application from others of the same name.
	g.stem = environment.Slug(environment.Slug(path.Base(id.App), 12)+"-"+g.sample[len(g.sample)-hashLetters:], environment.MaxName) + "-pr-"
	return g, nil
}

// template returns the guards as a chart's template. Its values are pullRequest, branch, commit and owner.
func (g guards) template() (string, error) {
	actions := []string{g.sample, g.stem + "{{ $number }}", strconv.Itoa(sampleNumber), "{{ $number }}"}
	set := func(section, key, action string) {
		metadata, _ := g.namespace["metadata"].(map[string]any)
		fields, _ := metadata[section].(map[string]any) // readGuards has found something in each
		mark := fmt.Sprintf("paddock-action-%d-", len(actions))
		fields[key], actions = mark, append(actions, mark, "{{ "+action+" | quote }}")
	}
	for _, fact := range [][2]string{{environment.LabelOwner, ".Values.owner"}, {environment.LabelBranch, ".Values.branch"}} {
		set("labels", fact[0], `regexReplaceAll "[^A-Za-z0-9]+" `+fact[1]+` "-" | trunc 63 | trimAll "-" | default "unknown"`)
		set("annotations", fact[0], fact[1])
	}
	set("annotations", environment.AnnotationCommit, ".Values.commit")
	set("annotations", environment.AnnotationRenewed, `dateInZone "2006-01-02T15:04:05Z07:00" now "UTC"`)
	text := "{{- /* paddock env generate argocd wrote this from the daemon's own guards. Run that again when they change. */ -}}\n" +
		"{{- $number := required \"pullRequest is not set\" .Values.pullRequest | int }}\n"
	for _, o := range append([]environment.Manifest{g.namespace}, g.within...) {
		document, err := toYAML(o)
		if err != nil {
			return "", err
		}
		text += "---\n" + strings.NewReplacer(actions...).Replace(literal(document))
	}
	return text, nil
}

package render_test

import (
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	kubejson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/paddock-sandbox/paddock/internal/driver/kube"
	"github.com/paddock-sandbox/paddock/internal/driver/kube/kubetest"
	"github.com/paddock-sandbox/paddock/internal/environment"
	"github.com/paddock-sandbox/paddock/internal/environment/render"
	"github.com/paddock-sandbox/paddock/internal/testenv"
	"github.com/paddock-sandbox/paddock/internal/testenv/cluster"
)

// printed returns the objects that a tool prints when it is run among some files.
func printed(t *testing.T, code files, tool string, args ...string) (objects []environment.Manifest) {
	t.Helper()
	var stderr strings.Builder
	cmd := exec.CommandContext(t.Context(), testenv.Tool(t, tool), args...)
	cmd.Dir, cmd.Stderr = code.write(t), &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v: %s", tool, err, &stderr)
	}
	for documents := yaml.NewYAMLToJSONDecoder(strings.NewReader(string(out))); ; {
		var raw json.RawMessage
		var o environment.Manifest
		if err := documents.Decode(&raw); errors.Is(err, io.EOF) {
			return objects
		} else if must(t, err); len(raw) > 0 {
			must(t, kubejson.Unmarshal(raw, &o))
		}
		if o != nil {
			objects = append(objects, o)
		}
	}
}

// It needs the cluster only for its tools.
func TestClusterAgreesWithHelmAndKubectl(t *testing.T) {
	cluster.Need(t)
	t.Parallel()
	code, s := wholeChart(t)
	ours := code.render(t, s)
	hook := slices.IndexFunc(ours, func(o environment.Manifest) bool { return o["kind"] == "Job" })
	checkEqual(t, slices.Concat(ours[:hook], ours[hook+1:], ours[hook:hook+1]), // Helm prints hooks last
		printed(t, code.with(files{"spec.yaml": "{d: spec, 'n': 3}"}), "helm", "template", facts.Release, "c", "--namespace="+facts.Namespace,
			"--kube-version=v1.34.3", "--include-crds", "--skip-tests", "--values=one.yaml,two.yaml,spec.yaml"))

	code, s = wholeOverlay()
	checkEqual(t, code.render(t, s), printed(t, code, "kubectl", "kustomize", s.Kustomize))

	b := newBait(t)
	if fetched := printed(t, b.fetching(), "kubectl", "kustomize", "k"); b.asked.Load() == 0 {
		t.Errorf("kubectl fetched nothing, so that paddock-render does not proves nothing: %v", fetched)
	}
}

func TestClusterRendersInAPod(t *testing.T) {
	t.Parallel()
	checkSandboxed(t, pods(t), renderer(t), false)
}

func TestClusterUploadsAProgramThatDiffersFromTheImages(t *testing.T) {
	t.Parallel()
	d, r := pods(t), renderer(t)
	program, err := os.ReadFile(r.Program)
	r.Program = filepath.Join(t.TempDir(), render.ProgramName)
	must(t, err, os.WriteFile(r.Program, append(program, 0), 0o755))
	checkSandboxed(t, d, r, true)
}

func pods(t *testing.T) *kube.Driver {
	if !cluster.Need(t).GVisor { // the driver refuses a class whose pods share the node's kernel
		t.Skip("skipped: it needs gVisor; run make test-cluster CLUSTERFLAGS=--gvisor")
	}
	config := kubetest.Config(t)
	config.Runtime = kube.Runtime{Class: cluster.GVisorClass, Isolation: "own_kernel"}
	config.Network.Reach, config.Network.DaemonAddresses = "exec", nil
	d, err := kube.Open(config, testenv.Dir(t), slog.New(slog.DiscardHandler))
	must(t, err)
	t.Cleanup(d.Close)
	return d
}

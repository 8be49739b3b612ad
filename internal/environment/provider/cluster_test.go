package provider_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/paddock-sandbox/paddock/internal/environment/provider"
	"github.com/paddock-sandbox/paddock/internal/environment/provider/providertest"
	"github.com/paddock-sandbox/paddock/internal/environment/settings"
	"github.com/paddock-sandbox/paddock/internal/fstree"
	"github.com/paddock-sandbox/paddock/internal/kubeapi"
	"github.com/paddock-sandbox/paddock/internal/testenv"
	"github.com/paddock-sandbox/paddock/internal/testenv/cluster"
)

// processesIn counts those that work beneath dir.
func processesIn(dir string) (n int) {
	links, _ := filepath.Glob("/proc/[0-9]*/cwd") // the pattern is well formed
	for _, link := range links {
		if target, _ := os.Readlink(link); strings.HasPrefix(target, dir) {
			n++
		}
	}
	return n
}

func TestClusterExampleStartsARealAPIServerAndLeavesNothing(t *testing.T) {
	t.Parallel()
	w, ctx := newWorld(t, testenv.Dir(t), providertest.Settings(t)), t.Context()
	defer func() { must(t, w.Delete(ctx, "a", "own")) }()
	config, err := w.Ensure(ctx, env("a"))
	must(t, err)
	kube, err := kubeapi.New(config)
	must(t, err)
	_, err = kube.Of(kubeapi.At{Resource: kubeapi.Namespaces}).Create(ctx, &unstructured.Unstructured{
		Object: map[string]any{"apiVersion": "v1", "kind": "Namespace", "metadata": map[string]any{"name": "own"}},
	}, metav1.CreateOptions{})
	must(t, err)
	wantError(t, provider.New(w.file, "").Delete(ctx, "a", "own"), "beside the daemon")
	if n := processesIn(w.dir); n != 2 {
		t.Fatalf("%d processes run", n)
	}
	must(t, w.Delete(ctx, "a", ""))
	if w.checkEmpty(t); processesIn(w.dir) > 0 {
		t.Error("processes are left")
	}
}

// module stands a file in for a cluster.
const module = `
variable "name" {}
variable "file" {}
variable "kubeconfig" {}
resource "terraform_data" "cluster" {
  input = { file = var.file, kubeconfig = var.kubeconfig }
  provisioner "local-exec" { command = "echo ${var.name} >${var.file}" }
  provisioner "local-exec" {
    when    = destroy
    command = "rm ${self.input.file}"
  }
}
output "kubeconfig" {
  value     = terraform_data.cluster.output.kubeconfig
  sensitive = true
}
`

func TestClusterTerraformKeepsAStateForEach(t *testing.T) {
	t.Parallel()
	c := cluster.Need(t)
	programs := []string{testenv.Tool(t, "tofu")}
	if terraform, err := exec.LookPath("terraform"); err == nil {
		programs = append(programs, terraform)
	}
	for _, program := range programs {
		start := func(t *testing.T, block string, backend map[string]string) (w *world, made func(name string) bool) {
			t.Parallel()
			dir := t.TempDir()
			must(t, os.Mkdir(filepath.Join(dir, "module"), 0o700), os.WriteFile(filepath.Join(dir, "module", "main.tf"), []byte(block+module), 0o600))
			w = newWorld(t, dir, settings.Provider{
				Preset: "terraform", Program: program, Config: "module", Backend: backend,
				Variables: map[string]string{"file": dir + "/${name}", "kubeconfig": kubeconfig(t)},
			})
			return w, func(name string) bool { return fstree.Exists(filepath.Join(dir, provider.Name("test", name))) }
		}
		t.Run(filepath.Base(program)+"/local", func(t *testing.T) {
			w, made := start(t, "terraform {\n backend \"local\" {}\n}", nil)
			for _, name := range []string{"a", "b"} {
				_, err := w.Ensure(t.Context(), env(name))
				must(t, err)
			}
			wantError(t, provider.New(w.file, "").Delete(t.Context(), "a", "own"), "remote backend")
			if must(t, w.Delete(t.Context(), "b", "")); !made("a") || made("b") {
				t.Fatalf("a: %t, b: %t", made("a"), made("b"))
			}
			must(t, w.Delete(t.Context(), "a", ""), w.Delete(t.Context(), "a", "own"))
			if w.checkEmpty(t); made("a") {
				t.Error("a is left")
			} else if files, _ := os.ReadDir(filepath.Join(w.dir, "module")); len(files) != 1 {
				t.Errorf("the module has %v", files)
			}
		})
		t.Run(filepath.Base(program)+"/remote", func(t *testing.T) {
			w, made := start(t, fmt.Sprintf("terraform {\n backend \"kubernetes\" { namespace = %q }\n}", c.Namespace(t)),
				map[string]string{"config_path": c.Kubeconfig, "secret_suffix": "${name}-state"})
			if _, err := w.Ensure(t.Context(), env("a")); !made("a") || err != nil {
				t.Fatal("it was not made: ", err)
			}
			if must(t, provider.New(w.file, "").Delete(t.Context(), "a", "own")); made("a") {
				t.Error("a reaper without the daemon's home has left it")
			}
		})
		t.Run(filepath.Base(program)+"/no backend", func(t *testing.T) {
			w, made := start(t, "", nil)
			_, err := w.Ensure(t.Context(), env("a"))
			if wantError(t, err, "has no backend block"); made("a") {
				t.Error("it was made")
			}
		})
	}
}

package main

import (
	"context"
	"os"
	"path/filepath"
)

const (
	argoModule = "github.com/argoproj/argo-cd/v3@v3.5.13"
	argoSum    = "h1:gUNI6G7IBJPY1LO9Zcwl2wKw3B1p5ekr1dacjxvcFZI="
)

// installCheckers gets what judges the files of paddock env generate: actionlint in dir/conda, and Argo CD's CRDs in dir/crds.
func installCheckers(ctx context.Context, dir string) error {
	crds := filepath.Join(dir, "crds")
	if err := os.MkdirAll(crds, 0o755); err != nil {
		return err
	}
	source, err := download(ctx, dir, argoModule, argoSum)
	if err != nil {
		return err
	}
	for _, kind := range []string{"application", "applicationset", "appproject"} {
		text, err := os.ReadFile(filepath.Join(source, "manifests", "crds", kind+"-crd.yaml"))
		if err != nil {
			return err
		}
		if err := os.WriteFile(filepath.Join(crds, kind+".yaml"), text, 0o644); err != nil {
			return err
		}
	}
	return installConda(ctx, filepath.Join(dir, "conda"), "actionlint=1.7.12", "shellcheck")
}

package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
)

// The version of Gateway API is the one that this Traefik is built with.
const (
	traefikPackage = "traefik=3.7.1"
	gatewayModule  = "sigs.k8s.io/gateway-api@v1.5.1"
	gatewaySum     = "h1:RqVRIlkhLhUO8wOHKTLnTJA6o/1un4po4/6M1nRzdd0="
)

// gatewayKinds are those that Traefik waits for before it serves any route.
var gatewayKinds = []string{"backendtlspolicies", "gatewayclasses", "gateways", "grpcroutes", "httproutes", "referencegrants", "tlsroutes"}

var loaders = map[string]string{"amd64": "/lib64/ld-linux-x86-64.so.2", "arm64": "/lib/ld-linux-aarch64.so.1"}

// installIngress puts Traefik in dir/conda, and Gateway API's CRDs in dir/crds.
func installIngress(ctx context.Context, dir string) error {
	crds := filepath.Join(dir, "crds")
	if err := os.MkdirAll(crds, 0o755); err != nil {
		return err
	}
	source, err := download(ctx, dir, gatewayModule, gatewaySum)
	if err != nil {
		return err
	}
	for _, kind := range gatewayKinds {
		text, err := os.ReadFile(filepath.Join(source, "config", "crd", "standard", "gateway.networking.k8s.io_"+kind+".yaml"))
		if err != nil {
			return err
		}
		if err := os.WriteFile(filepath.Join(crds, kind+".yaml"), text, 0o644); err != nil {
			return err
		}
	}
	return installConda(ctx, filepath.Join(dir, "conda"), traefikPackage)
}

// download returns the directory of a module that no go.mod names. dir is outside every module.
func download(ctx context.Context, dir, name, sum string) (string, error) {
	out, err := goIn(ctx, dir, "mod", "download", "-json", name)
	if err != nil {
		return "", err
	}
	var module struct{ Dir, Sum string }
	if err := json.Unmarshal([]byte(out), &module); err != nil {
		return "", err
	}
	if module.Sum != sum {
		return "", fmt.Errorf("%s has the checksum %s, not %s; check GOPROXY", name, module.Sum, sum)
	}
	return module.Dir, nil
}

//go:build !race

// Command paddock-render turns a chart, a kustomization or manifests into objects. It is apart so that paddockd need not hold Helm.
// It is only ever run as a program, so a build with the race detector leaves it out, and saves compiling Helm again.
package main

import (
	"fmt"
	"os"
	_ "time/tzdata" // a chart may name a zone, and no file can be opened

	"github.com/paddock-sandbox/paddock/internal/environment/render/engine"
)

func main() {
	if len(os.Args) > 1 {
		fmt.Fprintln(os.Stderr, "paddock-render is started by paddockd; run paddock env render instead")
		os.Exit(2)
	}
	if err := engine.Serve(os.Stdin, os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// Package overlay shapes the objects of request-level environments. A baseline runs the whole application, with its HTTP Services
// led through a switch. An overlay runs only the services that differ, and gets the requests that carry its name.
// The package calls no cluster.
package overlay

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"

	"github.com/paddock-sandbox/paddock/internal/environment"
	"github.com/paddock-sandbox/paddock/internal/environment/settings"
)

// Input is a release with its objects. Shape changes none of it.
type Input struct {
	Release      environment.Release
	Installation string
	Cluster      *settings.Cluster
	// Objects are as they were rendered with Facts, with nothing added. Routes have their services and ports filled in.
	Objects []environment.Manifest
	Facts   environment.Facts
	Routes  []environment.Route
	// Render renders the same code with other facts.
	Render func(environment.Facts) ([]environment.Manifest, error)
}

// Plan is what to apply.
type Plan struct {
	// Objects take the place of the application's, and are as hostile.
	Objects []environment.Manifest
	// Own are Paddock's, and come first. Their names begin with paddock-.
	Own []environment.Manifest
	// Changed are the services that an overlay has of its own.
	Changed []string
	Notices []string

	record *record
}

// Shape returns the plan of a baseline or an overlay. That of any other release has its objects as they are.
func Shape(in Input) (Plan, error) {
	switch {
	case in.Release.IsBaseline():
		return shapeBaseline(in)
	case in.Release.Baseline != "":
		base, err := readRecord(in.Release.BaselineDir, in.Release.Baseline)
		if err != nil {
			return Plan{}, err
		}
		return shapeOverlay(in, base)
	}
	return Plan{Objects: in.Objects}, nil
}

// Door names the Service that leads straight to one environment's own pods of a service. No application can make one,
// so a namespace has it only if it is that baseline, or lies over that baseline and has changed that service.
func Door(baseline, service string) string {
	return "paddock-" + environment.Slug(service, 36) + "-" + digest(baseline, service)[:16]
}

func digest(parts ...string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", parts))
	return hex.EncodeToString(sum[:])
}

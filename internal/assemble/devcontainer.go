package assemble

import (
	"context"

	"github.com/paddock-sandbox/paddock/internal/buildfiles"
	"github.com/paddock-sandbox/paddock/internal/dockerfile"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// Plan is what a sandbox, and the services beside it, start from.
type Plan struct {
	Boot sandbox.Boot
	// Services are the others of a Compose file, in the order in which they start.
	Services []Member
	// Mounts are the host paths that the caller approved.
	Mounts []sandbox.Mount
	// Needs is the least that the sandbox must be given.
	Needs   sandbox.Limits
	Notices []string
}

// Member is a service that runs beside the main sandbox.
type Member struct {
	Boot   sandbox.Boot
	Limits sandbox.Limits
	Mounts []sandbox.Mount
}

// Devcontainer builds the images that r's devcontainer.json describes.
func Devcontainer(context.Context, *dockerfile.Builder, *buildfiles.Files, sandbox.Recipe) (Plan, error) {
	return Plan{}, sandbox.Errorf(sandbox.Unsupported, "this build cannot start a devcontainer")
}

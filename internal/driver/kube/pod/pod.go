// Package pod is what runs inside Paddock's pods, and how the daemon speaks to it. It knows nothing of Kubernetes' API.
//
// A pod's program listens on Port. Each connection is TLS with both keys pinned, and its first byte is a link.Line.
// The pod is told the daemon's public key as an argument. It makes a key of its own, and writes the public half to
// its log, from which the daemon has it through the API server. So no secret is stored in the cluster.
package pod

import "time"

const (
	// Program is where the agent's image has paddock-pod.
	Program = "/paddock-pod"
	// Port is above the range from which Linux picks ports, and below none that is well known.
	Port = 61100
	// Resolver is the address at which the agent answers lookups.
	Resolver = "127.19.0.1"
	// Volume is where the door sees a sandbox's claim.
	Volume = "/volume"
	// WorkspaceDir is on the claim.
	WorkspaceDir = "workspace"
	// HomeDir is beside it.
	HomeDir = "home"
)

// The modes of the program.
const (
	// ServeCommand and WitnessCommand take the daemon's key.
	ServeCommand   = "pod"
	WitnessCommand = "witness"
	DoorCommand    = "door"
	RelayCommand   = "relay"
	// PrepareCommand takes the mount points that lie within the volume.
	PrepareCommand = "prepare"
)

// handshakeTimeout allows for a busy node.
const handshakeTimeout = 20 * time.Second

package config

import "github.com/paddock-sandbox/paddock/client"

// Environment returns the block environment, if the file has one. Parse has checked it.
func (f File) Environment() (_ client.EnvironmentSpec, found bool) {
	return f.block.spec, f.block.at != nil
}

// block is what the key environment holds.
type block struct {
	spec client.EnvironmentSpec
	// at has where each key stands, by its path.
	at map[string]Position
}

//go:build !amd64

package qemu

// tscKHz is never asked for, since no guest's kernel is found here.
func tscKHz() uint64 { return 0 }

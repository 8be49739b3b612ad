package kube_test

import (
	"net/netip"
	"os/exec"
	"slices"
	"testing"

	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/testenv/cluster"
)

// The bridge plugin does not announce a new pod, so its node may go on sending to the last one that had its address.
func TestClusterReachesAPodAtAReusedAddress(t *testing.T) {
	cluster.Need(t)
	s := newStand(t, asItIs)
	first := s.create(t, client.CreateRequest{})
	var stale []string
	for next := netip.MustParseAddr(s.podOf(t, first.ID).Status.PodIP).Next(); len(stale) < 4; next = next.Next() { // they are given out in order
		stale = append(stale, next.String())
		check(t, exec.CommandContext(s.ctx, "ip", "neighbour", "replace", next.String(), "dev", cluster.PodBridge, "lladdr", "02:00:00:00:00:01", "nud", "stale").Run())
	}
	defer func() {
		check(t, exec.CommandContext(s.ctx, "ip", "neighbour", "flush", "dev", cluster.PodBridge, "nud", "stale").Run())
	}()
	second := s.create(t, client.CreateRequest{})
	want(t, "it has one of those addresses", slices.Contains(stale, s.podOf(t, second.ID).Status.PodIP), true)
	want(t, "its answer", s.sh(t, second.ID, "echo here"), "here")
	s.discard(t, first.ID)
	s.discard(t, second.ID)
}

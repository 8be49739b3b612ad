package microvm

import (
	"testing"

	"github.com/paddock-sandbox/paddock/client"
)

// A rule with methods has the guest mount Paddock's certificates over the host's.
func TestAPauseOutlastsTheRuleThatAMountWasFor(t *testing.T) {
	const rule = "GET example.test/docs/*"
	r := newRig(t, newDriver(t))
	s, err := r.create(client.CreateRequest{Allow: []string{rule}})
	must(t, err)
	_, err = r.RevokeEgress(t.Context(), s.ID, rule)
	must(t, err)
	_, err = r.Pause(t.Context(), s.ID)
	must(t, err)
	resumed, err := r.Resume(t.Context(), s.ID)
	if must(t, err); resumed.Kept == nil || resumed.Kept.What != client.KeptMemory {
		t.Errorf("it kept %+v", resumed.Kept)
	}
}

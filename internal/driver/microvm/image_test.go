package microvm

import (
	"os"
	"path/filepath"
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

func TestACopyOfAnImagePinsItsDisksAgain(t *testing.T) {
	c, image, copied := cache(t.TempDir()), t.TempDir(), filepath.Join(t.TempDir(), "copy")
	disks := map[string]string{"modules": "kernels/one/modules"}
	c.pin(image, disks)
	must(t, os.CopyFS(copied, os.DirFS(image)), os.RemoveAll(image))
	if c.isPinned(c.path(kernels, "one")) {
		t.Fatal("the copy kept its link")
	} else if c.pin(copied, disks); !c.isPinned(c.path(kernels, "one")) {
		t.Error("the copy pins nothing")
	}
}

package door

import (
	"testing"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

func TestOneProjectsCallsAreBounded(t *testing.T) {
	var th throttle
	var leave func()
	var err error
	for range maxCalls {
		if leave, err = th.enter("busy"); err != nil {
			t.Fatal(err)
		}
	}
	_, full := th.enter("busy")
	_, other := th.enter("other")
	leave()
	if _, again := th.enter("busy"); sandbox.CodeOf(full) != sandbox.QuotaExceeded || other != nil || again != nil {
		t.Errorf("got %v, %v and %v", full, other, again)
	}
	for calls := 0; ; calls++ {
		if leave, err = th.enter("fast"); err == nil && calls < 1000*callBurst {
			leave()
			continue
		} else if calls < callBurst || sandbox.CodeOf(err) != sandbox.QuotaExceeded {
			t.Errorf("after %d calls: %v", calls, err)
		}
		return
	}
}

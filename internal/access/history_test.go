package access

import (
	"testing"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

func TestAHistoryNeedsTheScopeFiles(t *testing.T) {
	r := sandbox.Request{History: &sandbox.History{Key: "k", Paths: []string{"notes"}}}
	if err := (Caller{Scopes: []Scope{Manage, Exec}}).MayAsk(r); !IsDenial(err) {
		t.Errorf("without it: %v", err)
	}
	if err := (Caller{Scopes: []Scope{Manage, Files}}).MayAsk(r); err != nil {
		t.Errorf("with it: %v", err)
	}
}

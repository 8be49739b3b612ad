package store

import (
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

func TestANewerSecretIsRefused(t *testing.T) {
	s := open(t, newPath(t))
	for _, format := range []int{sandbox.UnboundFormat, sandbox.UnboundFormat + 1} {
		if err := s.PutSecret(t.Context(), Secret{StoredSecret: sandbox.StoredSecret{Name: "key", Unbound: &sandbox.Unbound{Format: format}}}); err != nil {
			t.Fatal(err)
		}
		if _, err := s.Secrets(t.Context()); (err != nil && strings.Contains(err.Error(), "upgrade Paddock")) != (format > sandbox.UnboundFormat) {
			t.Errorf("format %d: %v", format, err)
		}
	}
}

package e2b_test

import (
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/client"
)

func TestSecrets(t *testing.T) {
	eachSDK(t, func(t *testing.T, sdk string) {
		w := newWorld(t)
		w.bindSecret("BOUND", "the bound value", "api.example.com")
		spell := func(key client.Key) string { return strings.Replace(key.Secret, "pdk_", "e2b_", 1) }
		w.suite(sdk, "secrets", "READER="+spell(w.newKey(client.KeyRequest{Name: "reader", Scopes: []string{"read"}})),
			"STRANGER="+spell(w.newKey(client.KeyRequest{Name: "stranger", Project: "other"})))

		_, err := w.keyClient().Create(w.Context(), client.CreateRequest{Secrets: []client.SecretRequest{{Name: "kept", Host: "api.example.com"}}})
		if client.CodeOf(err) != client.CodeNotFound {
			t.Errorf("a sandbox that asked for an unbound secret as a variable: %v", err)
		}
		w.must(w.keyClient().RemoveSecret(w.Context(), "", "kept"))
	})
}

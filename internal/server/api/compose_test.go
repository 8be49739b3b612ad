package api

import (
	"encoding/json"
	"io/fs"
	"slices"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/compose"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/services"
	"github.com/paddock-sandbox/paddock/internal/services/remote"
)

func TestComposeThroughTheDaemonIsAsLoadedInPlace(t *testing.T) {
	s := newService(t).as(client.KeyRequest{Name: "reader", Project: "reader", Scopes: allScopes})
	c, err := client.New(client.Config{URL: s.url, Key: s.key})
	s.must(err)
	defer c.Close()
	files := map[string]string{".env": "OWN=1", "empty.env": "", "db/compose.yaml": "services: {db: {image: 'i:$TAG'}}",
		"compose.yaml": "include: ['${PART:?}/compose.yaml']\nservices: {app: {image: $OWN, entrypoint: [], env_file: empty.env, privileged: true}}"}
	var asked []string
	r := services.Request{Files: []string{"compose.yaml"}, LocalFolder: "/shop",
		Read: func(name string, _ int64) ([]byte, error) {
			if text, ok := files[name]; ok {
				return []byte(text), nil
			}
			return nil, fs.ErrNotExist
		},
		LookupEnv: func(name string) (string, bool) {
			asked = append(asked, name)
			return map[string]string{"PART": "db"}[name], name == "PART"
		}}
	got, err := remote.Load(t.Context(), c, r)
	if s.must(err); !slices.Equal(asked, []string{"PART", "TAG"}) {
		t.Errorf("it was sent %q", asked)
	}
	want, err := compose.Load(t.Context(), r)
	s.must(err)
	a, _ := json.Marshal(got)
	if b, _ := json.Marshal(want); string(a) != string(b) || len(got.Services) != 2 || got.Services[0].Entrypoint == nil {
		t.Errorf("got  %s\nwant %s", a, b)
	}
	files["compose.yaml"] = "services: ["
	if _, err := remote.Load(t.Context(), c, r); sandbox.CodeOf(err) != sandbox.Invalid || !strings.HasPrefix(err.Error(), "compose.yaml:") {
		t.Errorf("got %v", err)
	}
}

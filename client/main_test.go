package client_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/client"
)

// TestMain gives the examples a daemon of their own.
func TestMain(m *testing.M) {
	home, err := os.MkdirTemp("", "paddock-test-")
	check(err)
	bin, err := filepath.Abs("../bin")
	check(errors.Join(err, os.Setenv("PADDOCK_HOME", home), os.Unsetenv("PADDOCK_URL"), os.Setenv("PATH", bin+":"+os.Getenv("PATH"))))
	c, err := client.New(client.Config{})
	check(err)
	ctx := context.Background()
	// An example cannot skip itself.
	if _, err := c.Create(ctx, client.CreateRequest{}); client.CodeOf(err) == client.CodeUnsupported && os.Getenv("CI") == "" {
		fmt.Println("skipped the examples:", err)
		flag.Parse()
		check(flag.Set("test.skip", "Example"))
	}
	status := m.Run()
	left, err := c.List(ctx, client.ListOptions{})
	for _, s := range left {
		_, removeErr := c.Discard(ctx, s.ID)
		err = errors.Join(err, removeErr)
	}
	check(errors.Join(err, c.StopDaemon(ctx), os.RemoveAll(home)))
	os.Exit(status)
}

func TestAKeyGoesOnlyToItsURL(t *testing.T) {
	elsewhere := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("a redirect was followed") }))
	defer elsewhere.Close()
	var got string
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		got = r.URL.Path + " " + r.Header.Get("Authorization")
		http.Redirect(w, r, elsewhere.URL, http.StatusTemporaryRedirect)
	}))
	defer proxy.Close()
	t.Setenv("PADDOCK_URL", " "+proxy.URL+"/prefix/\r")
	t.Setenv("PADDOCK_KEY", "\uFEFFpdk_1\r\n")
	c, err := client.New(client.Config{})
	check(err)
	if _, err := c.Get(t.Context(), "box"); err == nil || got != "/prefix/v1/sandboxes/box Bearer pdk_1" {
		t.Errorf("got %q and %v", got, err)
	}
	for _, url := range []string{"localhost:7420", "ftp://localhost", "https://pdk_1@localhost", "http://localhost?key=pdk_1"} {
		if _, err := client.New(client.Config{URL: url}); err == nil || strings.Contains(err.Error(), "pdk_1") {
			t.Errorf("%s: got %v", url, err)
		}
	}
}

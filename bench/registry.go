package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"
)

// registry stands in for npm's. It has only the tarballs of one lockfile.
type registry struct {
	// files has, by the path of its URL, each tarball in the cache of the host's npm.
	files    map[string]string
	requests atomic.Int64
}

func (r *registry) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	r.requests.Add(1)
	if file, ok := r.files[request.URL.Path]; ok {
		http.ServeFile(w, request, file)
	} else {
		http.NotFound(w, request)
	}
}

// fetchPackages has the host's npm write a project's lockfile, and fill a new cache from its own registry.
func fetchPackages(ctx context.Context, project, cache string) error {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, "npm", "install", "--cache", cache, "--ignore-scripts", "--no-audit", "--no-fund", "--no-update-notifier",
		"--package-lock", "--omit-lockfile-registry-resolved=false", "--include=dev", "--fetch-retries=0", "--loglevel=error")
	cmd.Dir = project
	_, err := timed(cmd)
	return cmp.Or(err, os.RemoveAll(filepath.Join(project, "node_modules")))
}

// standIn points a lockfile at url, and returns what must be served there.
func standIn(lockfile, cache, url string) (*registry, error) {
	var lock struct {
		Packages map[string]struct{ Resolved, Integrity string }
	}
	text, err := os.ReadFile(lockfile)
	if err = cmp.Or(err, json.Unmarshal(text, &lock)); err != nil {
		return nil, err
	}
	r := &registry{files: make(map[string]string)}
	for place, p := range lock.Packages {
		if place == "" { // the project itself
			continue
		}
		algorithm, encoded, _ := strings.Cut(p.Integrity, "-")
		sum, err := base64.StdEncoding.DecodeString(encoded)
		if err != nil || len(sum) < 3 || p.Resolved == "" {
			return nil, fmt.Errorf("the lockfile has no address and hash of %s", place)
		}
		name := place[strings.LastIndex(place, "node_modules/")+len("node_modules/"):]
		address := "/" + name + "/-/" + path.Base(p.Resolved)
		text = bytes.ReplaceAll(text, []byte(`"`+p.Resolved+`"`), []byte(`"`+url+address+`"`))
		file := filepath.Join(cache, "_cacache", "content-v2", algorithm, hex.EncodeToString(sum[:1]), hex.EncodeToString(sum[1:2]), hex.EncodeToString(sum[2:]))
		if _, err := os.Stat(file); err == nil { // npm fetches none that is for another platform
			r.files[address] = file
		}
	}
	return r, os.WriteFile(lockfile, text, 0o644)
}

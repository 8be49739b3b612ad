package feature

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"pgregory.net/rapid"

	"github.com/paddock-sandbox/paddock/internal/devcontainer"
	"github.com/paddock-sandbox/paddock/internal/image"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/testenv/registry"
)

// The cases are the same on every run, unless -rapid.seed says otherwise.
func init() { _ = flag.Set("rapid.seed", "1") }

func TestAScriptGetsItsOptionsUsersAndEnvironment(t *testing.T) {
	r := newRig(t)
	r.local("tool", "\ufeff{ // a tool\r\n"+`"id": "tool", "containerEnv": {"ROOT": "/opt/${BASE}", "PATH": "${ROOT}/bin:$PATH", "ODD": "a\"b\\ '${NONE:-c}'"},
		"options": {"version": {"default": "latest"}, "2nd-name": {"type": "string", "enum": ["a"]}, "quick": {"type": "boolean", "default": true}},
	} // the end`, `printf '%s|' "$VERSION" "$_ND_NAME" "$QUICK" "$EXTRA" "$ROOT" "$_CONTAINER_USER" "$_CONTAINER_USER_HOME" "$_REMOTE_USER" "$_REMOTE_USER_HOME"`)
	wanted := []Wanted{{ID: "./tool", Options: map[string]string{"2nd-name": `"; $(exit 3) '`, "extra": "x"}}}
	img, err := r.install(r.resolve(wanted), "0:5")
	r.must(err)
	if want := `latest|"; $(exit 3) '|true|x|/opt/base|root|/root|0|/root|`; !slices.Equal(r.printed, []string{want}) {
		t.Errorf("got %q, want %q", r.printed, want)
	}
	if want := []string{"BASE=base", "ROOT=/opt/base", "PATH=/opt/base/bin:" + defaultPath, `ODD=a"b\ 'c'`}; !slices.Equal(img.Config.Config.Env, want) {
		t.Errorf("got %q", img.Config.Config.Env)
	}
	if len(r.notices) != 2 || !strings.Contains(r.notices[0], `one of ["a"]`) || !strings.Contains(r.notices[1], `no option "extra"`) {
		t.Errorf("got %q", r.notices)
	}
	if again, err := r.install(r.resolve(wanted), "0:5"); err != nil || again.ID != img.ID || len(r.printed) != 1 {
		t.Errorf("it ran again: %v", err)
	}
	r.write("tool/"+installScript, "echo broken; exit 7")
	if _, err := r.install(r.resolve(wanted), "0:5"); err == nil || !strings.Contains(err.Error(), "Feature ./tool") || !strings.Contains(err.Error(), "broken") {
		t.Errorf("got %v", err)
	}
}

func TestFeaturesFromARegistry(t *testing.T) {
	r, server := newRig(t), registry.Start(t)
	push := func(name, rest string) string {
		id, _, _ := strings.Cut(name, ":")
		return server.PushFeature(t, "f/"+name, map[string]string{metadataFile: fmt.Sprintf(`{"id": %q, %s}`, id, rest), installScript: "cat lib/name", "lib/name": id})
	}
	zlib := push("zlib:1", `"legacyIds": ["libz"]`)
	app := push("app:1", fmt.Sprintf(`"dependsOn": {%q: {}}`, zlib))
	after := push("after:1", fmt.Sprintf(`"installsAfter": ["%s/f/libz", "%[1]s/f/absent"]`, server.Host))
	asked := false
	r.Builder.Remote = image.Remote{Transport: server.Transport(), Login: func(string) (sandbox.Login, bool) {
		if !asked {
			return sandbox.Login{}, false
		}
		return sandbox.Login{Username: server.User, Password: server.Password}, true
	}}
	if blamed := r.refuses(app, "Feature "+app); blamed != server.Host {
		t.Errorf("got %q", blamed)
	}
	asked = true
	r.refuses(server.Host+"/f/absent:1", "absent")
	img, err := r.install(r.resolve(ids(app+" "+after)), "")
	if r.must(err); strings.Join(r.printed, " ") != "zlib after app" {
		t.Errorf("got %q", r.printed)
	}
	gets := server.BlobGets()
	if again, err := r.install(r.resolve(ids(app+" "+after)), ""); err != nil || again.ID != img.ID || server.BlobGets() != gets {
		t.Errorf("it was not cached: %v", err)
	}

	r.write("devcontainer-lock.json", fmt.Sprintf(`{"features": {%q: {"integrity": %q}}}`, zlib, r.resolve(ids(zlib))[0].content.digest))
	push("zlib:1", `"version": "moved"`)
	r.Builder.Remote.Fresh = true
	if f := r.resolve(ids(zlib))[0]; !bytes.Contains(f.Metadata, []byte("libz")) {
		t.Errorf("the lock file gave %s", f.Metadata)
	}
}

func TestFeaturesFromAURL(t *testing.T) {
	r := newRig(t)
	pack := func(files ...registry.File) []byte {
		var packed bytes.Buffer
		w := gzip.NewWriter(&packed)
		_, err := w.Write(registry.Tar(t, files...))
		r.must(errors.Join(err, w.Close()))
		return packed.Bytes()
	}
	metadata, script := registry.File{Name: "./" + metadataFile, Text: `{"id": "web"}`}, registry.File{Name: installScript, Text: "echo web"}
	implied := []registry.File{metadata, script}
	for i := range maxEntries/maxDepth + 1 {
		implied = append(implied, registry.File{Name: fmt.Sprint(i, strings.Repeat("/d", maxDepth))})
	}
	served := map[string][]byte{"/good": pack(metadata, script), "/page": []byte("<html>"), "/bare": pack(script),
		"/many":    pack(slices.Repeat([]registry.File{{Name: "d/"}}, maxEntries+1)...),
		"/deep":    pack(metadata, script, registry.File{Name: strings.Repeat("d/", maxDepth+1)}),
		"/implied": pack(implied...),
		"/escape":  pack(metadata, script, registry.File{Name: "up", Link: r.code}, registry.File{Name: "up/escaped"})}
	var gets atomic.Int32
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if gets.Add(1); request.URL.Path == "/plain" {
			http.Redirect(w, request, "http://"+request.Host+"/good", http.StatusFound)
		} else if served[request.URL.Path] == nil {
			w.WriteHeader(http.StatusNotFound)
		}
		_, _ = w.Write(served[request.URL.Path])
	}))
	defer server.Close()
	r.Builder.Web = server.Client()
	good := server.URL + "/good"
	for range 2 {
		_, err := r.install(r.resolve(ids(good)), "")
		if r.must(err); gets.Load() != 1 || !slices.Equal(r.printed, []string{"web"}) {
			t.Errorf("got %q from %d requests", r.printed, gets.Load())
		}
	}
	for name, cause := range map[string]string{"/none": "404", "/page": "not a Feature's tarball", "/bare": "lacks", "/many": "more than",
		"/deep": "nests", "/implied": "more than", "/plain": "stays on https"} {
		r.refuses(server.URL+name, cause)
	}
	_, err := r.install(r.resolve(ids(server.URL+"/escape")), "")
	if _, escaped := r.Files.Lstat("escaped"); sandbox.CodeOf(err) != sandbox.Invalid || escaped == nil {
		t.Errorf("got %v", err)
	}
	const lock = `{"features": {%q: {"integrity": "sha256:%x"}}}`
	r.write("devcontainer-lock.json", fmt.Sprintf(lock, good, sha256.Sum256(served["/good"])))
	r.resolve(ids(good))
	r.write("devcontainer-lock.json", fmt.Sprintf(lock, good, sha256.Sum256(nil)))
	r.refuses(good, "the lock file has")
}

func TestOrder(t *testing.T) {
	r := newRig(t)
	for name, rest := range map[string]string{"a": `"installsAfter": ["./c"]`, "b": `"dependsOn": {"./e": {"v": 1}}`, "c": `"dependsOn": {"./e/": {"v": "1"}}`,
		"d": "", "e": `"options": {"v": {}}`, "x": `"dependsOn": {"./y": {}}`, "y": `"installsAfter": ["./x"]`} {
		r.local(name, fmt.Sprintf(`{"id": %q, %s}`, name, rest), "")
	}
	for _, c := range [][3]string{
		{"./d ./a", "", "a d"},
		{"./a ./b ./c ./d", "", "d e1 b c a"},
		{"./a ./b ./c ./d", "./a ./c ./e", "e1 c a b d"},
		{"./e ./b", "", "e1 e b"},
	} {
		if got := names(r.resolve(ids(c[0]), strings.Fields(c[1])...)); got != c[2] {
			t.Errorf("%q: got %s", c, got)
		}
	}
	r.refuses("./d ./x", "./x after ./y after ./x")
	if r.resolve(ids("./d"), "./a"); len(r.notices) != 1 {
		t.Errorf("got %q", r.notices)
	}
	if tags := []string{":1", ":1.9", ":1.10", ":2", ":latest"}; !slices.IsSortedFunc(tags, compareTags) {
		t.Error("tags are not sorted by age")
	}
}

func TestNoOverrideBreaksADependency(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var all []*Feature
		written := rapid.Permutation(strings.Fields("./a ./b ./c ./d ./e")).Draw(t, "ids")
		for _, id := range written {
			needs := slices.DeleteFunc(slices.Clone(all), func(*Feature) bool { return rapid.Bool().Draw(t, "free") })
			all = append(all, &Feature{ID: id, needs: needs, content: &content{FeatureRef: devcontainer.FeatureRef{Origin: devcontainer.InCode, Resource: id[2:]}}})
		}
		ordered, err := Tools{}.order(all, rapid.SliceOf(rapid.SampledFrom(written)).Draw(t, "override"))
		if err != nil || len(ordered) != len(all) {
			t.Fatal(ordered, err)
		}
		for i, f := range ordered {
			for _, needed := range f.needs {
				if !slices.ContainsFunc(ordered[:i], func(f Feature) bool { return f.ID == needed.ID }) {
					t.Fatalf("%s comes before %s", f.ID, needed.ID)
				}
			}
		}
	})
}

func TestMistakesAreNamed(t *testing.T) {
	r := newRig(t)
	r.refuses("./absent", "no file")
	r.write("bare/"+metadataFile, "{}")
	r.refuses("./bare", installScript)
	for text, cause := range map[string]string{
		"{\n \"id\": x}": ".devcontainer/f/devcontainer-feature.json:2:8: ", "{\n \"installsAfter\": \"a\"}": ":2:19: installsAfter has a JSON string; give a list",
		"[]": "not an object", `{"dependsOn": {"./a": [1]}}`: "dependsOn", strings.Repeat("[", 1000): "nested",
	} {
		r.local("f", text, "")
		r.refuses("./f", cause)
	}
	doubling := `"V0": "xx"`
	for i := 1; i < 60; i++ {
		doubling += fmt.Sprintf(`, "V%d": "$V%d$V%[2]d"`, i, i-1)
	}
	for env, cause := range map[string]string{doubling: "larger than", `"A": "${B"`: "cannot be read", `"A": "${BASE//?/$BASE}"`: "replaces", `"A=": ""`: "without ="} {
		r.local("f", `{"containerEnv": {`+env+`}}`, "")
		if _, err := r.install(r.resolve(ids("./f")), ""); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%.40s: got %v", env, err)
		}
	}
}

func FuzzMetadata(f *testing.F) {
	f.Add([]byte(`{"id": "a", /* c */ "options": {"o": {"default": 1, "enum": [null]}}, "dependsOn": {"./b": "1", "c": true}, "containerEnv": {"A": "b"},}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		m, err := parseMetadata("f", data)
		if err == nil && !json.Valid(m.standard) || err != nil && sandbox.CodeOf(err) != sandbox.Invalid {
			t.Errorf("got %q, %v", m.standard, err)
		}
	})
}

func TestAFeatureSavedOnWindows(t *testing.T) {
	r := newRig(t)
	r.local("f", "// caf\xe9\r\n{}", "\ufeff#!/bin/sh\r\n. ./lib.sh\r\n./tool\r\nwc -c <data\r\n")
	r.write("f/lib.sh", "export A=1\r\n")
	r.write("f/tool", "#!/bin/sh\r\necho \"[$A]\"\r\n")
	r.write("f/data", "a\r\n")
	_, err := r.install(r.resolve(ids("./f")), "")
	if r.must(err); !slices.Equal(r.printed, []string{"[1]\n3"}) {
		t.Errorf("got %q", r.printed)
	}
}

package checkout

import (
	"bytes"
	"encoding/json"
	"path/filepath"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/testenv"
)

func snapshotOf(t testing.TB, dir string, o Options) Snapshot {
	t.Helper()
	source, err := Find(t.Context(), dir)
	must(t, err)
	o.Scratch = testenv.Dir(t)
	s, err := source.Snapshot(t.Context(), o)
	must(t, err)
	return s
}

func parcelOf(t testing.TB, s Snapshot, held ...Held) []byte {
	t.Helper()
	var parcel bytes.Buffer
	must(t, s.Send(t.Context(), &parcel, held, testenv.Dir(t)))
	return parcel.Bytes()
}

// withAbout returns a parcel whose description has been altered.
func withAbout(t testing.TB, parcel []byte, alter func(*manifest)) []byte {
	var about manifest
	r, err := openParcel(bytes.NewReader(parcel), &about)
	must(t, err)
	alter(&about)
	var out bytes.Buffer
	w, err := newParcel(&out, about, "")
	for header, end := r.Next(); end == nil; header, end = r.Next() {
		must(t, err, w.add(header.Name, header.Size, r))
	}
	must(t, w.Close())
	return out.Bytes()
}

func TestUnsoundParcelsAreRefused(t *testing.T) {
	t.Parallel()
	s := snapshotOf(t, testenv.NewFullRepo(t).Dir, Options{Carry: []string{".env"}})
	good := parcelOf(t, s)
	receive := func(parcel []byte) error {
		_, err := Receive(t.Context(), bytes.NewReader(parcel), testenv.Dir(t), Snapshot{})
		return err
	}
	must(t, receive(withAbout(t, good, func(*manifest) {})))
	for name, parcel := range map[string][]byte{
		"empty": nil, "garbage": []byte("garbage"), "cut short": good[:len(good)/2],
		"objects left out": parcelOf(t, s, Held{Tips: []string{s.Parts[0].Head}}),
		"newer":            withAbout(t, good, func(m *manifest) { m.Version++ }),
		"no repository":    withAbout(t, good, func(m *manifest) { m.Parts = nil }),
		"an option":        withAbout(t, good, func(m *manifest) { m.Parts[0].Head = "--all" }),
		"another tree":     withAbout(t, good, func(m *manifest) { m.Parts[0].Tree = m.Parts[1].Tree }),
		"escaping path":    withAbout(t, good, func(m *manifest) { m.Parts[1].Path = "../x" }),
		"escaping name":    withAbout(t, good, func(m *manifest) { m.Parts[1].Names = []string{"../../../x"} }),
		"no name":          withAbout(t, good, func(m *manifest) { m.Parts[1].Names = nil }),
		"orphan":           withAbout(t, good, func(m *manifest) { m.Parts[1].Names = []string{"..", "x"} }),
		"escaping subdir":  withAbout(t, good, func(m *manifest) { m.Subdir = "../x" }),
		"escaping ref":     withAbout(t, good, func(m *manifest) { m.Parts[0].Refs["refs/../x"] = m.Parts[0].Head }),
	} {
		if err := receive(parcel); sandbox.CodeOf(err) != sandbox.Invalid {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func FuzzAbout(f *testing.F) {
	id := strings.Repeat("a", 40)
	repo := `"baseline":"` + id + `","tree":"` + id + `"`
	f.Add(`{"version":1,"format":"sha1","parts":[{` + repo + `},{"path":"a/b","names":["x/y"],` + repo + `},{"path":"a/b/c","names":["x/y","z"],` + repo + `}]}`)
	f.Fuzz(func(t *testing.T, text string) {
		var about manifest
		if json.Unmarshal([]byte(text), &about) != nil || about.check() != nil {
			return
		}
		for _, p := range about.Parts[1:] {
			if !filepath.IsLocal(p.Path) || !strings.HasPrefix(p.Within(), "modules/") {
				t.Errorf("accepted %+v", p.Repo)
			}
		}
	})
}

func TestAddresses(t *testing.T) {
	for _, c := range [][3]string{
		{"https://host/org/app.git", "../lib.git", "https://host/org/lib.git"}, {"https://host/app", "../../../x", "https://host/x"},
		{"git@host:org/app", "../lib", "git@host:org/lib"}, {"git@host:app", "../../x", ""}, {"ssh://git@host:22/app/", "./lib", "ssh://git@host:22/app/lib"},
	} {
		equal(t, c[0]+" with "+c[1], relativeURL(c[0], c[1]), c[2])
	}
	for address, want := range map[string]bool{
		"https://HOST/x": true, "git@host:org/x": true, "ssh://git@host:2222/x": true, "http://host:8080/x": false, "ssh://host#@other/x": false, "https://host\\@other/x": false,
		"ssh://host%40other/x": false, "https://host.other/x": false, "file:///etc": false, "/etc": false, "host::x": false, "-oProxyCommand=x@host:y": false,
	} {
		equal(t, "whether "+address+" is on the same server", sameSite(address, "ssh://git@host:2222/app"), want)
	}
	equal(t, "a redacted text", Redact("from HTTPS://me:p@ss@host/a@b, and git@host:c"), "from HTTPS://host/a@b, and git@host:c")
	for ref, want := range map[string]string{"pull/1": "refs/pull/1/head", "refs/pull/1/merge": "refs/pull/1/merge", "merge-requests/2/head": "refs/merge-requests/2/head", "pull/x": "pull/x"} {
		equal(t, ref, wholeRef(ref), want)
	}
}

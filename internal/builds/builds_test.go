package builds

import (
	"archive/tar"
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/access"
	"github.com/paddock-sandbox/paddock/internal/blueprint"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

func TestAProjectsBuildsAreBounded(t *testing.T) {
	var l Ledger
	reserve := func(project string) *Build {
		return l.Reserve(access.Caller{Project: project}, sandbox.Label{Series: "app"}, sandbox.Limits{})
	}
	abandoned := reserve("one")
	var last *Build
	for range maxStarted {
		if last = reserve("one"); l.Queue(last) != nil {
			t.Fatal("one within the limit is refused")
		}
	}
	if err := l.Queue(reserve("one")); sandbox.CodeOf(err) != sandbox.QuotaExceeded || l.Queue(reserve("two")) != nil {
		t.Errorf("one over the limit gives %v, or another project is held to it", err)
	}
	last.End(nil)
	for range 2 * maxKept {
		reserve("one")
	}
	if n := len(l.Of("one", "app")); n != maxStarted+maxKept || l.Queue(abandoned) == nil || l.Queue(reserve("one")) != nil {
		t.Errorf("%d are kept, or the wrong one can start", n)
	}
}

func TestALongBuildOutlastsTheShortOnesBesideIt(t *testing.T) {
	var l Ledger
	c := access.Caller{Project: "one"}
	long := l.Reserve(c, sandbox.Label{Series: "long"}, sandbox.Limits{})
	long.Reach(1)
	for range maxKept {
		l.Reserve(c, sandbox.Label{Series: "short"}, sandbox.Limits{}).End(nil)
	}
	long.End(io.EOF)
	if long, short := len(l.Of("one", "long")), len(l.Of("one", "short")); long != 1 || short != maxKept-1 {
		t.Errorf("%d long and %d short ones are kept", long, short)
	}
}

func TestUploadsMakeWayUnlessHeld(t *testing.T) {
	dir, c := t.TempDir(), access.Caller{Project: "one", KeyID: "key"}
	f := Files{NewPath: func() string { return filepath.Join(dir, sandbox.NewID()) }}
	var archive bytes.Buffer
	if w := tar.NewWriter(&archive); w.WriteHeader(&tar.Header{Name: "file"}) != nil || w.Close() != nil {
		t.Fatal("cannot pack")
	}
	add := func(name string) {
		if err := f.Add(c, name, bytes.NewReader(archive.Bytes()), func(w io.Writer) io.Writer { return w }); err != nil {
			t.Fatal(err)
		}
	}
	add("held")
	held, release, err := f.Hold(c, []blueprint.Step{{Copy: &blueprint.Copy{Files: "held"}}})
	if err != nil {
		t.Fatal(err)
	}
	add("held")
	for i := range maxUploads + 1 {
		add(fmt.Sprint(i))
	}
	if _, err := os.Stat(held["held"].Path); err != nil || f.Has(c, "0") || !f.Has(c, "1") {
		t.Errorf("the wrong ones are deleted: %v", err)
	}
	release()
	err = f.Trim()
	if left, _ := os.ReadDir(dir); err != nil || len(left) != maxUploads {
		t.Errorf("%d are left: %v", len(left), err)
	}
}

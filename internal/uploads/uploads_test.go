package uploads

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/internal/checkout"
	"github.com/paddock-sandbox/paddock/internal/testenv"
)

func TestUploadsLastAsLongAsTheManualSays(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	repo, dir := testenv.NewRepo(t, map[string]string{".gitignore": ".env\n"}), testenv.Dir(t)
	repo.Write(".env", "secret")
	source, err := checkout.Find(t.Context(), repo.Dir)
	must(err)
	snapshot, err := source.Snapshot(t.Context(), checkout.Options{Carry: []string{".env"}, Scratch: testenv.Dir(t)})
	must(err)
	s, err := Open(dir)
	must(err)
	var all [2]Upload
	for i := range all { // the second builds on the first
		var parcel bytes.Buffer
		must(snapshot.Send(t.Context(), &parcel, all[0].Held(), testenv.Dir(t)))
		all[i], err = s.Add(t.Context(), "project", "source", all[0].ID, &parcel)
		must(err)
	}
	must(os.Mkdir(filepath.Join(dir, "unfinished"), 0o700))
	s, err = Open(dir)
	must(err)
	after := func(age time.Duration) string {
		for i := range s.all {
			s.all[i].CreatedAt = time.Now().Add(-age)
		}
		must(s.Trim())
		kept, _ := filepath.Glob(dir + "/*")
		carried, _ := filepath.Glob(checkout.CarriedFile(dir + "/*"))
		_, done, err := s.Use("project", all[1].ID)
		done()
		return fmt.Sprintf("%d kept, %d with secrets, usable: %v", len(kept), len(carried), err == nil)
	}
	expect := func(age time.Duration, want string) {
		t.Helper()
		if got := after(age); got != want {
			t.Errorf("after %v: %s, want %s", age, got, want)
		}
	}
	expect(time.Minute, "2 kept, 2 with secrets, usable: true")
	_, done, err := s.Use("project", all[0].ID)
	must(err)
	expect(2*time.Hour, "2 kept, 1 with secrets, usable: false")
	done()
	expect(2*time.Hour, "1 kept, 0 with secrets, usable: false")
	repo.Git("--git-dir", all[1].Snapshot.Parts[0].GitDir, "fsck")
	expect(8*24*time.Hour, "0 kept, 0 with secrets, usable: false")
}

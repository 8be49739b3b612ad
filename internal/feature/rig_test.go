package feature

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/buildfiles"
	"github.com/paddock-sandbox/paddock/internal/dockerfile"
	"github.com/paddock-sandbox/paddock/internal/image"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// rig has a real store and builder. Its only transports are those that a test gives it, to its own servers.
type rig struct {
	*testing.T
	Tools
	code    string
	notices []string
	// printed has what each script did.
	printed []string
}

func newRig(t *testing.T) *rig {
	t.Parallel()
	r := &rig{T: t, code: t.TempDir()}
	store, err := image.Open(filepath.Join(t.TempDir(), "store"))
	r.must(err)
	r.Files, err = buildfiles.FromDir(r.code)
	r.must(err)
	r.Builder = &dockerfile.Builder{Lease: store.Lease("p"), Scratch: t.TempDir(), Sandbox: r.sandbox}
	r.Dir, r.Notice = ".devcontainer", func(text string) { r.notices = append(r.notices, text) }
	t.Cleanup(func() {
		r.must(r.Builder.Close())
		r.must(r.Files.Close())
		r.Builder.Lease.Release()
	})
	return r
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

// sandbox runs the tests' own scripts in place, and reports one new file.
func (r *rig) sandbox(ctx context.Context, job dockerfile.Job) error {
	if len(job.Mounts) != 1 || job.Mounts[0].Target != job.Dir || job.User != "0:0" {
		return fmt.Errorf("got the job %+v", job)
	}
	cmd := exec.CommandContext(ctx, job.Argv[0], job.Argv[1:]...)
	cmd.Dir = job.Mounts[0].Source
	for name, value := range job.Env {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	out, err := cmd.CombinedOutput()
	if r.printed = append(r.printed, strings.TrimSpace(string(out))); err != nil {
		return sandbox.Errorf(sandbox.Invalid, "%v: %s", err, out)
	}
	var export bytes.Buffer
	w := tar.NewWriter(&export)
	r.must(w.WriteHeader(&tar.Header{Name: fmt.Sprint("made", len(r.printed)), Mode: 0o644}))
	r.must(w.Close())
	return job.Changes(&export)
}

func (r *rig) write(name, text string) {
	name = filepath.Join(r.code, r.Dir, name)
	r.must(os.MkdirAll(filepath.Dir(name), 0o755))
	r.must(os.WriteFile(name, []byte(text), 0o644))
}

func (r *rig) local(name, metadata, script string) {
	r.write(name+"/"+metadataFile, metadata)
	r.write(name+"/"+installScript, script)
}

func ids(text string) (wanted []Wanted) {
	for id := range strings.FieldsSeq(text) {
		wanted = append(wanted, Wanted{ID: id})
	}
	return wanted
}

func (r *rig) resolve(wanted []Wanted, override ...string) []Feature {
	r.Helper()
	features, err := Resolve(r.Context(), r.Tools, wanted, override)
	r.must(err)
	return features
}

// refuses returns the registry that the error blames, if any.
func (r *rig) refuses(id, cause string) (registry string) {
	r.Helper()
	_, err := Resolve(r.Context(), r.Tools, ids(id), nil)
	if err == nil || sandbox.CodeOf(err) == sandbox.Internal || !strings.Contains(err.Error(), cause) {
		r.Errorf("%s: got %v, want %q", id, err, cause)
	}
	if e, ok := errors.AsType[*sandbox.Error](err); ok {
		return e.Registry
	}
	return ""
}

func (r *rig) install(features []Feature, remoteUser string) (image.Image, error) {
	var config image.Config
	config.RootFS.Type, config.Config.Env = "layers", []string{"BASE=base"}
	base, err := r.Builder.Lease.Put(config)
	r.must(err)
	return Install(r.Context(), r.Tools, base, features, "", remoteUser)
}

func names(features []Feature) string {
	var all []string
	for _, f := range features {
		all = append(all, f.Name+f.Options["v"])
	}
	return strings.Join(all, " ")
}

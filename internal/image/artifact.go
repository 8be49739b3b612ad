package image

import (
	"context"
	"io"
	"os"

	"github.com/distribution/reference"

	"github.com/paddock-sandbox/paddock/internal/fstree"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// Artifact is something in a registry that is not an image, such as a devcontainer Feature.
type Artifact struct {
	// Digest and Annotations are its manifest's.
	Digest      string
	Annotations map[string]string
	// Blob is the host path of its first layer, as it was sent.
	Blob string
}

// artifactRecord is a stored format.
type artifactRecord struct {
	Digest      string            `json:"digest"`
	Annotations map[string]string `json:"annotations,omitempty"`
	// Blob is a digest.
	Blob string          `json:"blob"`
	Host sandbox.HostUse `json:"host"`
}

// PullArtifact is to an artifact what Pull is to an image.
func (l *Lease) PullArtifact(ctx context.Context, ref string, r Remote) (Artifact, error) {
	named, err := parseReference(ref)
	if err != nil {
		return Artifact{}, err
	}
	name := reference.FamiliarString(named)
	path := l.hold(l.home, artifactsDir, hashOf(name))
	if a, ok := l.reuseArtifact(path, r); ok {
		return a, nil
	}
	unlock, err := l.store.lock(ctx, path, "another pull of "+name)
	if err != nil {
		return Artifact{}, err
	}
	defer unlock()
	if a, ok := l.reuseArtifact(path, r); ok {
		return a, nil
	}
	sandbox.Report(ctx, sandbox.Progress{Text: "pulling " + name})
	record, err := l.fetchArtifact(ctx, named, r)
	if err != nil {
		return Artifact{}, because("cannot pull "+name, err)
	}
	return l.artifact(record), writeRecord(l.store, path, record, false)
}

func (l *Lease) artifact(record artifactRecord) Artifact {
	return Artifact{Digest: record.Digest, Annotations: record.Annotations, Blob: l.hold(blobsDir, fileOf(record.Blob))}
}

func (l *Lease) reuseArtifact(path string, r Remote) (Artifact, bool) {
	record, err := fstree.ReadJSON[artifactRecord](path)
	if err != nil || r.Fresh || r.may(Name{Host: record.Host}) != nil {
		return Artifact{}, false
	}
	_ = touch(path) // at worst it is collected early
	a := l.artifact(record)
	return a, fstree.Exists(a.Blob)
}

func (l *Lease) fetchArtifact(ctx context.Context, ref reference.Named, r Remote) (artifactRecord, error) {
	repo, err := l.store.connect(ctx, ref, r)
	if err != nil {
		return artifactRecord{}, err
	}
	m, err := repo.manifest(ctx)
	if err != nil {
		return artifactRecord{}, err
	}
	if len(m.Layers) == 0 || m.Layers[0].Size > maxArtifact {
		return artifactRecord{}, sandbox.Errorf(sandbox.Invalid, "it must have a layer, of up to %s; check its name", sandbox.FormatSize(maxArtifact))
	}
	blob, file := m.Layers[0], l.store.temp()
	defer os.Remove(file) //nolint:errcheck // it is gone if it was kept
	err = repo.download(ctx, blob, file, func(r io.Reader) error {
		_, err := io.Copy(io.Discard, r)
		return err
	})
	if err == nil {
		err = keep(file, l.hold(blobsDir, fileOf(string(blob.Digest))))
	}
	return artifactRecord{Digest: m.digest, Annotations: m.Annotations, Blob: string(blob.Digest), Host: r.Host}, err
}

// Package image keeps OCI images.
package image

import (
	"context"
	"errors"
	"io"
	"net/http"
	"time"

	dockerspec "github.com/moby/docker-image-spec/specs-go/v1"

	"github.com/paddock-sandbox/paddock/internal/image/tree"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

type Config = dockerspec.DockerOCIImage
type Image struct {
	ID     string
	Config Config
	Bytes  int64
}
type Layer struct {
	DiffID string
	Bytes  int64
}
type Remote struct {
	Transport http.RoundTripper
	Login     func(registry string) (sandbox.Login, bool)
	Fresh     bool
	Host      sandbox.HostUse
	May       func(sandbox.HostUse) error
}
type Artifact struct {
	Digest      string
	Annotations map[string]string
	Blob        string
}
type Name struct {
	Name, Image, Project string
	Source               string
	Bytes                int64
	Host                 sandbox.HostUse
	CreatedAt, UsedAt    time.Time
}
type Store struct{}
type Lease struct{}

const (
	Pulled   = "pulled"
	Imported = "imported"
	Built    = "built"
)

var errPending = errors.ErrUnsupported

func Canonical(name string) (string, error)  { return "", errPending }
func Open(dir string) (*Store, error)        { return &Store{}, nil }
func (s *Store) Lease(project string) *Lease { return &Lease{} }
func (l *Lease) Release()                    {}
func (l *Lease) Pull(ctx context.Context, ref string, r Remote) (Image, error) {
	return Image{}, errPending
}
func (l *Lease) PullArtifact(ctx context.Context, ref string, r Remote) (Artifact, error) {
	return Artifact{}, errPending
}
func (l *Lease) Import(ctx context.Context, archive io.Reader, tag string) (Image, []string, error) {
	return Image{}, nil, errPending
}
func (l *Lease) AddLayer(ctx context.Context, write func(io.Writer) error) (Layer, error) {
	return Layer{}, errPending
}
func (l *Lease) Put(c Config) (Image, error)                             { return Image{}, errPending }
func (l *Lease) Get(id string) (Image, error)                            { return Image{}, errPending }
func (l *Lease) SetName(n Name) error                                    { return errPending }
func (l *Lease) Find(name string) (Name, bool)                           { return Name{}, false }
func (l *Lease) RemoveName(name string) error                            { return errPending }
func (s *Store) Names(project string) []Name                             { return nil }
func (l *Lease) Step(key string) ([]byte, []Layer, bool)                 { return nil, nil, false }
func (l *Lease) PutStep(key string, value []byte, layers ...Layer) error { return errPending }
func (l *Lease) CacheDir(ctx context.Context, key string) (string, func(), error) {
	return "", nil, errPending
}
func (l *Lease) Tree(ctx context.Context, img Image) (*tree.Tree, error) { return nil, errPending }
func (l *Lease) LayerPath(diffID string) string                          { return "" }
func (l *Lease) Facts(ctx context.Context, img Image) (tree.Facts, error) {
	return tree.Facts{}, errPending
}
func (l *Lease) Disk(ctx context.Context, img Image) (string, error)  { return "", errPending }
func (l *Lease) Dir(ctx context.Context, img Image) (string, error)   { return "", errPending }
func (s *Store) Collect(inUse []string, now time.Time) (int64, error) { return 0, errPending }

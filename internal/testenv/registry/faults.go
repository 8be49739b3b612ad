package registry

import (
	"context"
	"io"
	"net/http"
	"path"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
)

// Interceptor answers a request itself, or passes it to the registry.
type Interceptor func(w http.ResponseWriter, req *http.Request, registry http.Handler)

// Intercept has i see every request from now on. nil ends that.
func (r *Registry) Intercept(i Interceptor) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.intercept = i
}

func (r *Registry) front(registry http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		r.mu.Lock()
		intercept := r.intercept
		r.mu.Unlock()
		if intercept == nil {
			registry.ServeHTTP(w, req)
		} else {
			intercept(w, req, registry)
		}
	})
}

// BlobGets returns how many downloads of blobs have begun. An image's configuration is a blob too.
func (r *Registry) BlobGets() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.blobGets
}

// BlobBytes returns how much of blobs has been sent.
func (r *Registry) BlobBytes() int64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.blobBytes
}

type fault struct {
	corrupt bool
	after   int64
	// stalled is nil if the connection is to be cut at once.
	stalled chan struct{}
}

func (r *Registry) inject(blob v1.Hash, f *fault) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.faults[blob] = f
}

// Cut ends the next download of a blob after so many bytes.
func (r *Registry) Cut(blob v1.Hash, after int64) { r.inject(blob, &fault{after: after}) }

// Stall has the next download of a blob stop after so many bytes, close the channel, and wait until its client has gone.
func (r *Registry) Stall(blob v1.Hash, after int64) <-chan struct{} {
	stalled := make(chan struct{})
	r.inject(blob, &fault{after: after, stalled: stalled})
	return stalled
}

// Corrupt changes the last byte of every download of a blob, until mend is called.
func (r *Registry) Corrupt(blob v1.Hash) (mend func()) {
	r.inject(blob, &fault{corrupt: true})
	return func() { r.inject(blob, nil) }
}

func (r *Registry) watch(resp *http.Response) error {
	req := resp.Request
	digest, err := v1.NewHash(path.Base(req.URL.Path))
	if err == nil && req.Method == http.MethodGet && strings.Contains(req.URL.Path, "/blobs/") && resp.StatusCode < http.StatusMultipleChoices {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.blobGets++
		f := r.faults[digest]
		if f != nil && !f.corrupt {
			delete(r.faults, digest)
		}
		resp.Body = &download{ReadCloser: resp.Body, ctx: req.Context(), registry: r, fault: f, size: resp.ContentLength}
	}
	return nil
}

type download struct {
	io.ReadCloser
	ctx        context.Context
	registry   *Registry
	fault      *fault
	sent, size int64
}

func (d *download) Read(p []byte) (int, error) {
	f := d.fault
	if f != nil && !f.corrupt {
		if d.sent == f.after {
			if f.stalled != nil {
				close(f.stalled)
				<-d.ctx.Done()
			}
			return 0, io.ErrUnexpectedEOF
		}
		p = p[:min(int64(len(p)), f.after-d.sent)]
	}
	n, err := d.ReadCloser.Read(p)
	if d.sent += int64(n); f != nil && f.corrupt && n > 0 && d.sent == d.size {
		p[n-1] ^= 0xff
	}
	d.registry.mu.Lock()
	defer d.registry.mu.Unlock()
	d.registry.blobBytes += int64(n)
	return n, err
}

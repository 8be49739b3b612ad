package image

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
	oci "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

const (
	// maxBreaks is how often one download may be taken up again, however much each try brings.
	maxBreaks      = 100
	reportInterval = 100 * time.Millisecond
)

// download reads a blob: first what an earlier try left in a file, and then the rest from the registry, which it adds to the file.
// It ends with io.EOF only if the whole has the right digest.
type download struct {
	ctx  context.Context
	repo *repository
	blob oci.Descriptor
	file *os.File
	hash hash.Hash
	body io.ReadCloser
	// had is how much the file began with, done how much has been read, and room how far it may go before the next look at the disk.
	had, done, room int64
	// failures counts those since the last byte came, and breaks all.
	failures, breaks int
	reported         time.Time
	// err ends every later read.
	err error
}

// download has use read a blob. The file at partial keeps the bytes that have come, unless they prove wrong.
func (r *repository) download(ctx context.Context, blob oci.Descriptor, partial string, use func(io.Reader) error) error {
	if err := os.MkdirAll(filepath.Dir(partial), 0o711); err != nil {
		return err
	}
	f, err := os.OpenFile(partial, os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer f.Close()
	had, err := f.Seek(0, io.SeekEnd)
	if err != nil {
		return err
	}
	for {
		d := &download{ctx: ctx, repo: r, blob: blob, file: f, hash: sha256.New(), had: had}
		err := use(d)
		d.hangUp()
		if d.err != nil && !errors.Is(d.err, io.EOF) {
			err = d.err // which is the cause of whatever use made of it
		}
		if sandbox.CodeOf(err) != sandbox.Invalid {
			return err
		}
		if f.Truncate(0) != nil || had == 0 {
			return err
		}
		had = 0 // the fault may lie in what a crash left
	}
}

func (d *download) Read(p []byte) (n int, _ error) {
	for n == 0 && d.err == nil && len(p) > 0 {
		p = p[:min(int64(len(p)), d.blob.Size-d.done)]
		switch {
		case d.done == d.blob.Size:
			d.err = d.finish()
		case d.done < d.had:
			if n, d.err = d.file.ReadAt(p[:min(int64(len(p)), d.had-d.done)], d.done); errors.Is(d.err, io.EOF) {
				d.err = corrupt("the download of %s was deleted meanwhile", short(string(d.blob.Digest)))
			}
		default:
			n, d.err = d.receive(p)
		}
		d.hash.Write(p[:n])
		d.done += int64(n)
	}
	if n > 0 && (d.done == d.blob.Size || time.Since(d.reported) >= reportInterval) {
		d.reported = time.Now()
		id := short(string(d.blob.Digest))
		sandbox.Report(d.ctx, sandbox.Progress{Text: "downloading " + id, ID: id, Done: d.done, Total: d.blob.Size})
	}
	return n, d.err
}

func (d *download) finish() error {
	if digestPrefix+hex.EncodeToString(d.hash.Sum(nil)) != string(d.blob.Digest) || d.had > d.blob.Size {
		return corrupt("blob %s does not match its digest", short(string(d.blob.Digest)))
	}
	return io.EOF
}

// receive returns neither bytes nor an error if it is worth trying again.
func (d *download) receive(p []byte) (n int, err error) {
	if d.done >= d.room {
		d.room = d.done + roomStep
		if err := d.repo.store.needRoom(roomStep); err != nil {
			return 0, err
		}
	}
	if d.body == nil {
		err = d.request()
	}
	if err == nil {
		n, err = d.body.Read(p)
	}
	if n > 0 {
		d.failures = 0
		return d.file.Write(p[:n]) // the body gives any error again
	}
	if err == nil {
		return 0, nil
	}
	d.hangUp()
	d.failures++
	d.breaks++
	_, answered := errors.AsType[*transport.Error](err)
	_, ours := errors.AsType[*sandbox.Error](err)
	if (answered || ours) && !isPassing(err) || d.failures == maxTries || d.breaks == maxBreaks || d.repo.store.pause(d.ctx, d.failures) != nil {
		return 0, d.repo.explain(d.ctx, fmt.Errorf("blob %s broke off at byte %d of %d: %w", short(string(d.blob.Digest)), d.done, d.blob.Size, withoutURL(err)))
	}
	return 0, nil
}

func (d *download) request() error {
	header := http.Header{"Accept-Encoding": {"identity"}}
	if d.done > 0 {
		header.Set("Range", fmt.Sprintf("bytes=%d-", d.done))
	}
	resp, err := d.repo.get(d.ctx, "/blobs/"+string(d.blob.Digest), header) //nolint:bodyclose // hangUp does
	if refusal, ok := errors.AsType[*transport.Error](err); ok && refusal.StatusCode == http.StatusRequestedRangeNotSatisfiable {
		return corrupt("blob %s is shorter than the manifest says", short(string(d.blob.Digest)))
	} else if err != nil {
		return err
	}
	d.body = resp.Body
	if resp.StatusCode == http.StatusOK { // not every registry does ranges
		_, err = io.CopyN(io.Discard, d.body, d.done)
	} else if !strings.HasPrefix(resp.Header.Get("Content-Range"), fmt.Sprintf("bytes %d-", d.done)) {
		err = errors.New("the registry sent another part than was asked for")
	}
	return err
}

func (d *download) hangUp() {
	if d.body != nil {
		d.body.Close()
		d.body = nil
	}
}

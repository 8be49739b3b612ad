package dockerfile

import (
	"cmp"
	"context"
	_ "crypto/sha512" // for checksums
	"errors"
	"io"
	"net/http"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"time"

	"github.com/opencontainers/go-digest"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

const maxDownload = 8 << 30

var (
	webSource = regexp.MustCompile(`^https?://`)
	gitSource = regexp.MustCompile(`^(git://|ssh://|[\w.-]+@[\w.-]+:|https?://[^?#]*\.git([?#]|$))`)
)

// fromWeb is keyed by the address, so that a cached build needs no network.
func (b *Builder) fromWeb(address, checksum string) (origin, error) {
	u, err := url.Parse(address)
	if err != nil || u.Host == "" {
		return origin{}, invalid("its URL is not valid; correct it")
	} else if checksum != "" && digest.Digest(checksum).Validate() != nil {
		return origin{}, invalid("--checksum is not a digest; write sha256: and 64 lower-case hexadecimal digits")
	}
	base := path.Base(path.Join("/", u.Path))
	if base == "/" {
		base = "__unnamed__" // as BuildKit has it
	}
	return origin{keyOf("web", b.Salt, address, checksum), func(ctx context.Context, scratch string) ([]pick, error) {
		name := filepath.Join(scratch, "download")
		modified, err := b.download(ctx, u, digest.Digest(checksum), name)
		return single(hostContent(name), base, 0o600, modified), err
	}}, nil
}

func (b *Builder) download(ctx context.Context, u *url.URL, want digest.Digest, to string) (modified time.Time, _ error) {
	shown := brief(u.Host+u.Path, 200) // the rest may be a credential
	failed := func(err error) error {
		if cause, ok := errors.AsType[*url.Error](err); ok {
			err = cause.Err
		}
		if ctx.Err() != nil || sandbox.CodeOf(err) != sandbox.Internal {
			return cmp.Or(ctx.Err(), err)
		}
		return sandbox.Errorf(sandbox.Unavailable, "cannot fetch %s: %s; see that the egress rules allow it, and try again", shown, brief(err.Error(), 200))
	}
	if b.Web == nil {
		return modified, sandbox.Errorf(sandbox.Refused, "this build has no network with which to fetch %s; put the file in the context", shown)
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, u.String(), nil)
	if err != nil {
		return modified, failed(err)
	}
	request.Header.Set("Accept-Encoding", "identity") // else a .tar.gz that is labelled as an encoding would lose its checksum
	response, err := b.Web.Do(request)
	if err != nil {
		return modified, failed(err)
	}
	defer response.Body.Close()
	switch status := response.StatusCode; {
	case status >= http.StatusInternalServerError:
		return modified, sandbox.Errorf(sandbox.Unavailable, "%s answered %d %s; try again later", shown, status, http.StatusText(status))
	case status != http.StatusOK:
		return modified, invalid("%s answered %d %s; correct the URL, and see that the egress rules allow it", shown, status, http.StatusText(status))
	case response.ContentLength > maxDownload:
		return modified, downloadTooLarge(shown)
	}
	f, err := os.Create(to)
	if err != nil {
		return modified, err
	}
	sum := digest.Canonical.Digester()
	if want != "" {
		sum = want.Algorithm().Digester()
	}
	size, err := io.Copy(io.MultiWriter(b.Lease.Sparing(f), sum.Hash()), io.LimitReader(response.Body, maxDownload+1))
	if err = cmp.Or(err, f.Close()); err != nil {
		return modified, failed(err)
	} else if size > maxDownload {
		return modified, downloadTooLarge(shown)
	} else if want != "" && sum.Digest() != want {
		return modified, invalid("%s has the digest %s, and not %s; if it is meant to have changed, correct --checksum", shown, sum.Digest(), want)
	}
	if modified, err = http.ParseTime(response.Header.Get("Last-Modified")); err != nil {
		modified = time.Now()
	}
	return modified, nil
}

func downloadTooLarge(shown string) error {
	return sandbox.Errorf(sandbox.Exhausted, "%s has more than %d GiB; fetch it with RUN", shown, maxDownload>>30)
}

package feature

import (
	"archive/tar"
	"bufio"
	"compress/gzip"
	"errors"
	"io"
	"os"
	"path"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

const (
	// maxBytes is of a tarball, packed or not.
	maxBytes   = 256 * sandbox.MiB
	maxEntries = 10_000
	maxDepth   = 64
)

var errTooLarge = sandbox.Errorf(sandbox.Invalid, "it has more than %s or %d files, or nests them over %d deep; have its script download the rest",
	sandbox.FormatSize(maxBytes), maxEntries, maxDepth)

// bounded fails where io.LimitReader would pass for the end.
type bounded struct {
	from io.Reader
	left int64
}

func (b *bounded) Read(p []byte) (int, error) {
	n, err := b.from.Read(p)
	if b.left -= int64(n); b.left < 0 {
		return 0, errTooLarge
	}
	return n, err
}

// decompress goes by the content: the usual tool publishes a plain tar under the name .tgz.
func decompress(r io.Reader) (io.Reader, error) {
	buffered := bufio.NewReader(r)
	if magic, _ := buffered.Peek(2); string(magic) != "\x1f\x8b" { // the next read meets the error again
		return buffered, nil
	}
	plain, err := gzip.NewReader(buffered)
	return &bounded{plain, maxBytes}, err
}

// readTarball passes use the plain tar in a host file.
func readTarball(name string, use func(io.Reader) error) error {
	f, err := os.Open(name)
	if err != nil {
		return err
	}
	defer f.Close()
	plain, err := decompress(f)
	if err == nil {
		err = use(plain)
	}
	if err != nil && sandbox.CodeOf(err) == sandbox.Internal {
		return sandbox.Errorf(sandbox.Invalid, "it is not a Feature's tarball (%.200s); check its id", sandbox.Plain(err.Error()))
	}
	return err
}

// metadataIn returns a tarball's devcontainer-feature.json, and checks that the whole is within the limits.
func metadataIn(name string) (data []byte, err error) {
	var hasScript bool
	err = readTarball(name, func(plain io.Reader) error {
		members, left, seen := tar.NewReader(plain), maxBytes, make(map[string]bool)
		for range maxEntries {
			h, err := members.Next()
			if errors.Is(err, io.EOF) {
				return nil
			} else if err != nil {
				return err
			} else if left -= max(h.Size, 0); left < 0 { // a sparse member is larger than it reads
				break
			} else if strings.Count(h.Name, "/") > maxDepth {
				break
			}
			for name := path.Join("/", h.Name); name != "/" && !seen[name]; name = path.Dir(name) { // unpacking makes the parents too
				seen[name] = true
			}
			switch name := path.Clean(h.Name); {
			case len(seen) > maxEntries:
				return errTooLarge
			case name == installScript:
				hasScript = true
			case name == metadataFile && h.Size > maxMetadataBytes:
				return sandbox.Errorf(sandbox.Invalid, "its %s has more than %s; make that smaller", name, sandbox.FormatSize(maxMetadataBytes))
			case name == metadataFile:
				if data, err = io.ReadAll(members); err != nil {
					return err
				}
			}
		}
		return errTooLarge
	})
	if err == nil && (data == nil || !hasScript) {
		err = sandbox.Errorf(sandbox.Invalid, "it lacks %s or %s; check that its id is a Feature's, and not an image's", metadataFile, installScript)
	}
	return data, err
}

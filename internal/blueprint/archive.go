package blueprint

import (
	"archive/tar"
	"bufio"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// Bounds on an upload. MaxBytes holds both for what is sent and for what that unpacks to.
const (
	MaxBytes   = 4 * sandbox.GiB
	maxMembers = 500_000
)

// Archive is an upload, as a plain tar archive of files, directories and links with clean relative names. The host never unpacks it.
type Archive struct {
	Path string
	// Digest changes with the members' names, modes and contents, and not with their times.
	Digest string
	Bytes  int64
}

// Receive writes to w the Archive of a hostile tar archive, which may be compressed with gzip. The caller sets its Path.
func Receive(w io.Writer, upload io.Reader, limit int64) (Archive, error) {
	sent := bufio.NewReader(&bounded{upload, limit, limit})
	var plain io.Reader = sent
	if start, _ := sent.Peek(2); bytes.Equal(start, []byte("\x1f\x8b")) { // reading reports any error again
		unzipped, err := gzip.NewReader(sent)
		if err != nil {
			return Archive{}, damaged(err)
		}
		plain = &bounded{unzipped, limit, limit}
	}
	sum, buffered := sha256.New(), bufio.NewWriterSize(w, 256<<10)
	written := &counter{w: buffered}
	from, to := tar.NewReader(plain), tar.NewWriter(written)
	for count := 0; count <= maxMembers; count++ {
		raw, err := from.Next()
		switch {
		case errors.Is(err, io.EOF) && count > 0:
			if _, err := io.Copy(io.Discard, plain); err != nil { // gzip's checksum comes last
				return Archive{}, damaged(err)
			}
			err := errors.Join(to.Close(), buffered.Flush())
			return Archive{Digest: fmt.Sprintf("%x", sum.Sum(nil)), Bytes: written.bytes}, err
		case err != nil:
			return Archive{}, damaged(err)
		case raw.Size > limit-written.bytes: // a sparse file is larger than it is sent
			return Archive{}, tooLarge(limit)
		}
		h, err := cleaned(raw)
		if err != nil {
			return Archive{}, err
		}
		_, _ = fmt.Fprintf(sum, "%q %c %o %q %d\n", h.Name, h.Typeflag, h.Mode, h.Linkname, h.Size)
		if err = to.WriteHeader(h); err == nil && h.Size > 0 {
			_, err = io.Copy(io.MultiWriter(to, sum), from)
		}
		if written.err != nil {
			return Archive{}, written.err
		} else if err != nil {
			return Archive{}, damaged(err)
		}
	}
	return Archive{}, invalid("the upload has more than %d files; leave some out with .dockerignore", maxMembers)
}

func cleaned(raw *tar.Header) (*tar.Header, error) {
	h := &tar.Header{Typeflag: raw.Typeflag, Name: path.Clean(raw.Name), Mode: raw.Mode & 0o777, ModTime: raw.ModTime}
	switch h.Typeflag {
	case tar.TypeReg:
		h.Size = raw.Size
	case tar.TypeSymlink:
		h.Linkname = raw.Linkname
	case tar.TypeLink:
		h.Linkname = path.Clean(raw.Linkname)
	case tar.TypeDir:
	default:
		return nil, invalid("%.200q in the upload is not a file, a directory or a link; leave it out", raw.Name)
	}
	isOutside := func(name string) bool { return path.IsAbs(name) || sandbox.Within(name, "..") }
	switch {
	case len(h.Name) > sandbox.MaxPathBytes || len(h.Linkname) > sandbox.MaxPathBytes:
		return nil, invalid("%.200q in the upload has a name or a target of over %d bytes; shorten it", raw.Name, sandbox.MaxPathBytes)
	case isOutside(h.Name) || h.Name == "." && h.Typeflag != tar.TypeDir || h.Typeflag == tar.TypeLink && isOutside(h.Linkname):
		return nil, invalid("%.200q in the upload leads outside its context; use relative names without ..", raw.Name)
	}
	return h, nil
}

func damaged(err error) error {
	if sandbox.CodeOf(err) != sandbox.Internal {
		return err
	}
	return invalid("the upload is not a whole tar archive (%.100s); send it again", sandbox.Plain(err.Error()))
}

func tooLarge(limit int64) error {
	return invalid("the upload comes to more than %s; leave files out with .dockerignore, or fetch them in a command", sandbox.FormatSize(limit))
}

type bounded struct {
	r           io.Reader
	limit, left int64
}

func (b *bounded) Read(p []byte) (int, error) {
	n, err := b.r.Read(p)
	if b.left -= int64(n); b.left < 0 {
		return 0, tooLarge(b.limit)
	}
	return n, err
}

type counter struct {
	w     io.Writer
	bytes int64
	err   error
}

func (c *counter) Write(p []byte) (n int, _ error) {
	n, c.err = c.w.Write(p)
	c.bytes += int64(n)
	return n, c.err
}

func (a Archive) each(use func(*tar.Header, io.Reader) error) error {
	f, err := os.Open(a.Path)
	if err != nil {
		return err
	}
	defer f.Close()
	for members := tar.NewReader(f); ; {
		h, err := members.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		} else if err := use(h, members); err != nil {
			return err
		}
	}
}

// Selection is the members of an archive, named from one of its directories.
type Selection struct {
	archive Archive
	top     string
	// File is the name of the only member, if that was asked for by name and is no directory.
	File string
}

// Select takes the path or the pattern that picked the members. They are named from the longest part of it that holds them all.
func (a Archive) Select(from string) (Selection, error) {
	from = path.Clean(strings.ReplaceAll(from, `\`, "/"))
	s, count := Selection{archive: a, top: from}, 0
	err := a.each(func(h *tar.Header, _ io.Reader) error {
		for s.top != "." && (!sandbox.Within(h.Name, s.top) || h.Name == s.top && h.Typeflag != tar.TypeDir) {
			if s.top = path.Dir(s.top); s.top == "/" {
				return invalid("%.200q is absolute; give a path within the context", from)
			}
		}
		if count++; h.Name == from && h.Typeflag != tar.TypeDir {
			s.File = path.Base(from)
		}
		return nil
	})
	if count > 1 {
		s.File = ""
	}
	return s, err
}

// Key changes with what Each gives, but for times.
func (s Selection) Key() string { return s.archive.Digest + " " + s.top }

// Each passes on the members.
func (s Selection) Each(use func(*tar.Header, io.Reader) error) error {
	return s.archive.each(func(h *tar.Header, content io.Reader) error {
		if h.Name == s.top {
			return nil
		} else if h.Name = strings.TrimPrefix(h.Name, s.top+"/"); h.Typeflag == tar.TypeLink {
			h.Linkname = strings.TrimPrefix(h.Linkname, s.top+"/")
		}
		return use(h, content)
	})
}

// Pack writes them as a tar archive.
func (s Selection) Pack(w io.Writer) error {
	to := tar.NewWriter(w)
	if err := s.Each(func(h *tar.Header, content io.Reader) error {
		h.Format, h.PAXRecords = tar.FormatUnknown, nil
		if err := to.WriteHeader(h); err != nil {
			return err
		}
		_, err := io.Copy(to, content)
		return err
	}); err != nil {
		return err
	}
	return to.Close()
}

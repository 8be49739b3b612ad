package dockerfile

import (
	"archive/tar"
	"bufio"
	"bytes"
	"compress/bzip2"
	"compress/gzip"
	"errors"
	"io"
	"path"

	"github.com/klauspost/compress/zstd"
	"github.com/therootcompany/xz"
)

// maxWindow bounds the memory that a compressed archive may ask for.
const maxWindow = 128 << 20

// decompress goes by the first bytes, as Docker does, and not by the name.
func decompress(content io.Reader) (_ io.Reader, done func(), err error) {
	r := bufio.NewReaderSize(content, 64<<10)
	start, _ := r.Peek(6) // a short file is no archive
	switch done = func() {}; {
	case bytes.HasPrefix(start, []byte("\x1f\x8b\x08")):
		content, err = gzip.NewReader(r)
	case bytes.HasPrefix(start, []byte("BZh")):
		content = bzip2.NewReader(r)
	case bytes.HasPrefix(start, []byte("\xfd7zXZ\x00")):
		content, err = xz.NewReader(r, maxWindow)
	case bytes.HasPrefix(start, []byte("\x28\xb5\x2f\xfd")):
		decoder, err := zstd.NewReader(r, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxWindow))
		if err != nil {
			return nil, done, err
		}
		return decoder, decoder.Close, nil
	default:
		content = r
	}
	return content, done, err
}

// tryUnpack takes the files out of a pick, if it is a tar archive. They keep their owners unless the copy names one.
func (k copier) tryUnpack(p pick) (unpacked bool, err error) {
	err = p.content.open(p.items[0].name, func(_ int64, content io.Reader) error {
		plain, done, notArchive := decompress(content)
		defer done()
		var members *tar.Reader
		var h *tar.Header
		if notArchive == nil {
			members = tar.NewReader(damageOf{p.base, cancelable{k.ctx, io.LimitReader(plain, 2*maxStepBytes)}})
			h, notArchive = members.Next()
		}
		if errors.Is(notArchive, xz.ErrMemlimit) {
			return damagedArchive(p.base, notArchive)
		} else if unpacked = notArchive == nil; !unpacked {
			return k.ctx.Err()
		}
		top, err := k.makeDir(k.to, k.newDir(p.items[0].ModTime))
		for count := 0; err == nil; count++ {
			if count > maxMembers {
				return tooMany()
			} else if err = k.member(top, h, members); err == nil {
				h, err = members.Next()
			}
		}
		if errors.Is(err, io.EOF) {
			return nil
		} else if errors.Is(err, tar.ErrHeader) || errors.Is(err, io.ErrUnexpectedEOF) {
			return damagedArchive(p.base, err)
		}
		return err
	})
	return unpacked, err
}

func (k copier) member(top string, from *tar.Header, content io.Reader) error {
	h, ok := essentials(from)
	if !ok || h.Name == "/" {
		return nil
	}
	if h.Name = path.Join(top, h.Name); k.owner != "" {
		h.Uid, h.Gid = k.uid, k.gid
	}
	if h.Typeflag != tar.TypeSymlink {
		h.Mode = k.mode(h.FileInfo().Mode())
	}
	if h.Typeflag == tar.TypeLink {
		dir, err := resolve(k.stat, path.Join(top, path.Dir(h.Linkname)))
		if err != nil {
			return err
		}
		h.Linkname = path.Join(dir, path.Base(h.Linkname))
	}
	if err := k.settle(&h); err != nil {
		return err
	}
	return k.add(h, content)
}

// damageOf blames an archive for the errors of its decompression.
type damageOf struct {
	name string
	from cancelable
}

func (d damageOf) Read(p []byte) (int, error) {
	n, err := d.from.Read(p)
	if err != nil && !errors.Is(err, io.EOF) && d.from.ctx.Err() == nil {
		err = damagedArchive(d.name, err)
	}
	return n, err
}

func damagedArchive(name string, err error) error {
	return invalid("the archive %.200q is damaged (%s); make it again", name, brief(err.Error(), 100))
}

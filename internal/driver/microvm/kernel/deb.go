package kernel

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"strconv"
	"strings"
)

const (
	maxPackage = 4 << 30
	// maxMembers is how far into a package its files may start. They are the third member.
	maxMembers = 16
)

// readDeb calls visit for each regular file of a Debian package, with a name such as boot/vmlinuz-6.1.
func readDeb(ctx context.Context, r io.Reader, visit func(name string, content io.Reader) error) error {
	member, err := dataMember(r)
	if err != nil {
		return err
	}
	data, err := decompress(member)
	if err != nil {
		return fmt.Errorf("the package is damaged: %w", err)
	}
	defer data.Close()
	limited := &io.LimitedReader{R: cancellable{ctx, data}, N: maxPackage}
	for files := tar.NewReader(limited); ; {
		h, err := files.Next()
		end := errors.Is(err, io.EOF)
		if end {
			// The checksum follows the archive's end.
			_, err = io.Copy(io.Discard, limited)
		}
		switch {
		case limited.N == 0:
			return fmt.Errorf("the package holds more than the limit of %d GiB", maxPackage>>30)
		case ctx.Err() != nil:
			return ctx.Err()
		case err != nil:
			return fmt.Errorf("the package is damaged: %w", err)
		case end:
			return nil
		case h.Typeflag == tar.TypeReg:
			if err := visit(path.Clean("/" + h.Name)[1:], damageable{files}); err != nil {
				return err
			}
		}
	}
}

// damageable blames the package for an error in reading one of its files.
type damageable struct{ r io.Reader }

func (d damageable) Read(p []byte) (int, error) {
	n, err := d.r.Read(p)
	if err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, context.Canceled) && !errors.Is(err, context.DeadlineExceeded) {
		err = fmt.Errorf("the package is damaged: %w", err)
	}
	return n, err
}

// dataMember finds data.tar in the ar archive that a package is; see deb(5).
func dataMember(r io.Reader) (io.Reader, error) {
	var magic [8]byte
	if _, err := io.ReadFull(r, magic[:]); err != nil || string(magic[:]) != "!<arch>\n" {
		return nil, errors.New("it is not a Debian package; download it again, or name a kernel's .deb or vmlinuz in PADDOCK_VM_KERNEL")
	}
	for range maxMembers {
		var header [60]byte
		if _, err := io.ReadFull(r, header[:]); err != nil {
			break
		}
		size, err := strconv.ParseInt(strings.TrimSpace(string(header[48:58])), 10, 64)
		if err != nil || size < 0 || string(header[58:]) != "`\n" {
			break
		}
		if strings.HasPrefix(string(header[:16]), "data.tar") {
			return io.LimitReader(r, size), nil
		}
		if _, err := io.CopyN(io.Discard, r, size+size&1); err != nil {
			break
		}
	}
	return nil, errors.New("the package is damaged: it has no data.tar")
}

package image

import (
	"archive/tar"
	"context"
	"errors"
	"io"
	"os"
	"path"
	"sync/atomic"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

const (
	maxMembers    = 20_000
	maxMemberName = 1024
	maxMemberHops = 8
	howToSave     = "give what docker save writes, or a tar of an OCI layout"
)

// spool has the members of an archive in temporary files, since the list of its images may come last. No name of the archive's is used on the host.
type spool map[string]member

type member struct {
	file, digest string
	size         int64
	// link is the name of another member. docker save links the layers that are alike.
	link string
}

func memberName(name string) string { return path.Clean("/" + name)[1:] }

// fill leaves what it has read in the spool, even after an error.
func (sp spool) fill(ctx context.Context, s *Store, archive io.Reader) error {
	plain, err := decompress(archive)
	if err != nil {
		return unreadable(ctx, err)
	}
	defer plain.Close()
	var spent atomic.Int64
	members := tar.NewReader(plain)
	for count := 0; ctx.Err() == nil; count++ {
		h, err := members.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil && !errors.Is(err, tar.ErrInsecurePath) {
			return unreadable(ctx, err)
		}
		if count == maxMembers || max(len(h.Name), len(h.Linkname)) > maxMemberName {
			return sandbox.Errorf(sandbox.Invalid, "an archive may have %d members, with names of up to %d bytes; %s", maxMembers, maxMemberName, howToSave)
		}
		var m member
		switch h.Typeflag {
		case tar.TypeSymlink:
			m.link = memberName(path.Join(path.Dir(h.Name), h.Linkname))
		case tar.TypeLink:
			m.link = memberName(h.Linkname)
		case tar.TypeDir, tar.TypeXGlobalHeader:
			continue
		default:
			if m, err = s.spoolMember(ctx, members, h.Size, &spent); err != nil {
				return err
			}
		}
		sp[memberName(h.Name)].remove()
		sp[memberName(h.Name)] = m
	}
	return ctx.Err()
}

func (s *Store) spoolMember(ctx context.Context, data io.Reader, size int64, spent *atomic.Int64) (member, error) {
	if size > s.limits.image {
		return member{}, s.tooLarge()
	}
	d, err := s.newDraft(ctx, spent)
	if err != nil {
		return member{}, err
	}
	if err = d.fill(data); d.err != nil {
		err = d.err
	} else if err != nil {
		err = unreadable(ctx, err)
	} else {
		err = d.file.Close()
	}
	if err != nil {
		d.discard()
		return member{}, err
	}
	return member{file: d.file.Name(), digest: d.digest(), size: d.size}, nil
}

func unreadable(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if code := sandbox.CodeOf(err); code != sandbox.Internal {
		return err
	}
	return sandbox.Errorf(sandbox.Invalid, "the archive is not a whole tar file (%v); %s", err, howToSave)
}

func (m member) remove() {
	if m.file != "" {
		_ = os.Remove(m.file) // it is gone if it was kept
	}
}

func (sp spool) clear() {
	for _, m := range sp {
		m.remove()
	}
}

func (sp spool) find(name string) (member, error) {
	m := member{link: memberName(name)}
	for range maxMemberHops {
		if m = sp[m.link]; m.file != "" {
			// In an OCI layout, a blob's name is its digest.
			if dir, digits := path.Split(memberName(name)); dir == blobPrefix && digestPrefix+digits != m.digest {
				return member{}, corrupt("blob %s does not match its digest", short(digestPrefix+digits))
			}
			return m, nil
		}
	}
	return member{}, sandbox.Errorf(sandbox.Invalid, "the archive lacks %.200q; save the image again, for this machine's platform", name)
}

func (sp spool) read(name string, limit int64) ([]byte, error) {
	m, err := sp.find(name)
	if err != nil {
		return nil, err
	}
	if m.size > limit {
		return nil, sandbox.Errorf(sandbox.Invalid, "the archive's %.200q has more than %s; save fewer or simpler images", name, sandbox.FormatSize(limit))
	}
	return os.ReadFile(m.file)
}

const blobPrefix = "blobs/sha256/"

func blobName(digest string) string { return blobPrefix + fileOf(digest) }

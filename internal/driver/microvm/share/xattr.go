package share

import (
	"bytes"
	"strings"

	"golang.org/x/sys/unix"
)

// userAttributes are the only extended attributes that pass. The others carry privileges.
const userAttributes = "user."

// onAttribute calls do with the open file and the name of the attribute.
func (s *Server) onAttribute(r *request, why intent, do func(fd int, attribute string) error) error {
	attribute, err := r.text(unix.NAME_MAX)
	if err != nil {
		return err
	} else if !strings.HasPrefix(attribute, userAttributes) || r.Node == rootID {
		return unix.EOPNOTSUPP
	}
	f, err := s.reach(r.Node, why)
	if err != nil {
		return err
	}
	defer f.close()
	fd, err := s.reopen(&f, unix.O_RDONLY)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	return do(fd, attribute)
}

func (s *Server) setxattr(r *request, in xattrIn) error {
	return s.onAttribute(r, toChange, func(fd int, attribute string) error {
		if int(in.Size) != len(r.rest) {
			return unix.EINVAL
		}
		return unix.Fsetxattr(fd, attribute, r.rest, int(in.Flags))
	})
}

func (s *Server) removexattr(r *request) error {
	return s.onAttribute(r, toChange, unix.Fremovexattr)
}

func (s *Server) getxattr(r *request, in xattrIn) error {
	return s.onAttribute(r, toRead, func(fd int, attribute string) error {
		n, err := unix.Fgetxattr(fd, attribute, s.scratch)
		if err != nil {
			return err
		}
		return s.putSized(s.scratch[:n], in.Size)
	})
}

func (s *Server) listxattr(r *request, in xattrIn) error {
	if r.Node == rootID {
		return s.putSized(nil, in.Size)
	}
	f, err := s.reach(r.Node, toRead)
	if err != nil {
		return err
	}
	defer f.close()
	if f.kind != unix.S_IFREG && f.kind != unix.S_IFDIR {
		return s.putSized(nil, in.Size)
	}
	fd, err := s.reopen(&f, unix.O_RDONLY)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	n, err := unix.Flistxattr(fd, s.scratch)
	if err != nil {
		return err
	}
	var list []byte
	for attribute := range bytes.SplitAfterSeq(s.scratch[:n], []byte{0}) {
		if bytes.HasPrefix(attribute, []byte(userAttributes)) {
			list = append(list, attribute...)
		}
	}
	return s.putSized(list, in.Size)
}

// putSized answers with a value, or with its size if the guest has offered no room.
func (s *Server) putSized(value []byte, room uint32) error {
	switch {
	case room == 0:
		put(s, count{N: uint32(len(value))})
	case len(value) > int(room):
		return unix.ERANGE
	default:
		s.out = append(s.out, value...)
	}
	return nil
}

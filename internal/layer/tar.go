package layer

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"path"
	"strconv"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// This file stands in for archive/tar, which cannot write a sparse file, and reads one by making up its zeros.

const (
	blockSize  = 512
	maxRecords = 1 << 20 // bounds an extended header
	maxExtents = 1 << 20 // bounds the map of a sparse file

	typeFile, typeLink, typeSymlink, typeDir, typeFIFO, typeExtended = '0', '1', '2', '5', '6', 'x'
)

// extent is a part of a file that is not a hole.
type extent struct{ start, length int64 }

// member describes a file. The bytes of its extents follow it.
type member struct {
	kind     byte
	name     string // absolute
	link     string // absolute, for a hard link
	mode     uint32
	uid, gid uint32
	modified time.Time
	size     int64
	extents  []extent
	xattrs   map[string]string
}

func (m *member) stored() (n int64) {
	for _, e := range m.extents {
		n += e.length
	}
	return n
}

func padding(size int64) int { return int(-size & (blockSize - 1)) }

var zeros [4096]byte

// field is a place in a header.
type field struct{ start, end int }

var (
	nameField, modeField, uidField, gidField = field{0, 100}, field{100, 108}, field{108, 116}, field{116, 124}
	sizeField, timeField, sumField           = field{124, 136}, field{136, 148}, field{148, 156}
	kindField, linkField, magicField         = field{156, 157}, field{157, 257}, field{257, 265}
)

type block [blockSize]byte

func (b *block) at(f field) []byte { return b[f.start:f.end] }

func (b *block) text(f field) string {
	text, _, _ := bytes.Cut(b.at(f), []byte{0})
	return string(text)
}

// setNumber reports whether n fits.
func (b *block) setNumber(f field, n int64) bool {
	width := f.end - f.start - 1
	fits := n >= 0 && n < 1<<(3*width)
	if !fits {
		n = 0
	}
	for i := f.start + width - 1; i >= f.start; i, n = i-1, n>>3 {
		b[i] = '0' + byte(n&7)
	}
	return fits
}

func (b *block) sum() (n int64) {
	for i, c := range b {
		if i >= sumField.start && i < sumField.end {
			c = ' '
		}
		n += int64(c)
	}
	return n
}

// A tarWriter's errors are kept by its buffer, and come out of any later write.
type tarWriter struct{ *bufio.Writer }

func (w tarWriter) block(b *block, kind byte) {
	b.at(kindField)[0] = kind
	copy(b.at(magicField), "ustar\x0000")
	b.setNumber(sumField, b.sum())
	_, _ = w.Write(b[:])
}

func (w tarWriter) pad(size int64) error {
	_, err := w.Write(zeros[:padding(size)])
	return err
}

func (w tarWriter) header(m *member) {
	var b block
	var records, holes []byte
	record := func(key, value string) {
		rest := len(key) + len(value) + len(" =\n")
		length := rest + len(strconv.Itoa(rest+len(strconv.Itoa(rest)))) // it counts its own digits
		records = fmt.Appendf(records, "%d %s=%s\n", length, key, value)
	}
	text := func(f field, key, value string) {
		if copy(b.at(f), value) < len(value) {
			record(key, value)
		}
	}
	number := func(f field, key string, n int64) {
		if !b.setNumber(f, n) {
			record(key, strconv.FormatInt(n, 10))
		}
	}
	name, link, stored := cmp.Or(m.name[1:], "."), m.link, m.stored()
	switch {
	case m.kind == typeDir:
		name += "/"
	case m.kind == typeLink:
		link = link[1:]
	case stored < m.size:
		record("GNU.sparse.major", "1")
		record("GNU.sparse.minor", "0")
		record("GNU.sparse.name", name)
		record("GNU.sparse.realsize", strconv.FormatInt(m.size, 10))
		name, holes = "GNUSparseFile.0/file", fmt.Appendln(nil, len(m.extents)+1)
		for _, e := range m.extents {
			holes = fmt.Appendf(holes, "%d\n%d\n", e.start, e.length)
		}
		holes = fmt.Appendf(holes, "%d\n0\n", m.size) // by which GNU tar gives the file its length
		holes = append(holes, zeros[:padding(int64(len(holes)))]...)
	}
	text(nameField, "path", name)
	text(linkField, "linkpath", link)
	number(modeField, "", int64(m.mode))
	number(uidField, "uid", int64(m.uid))
	number(gidField, "gid", int64(m.gid))
	number(sizeField, "size", int64(len(holes))+stored)
	if !b.setNumber(timeField, m.modified.Unix()) || m.modified.Nanosecond() != 0 {
		record("mtime", formatTime(m.modified))
	}
	for key, value := range m.xattrs {
		record(xattrRecord+key, value)
	}
	if len(records) > 0 {
		var extended block
		copy(extended.at(nameField), "PaxHeader")
		extended.setNumber(sizeField, int64(len(records)))
		w.block(&extended, typeExtended)
		_, _ = w.Write(records)
		_ = w.pad(int64(len(records)))
	}
	w.block(&b, m.kind)
	_, _ = w.Write(holes)
}

func (w tarWriter) note(name string, content []byte) error {
	size := int64(len(content))
	if size > maxListBytes {
		return sandbox.Errorf(sandbox.Exhausted, "it holds too many names; move some elsewhere")
	}
	w.header(&member{kind: typeFile, name: name, mode: 0o644, modified: time.Unix(0, 0), size: size, extents: []extent{{0, size}}})
	_, _ = w.Write(content)
	return w.pad(size)
}

func (w tarWriter) end() error {
	_, _ = w.Write(zeros[:2*blockSize])
	return w.Flush()
}

func formatTime(t time.Time) string {
	if t.Unix() < 0 && t.Nanosecond() != 0 {
		return fmt.Sprintf("-%d.%09d", -(t.Unix() + 1), 1e9-t.Nanosecond())
	}
	return fmt.Sprintf("%d.%09d", t.Unix(), t.Nanosecond())
}

var errDamaged = sandbox.Errorf(sandbox.Invalid, "the stored files are damaged or cut short; make the snapshot again")

// tarReader reads what tarWriter writes.
type tarReader struct {
	r *bufio.Reader
	// left is what is unread of the present member, and pad is what follows that.
	left int64
	pad  int
}

// Read gives the bytes of the present member's extents.
func (r *tarReader) Read(p []byte) (int, error) {
	if r.left == 0 {
		return 0, io.EOF
	}
	n, err := r.r.Read(p[:min(int64(len(p)), r.left)])
	if r.left -= int64(n); errors.Is(err, io.EOF) {
		err = errDamaged
	}
	return n, err
}

func (r *tarReader) all(most int64) ([]byte, error) {
	if r.left > most {
		return nil, errDamaged
	}
	return io.ReadAll(r)
}

// block passes over the rest of the present member, and reads the header after it.
func (r *tarReader) block(b *block) error {
	r.left += int64(r.pad)
	if _, err := io.Copy(io.Discard, r); err != nil {
		return err
	}
	r.left, r.pad = blockSize, 0
	_, err := io.ReadFull(r, b[:])
	return err
}

// next returns io.EOF only at the archive's own mark of its end.
func (r *tarReader) next() (*member, error) {
	var b block
	var records map[string]string
	bad := false
	number := func(f field, key string) int64 {
		n, err := strconv.ParseInt(b.text(f), 8, 64)
		if value, ok := records[key]; ok {
			n, err = strconv.ParseInt(value, 10, 64)
		}
		bad = bad || err != nil || n < 0 || n > 1<<62
		return n
	}
	for {
		if err := r.block(&b); err != nil {
			return nil, err
		} else if b == (block{}) && records == nil {
			return nil, cmp.Or(r.block(&b), io.EOF)
		}
		if r.left = number(sizeField, "size"); number(sumField, "") != b.sum() || bad {
			return nil, errDamaged
		}
		if r.pad = padding(r.left); b.at(kindField)[0] != typeExtended || records != nil {
			break
		}
		data, err := r.all(maxRecords)
		if err != nil {
			return nil, err
		} else if records = parseRecords(string(data)); records == nil {
			return nil, errDamaged
		}
	}
	m := &member{
		kind: b.at(kindField)[0], name: path.Join("/", cmp.Or(records["GNU.sparse.name"], records["path"], b.text(nameField))),
		link: cmp.Or(records["linkpath"], b.text(linkField)), mode: uint32(number(modeField, "")) & 0o7777,
		uid: uint32(number(uidField, "uid")), gid: uint32(number(gidField, "gid")), modified: time.Unix(number(timeField, ""), 0),
		size: r.left, extents: []extent{{0, r.left}},
	}
	for key, value := range records {
		if key, ok := strings.CutPrefix(key, xattrRecord); ok {
			if m.xattrs == nil {
				m.xattrs = make(map[string]string)
			}
			m.xattrs[key] = value
		}
	}
	var err error
	if m.kind == typeLink {
		m.link = path.Join("/", m.link)
	}
	if text, ok := records["mtime"]; ok {
		m.modified, err = parseTime(text)
	}
	if bad || err != nil {
		return nil, errDamaged
	} else if _, sparse := records["GNU.sparse.realsize"]; sparse {
		if m.size = number(sizeField, "GNU.sparse.realsize"); bad {
			return nil, errDamaged
		}
		err = r.readExtents(m)
	}
	return m, err
}

func parseRecords(text string) map[string]string {
	records := make(map[string]string)
	for text != "" {
		digits, _, _ := strings.Cut(text, " ")
		length, err := strconv.Atoi(digits)
		if err != nil || length < len(digits)+len(" k=\n") || length > len(text) {
			return nil
		}
		key, value, _ := strings.Cut(text[len(digits)+1:length-1], "=")
		if text = text[length:]; key != "" {
			records[key] = value
		}
	}
	return records
}

func parseTime(text string) (time.Time, error) {
	whole, fraction, _ := strings.Cut(text, ".")
	seconds, err := strconv.ParseInt(whole, 10, 64)
	nanos, fractionErr := strconv.ParseUint((fraction + "000000000")[:9], 10, 32)
	if strings.HasPrefix(whole, "-") {
		return time.Unix(seconds, -int64(nanos)), cmp.Or(err, fractionErr)
	}
	return time.Unix(seconds, int64(nanos)), cmp.Or(err, fractionErr)
}

func (r *tarReader) readExtents(m *member) (err error) {
	total := r.left
	number := func(most int64) int64 {
		line, readErr := r.r.ReadSlice('\n')
		n, parseErr := strconv.ParseInt(strings.TrimSuffix(string(line), "\n"), 10, 64)
		if r.left -= int64(len(line)); readErr != nil || parseErr != nil || r.left < 0 || n < 0 || n > most {
			n, err = 0, errDamaged
		}
		return n
	}
	m.extents = nil
	for count, end := number(maxExtents+1), int64(0); count > 0 && err == nil; count-- {
		start := number(m.size)
		if m.extents = append(m.extents, extent{start, number(m.size - start)}); start < end {
			err = errDamaged
		}
		end = start + m.extents[len(m.extents)-1].length
	}
	if err != nil {
		return err
	}
	if _, err := io.CopyN(io.Discard, r, int64(padding(total-r.left))); err != nil || r.left != m.stored() {
		return errDamaged
	}
	return nil
}

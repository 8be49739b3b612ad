package disk

import (
	"bufio"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"

	"github.com/paddock-sandbox/paddock/internal/image/erofs"
)

// record says what lies next in a generation's data, after the first block, which is empty, and after the files of earlier records.
//
// It is stored as five numbers of 8 bytes, the lengths of two paths in 2 bytes each, the paths, and a CRC-32 of all those.
type record struct {
	// id has only a size if the file changed while it was copied.
	id identity
	place
}

const recordHead = 5*8 + 2*2

var le = binary.LittleEndian

func (r record) appendTo(out []byte) []byte {
	start := len(out)
	for _, n := range []uint64{r.id.device, r.id.inode, uint64(r.id.size), uint64(r.id.modified), uint64(r.id.changed)} {
		out = le.AppendUint64(out, n)
	}
	out = le.AppendUint16(le.AppendUint16(out, uint16(len(r.source))), uint16(len(r.target)))
	out = append(append(out, r.source...), r.target...)
	return le.AppendUint32(out, crc32.ChecksumIEEE(out[start:]))
}

// extent is how many bytes of a generation's two files are in order.
type extent struct{ index, data int64 }

// readIndex calls each with every record and the offset of its file, up to the first that a crash has torn.
func readIndex(index io.Reader, each func(r record, offset int64)) (extent, error) {
	in, end := bufio.NewReaderSize(index, 256<<10), extent{data: erofs.BlockSize} // the buffer holds any record
	for {
		b, err := in.Peek(recordHead)
		if err == nil {
			b, err = in.Peek(recordHead + int(le.Uint16(b[40:])) + int(le.Uint16(b[42:])) + crc32.Size)
		}
		if errors.Is(err, io.EOF) {
			return end, nil
		} else if err != nil {
			return end, err
		}
		body := b[:len(b)-crc32.Size]
		id := identity{le.Uint64(b), le.Uint64(b[8:]), int64(le.Uint64(b[16:])), int64(le.Uint64(b[24:])), int64(le.Uint64(b[32:]))}
		if le.Uint32(b[len(body):]) != crc32.ChecksumIEEE(body) || id.size <= 0 || id.size > maxData-end.data {
			return end, nil
		}
		both, split := string(body[recordHead:]), le.Uint16(b[40:])
		each(record{id, place{both[:split], both[split:]}}, end.data)
		end = extent{end.index + int64(len(b)), end.data + wholeBlocks(id.size)}
		_, _ = in.Discard(len(b)) // they are in the buffer
	}
}

func wholeBlocks(bytes int64) int64 {
	return (bytes + erofs.BlockSize - 1) / erofs.BlockSize * erofs.BlockSize
}

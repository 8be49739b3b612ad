package mask

import (
	"encoding/binary"
	"errors"
	"io"
)

const (
	finalBit, reservedBits, opcodeBits, controlBit = 0x80, 0x70, 0x0f, 0x08

	maxControl = 125
	// maxFrame is the size past which a frame goes on in fragments.
	maxFrame = 256 << 10
)

var errFrame = errors.New("a WebSocket frame is compressed, masked or malformed")

// CopyFrames copies what a WebSocket server sends, to its end. A secret is masked even across the fragments of a message.
func (s *Set) CopyFrames(to io.Writer, from io.Reader) error {
	message := window{set: s}
	for {
		first, size, err := readFrameHeader(from)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		for opcode, more := first&opcodeBits, true; more; opcode = 0 {
			payload := make([]byte, min(size, maxFrame))
			if err := readWithin(from, payload); err != nil {
				return err
			}
			size -= uint64(len(payload))
			switch more = size > 0; {
			case opcode&controlBit != 0:
				err = writeFrame(to, first, s.Bytes(payload))
			case more || first&finalBit == 0:
				message.add(payload)
				err = writeFrame(to, opcode, message.take(message.unsure()))
			default:
				message.add(payload)
				err = writeFrame(to, opcode|finalBit, message.take(0))
				message = window{set: s}
			}
			if err != nil {
				return err
			}
		}
	}
}

func readWithin(from io.Reader, p []byte) error {
	_, err := io.ReadFull(from, p)
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}

func readFrameHeader(from io.Reader) (first byte, size uint64, err error) {
	var start [2]byte
	if _, err := io.ReadFull(from, start[:]); err != nil {
		return 0, 0, err
	}
	var long [8]byte
	switch first, size = start[0], uint64(start[1]); {
	case first&reservedBits != 0, size > 127, first&controlBit != 0 && size > maxControl:
		return 0, 0, errFrame
	case size == 126:
		err = readWithin(from, long[6:])
	case size == 127:
		err = readWithin(from, long[:])
	default:
		return first, size, nil
	}
	return first, binary.BigEndian.Uint64(long[:]), err
}

func writeFrame(to io.Writer, first byte, payload []byte) error {
	frame := append(make([]byte, 0, 10+len(payload)), first)
	switch size := len(payload); {
	case size < 126:
		frame = append(frame, byte(size))
	case size < 1<<16:
		frame = binary.BigEndian.AppendUint16(append(frame, 126), uint16(size))
	default:
		frame = binary.BigEndian.AppendUint64(append(frame, 127), uint64(size))
	}
	_, err := to.Write(append(frame, payload...))
	return err
}

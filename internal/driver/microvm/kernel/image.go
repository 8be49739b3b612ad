package kernel

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"strings"
)

// Offsets in a bzImage, from https://docs.kernel.org/arch/x86/boot.html.
const (
	atSetupSectors  = 0x1f1
	atMagic         = 0x202
	atProtocol      = 0x206
	atVersion       = 0x20e
	atLoadFlags     = 0x236
	atPayloadOffset = 0x248
	atPayloadLength = 0x24c
	headerEnd       = 0x250
	sector          = 512
)

const (
	maxImage = 256 << 20
	// pvhNote is XEN_ELFNOTE_PHYS32_ENTRY.
	pvhNote = 18
)

var le = binary.LittleEndian

// bzImage is a kernel as distributions ship it.
type bzImage struct {
	release string
	whole   []byte
	// payload is the compressed ELF file. Its last four bytes are the size of that file.
	payload []byte
}

func parseImage(data []byte) (bzImage, error) {
	if len(data) < headerEnd || string(data[atMagic:atMagic+4]) != "HdrS" ||
		le.Uint16(data[atProtocol:]) < 0x20c || data[atLoadFlags]&1 == 0 {
		return bzImage{}, errors.New("it is not the bzImage of a kernel for amd64")
	}
	sectors := int64(data[atSetupSectors])
	if sectors == 0 {
		sectors = 4
	}
	start := (sectors+1)*sector + int64(le.Uint32(data[atPayloadOffset:]))
	end := start + int64(le.Uint32(data[atPayloadLength:]))
	version := sector + int(le.Uint16(data[atVersion:]))
	if end > int64(len(data)) || end-start < 4 || version >= len(data) {
		return bzImage{}, errors.New("the image is cut short")
	}
	text := string(data[version:min(version+maxRelease+1, len(data))])
	text, _, _ = strings.Cut(text, "\x00")
	release, _, _ := strings.Cut(text, " ")
	if !validRelease(release) {
		return bzImage{}, errors.New("the image does not say its release")
	}
	return bzImage{release: release, whole: data, payload: data[start:end]}, nil
}

// bootable returns the ELF file if a VM can enter it directly, which spares an emulated CPU the decompression.
// Otherwise, as for a rare kind of compression, it returns the bzImage.
func (b bzImage) bootable() ([]byte, error) {
	size := int64(le.Uint32(b.payload[len(b.payload)-4:]))
	if size > maxImage {
		return b.whole, nil
	}
	r, err := decompress(bytes.NewReader(b.payload))
	if err != nil {
		return nil, fmt.Errorf("decompress the image: %w", err)
	}
	defer r.Close()
	// Reading stops at the size, since a decoder would take the bytes that give it for another stream.
	var out bytes.Buffer
	n, err := out.ReadFrom(io.LimitReader(r, size))
	if err != nil && n < size {
		return nil, fmt.Errorf("decompress the image: %w", err)
	}
	if n < size || !hasPVHNote(out.Bytes()) {
		return b.whole, nil
	}
	return out.Bytes(), nil
}

func hasPVHNote(data []byte) bool {
	f, err := elf.NewFile(bytes.NewReader(data))
	if err != nil {
		return false
	}
	for _, p := range f.Progs {
		if p.Type != elf.PT_NOTE || p.Off > uint64(len(data)) || p.Filesz > uint64(len(data))-p.Off {
			continue
		}
		for notes := data[p.Off : p.Off+p.Filesz]; len(notes) >= 16; {
			name, content := int64(le.Uint32(notes)), int64(le.Uint32(notes[4:]))
			if name == 4 && le.Uint32(notes[8:]) == pvhNote && string(notes[12:16]) == "Xen\x00" {
				return true
			}
			notes = notes[min(12+(name+3)&^3+(content+3)&^3, int64(len(notes))):]
		}
	}
	return false
}

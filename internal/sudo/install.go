package sudo

import (
	"cmp"
	"encoding/binary"
	"io"
	"os"

	"github.com/paddock-sandbox/paddock/internal/template"
)

// Install makes sudo set-uid. The agent calls it, as root, in a root file system whose changes stay inside its kernel.
//
// The agent's own file is the host's, and has no such bit. Copying it would slow every start, so the set-uid file
// is a program with no code, which names the agent as its interpreter in the way that others name ld.so.
func Install() error {
	agent, err := os.Open(template.Agent)
	if err != nil {
		return err
	}
	defer agent.Close()
	header := make([]byte, headerSize)
	if _, err := io.ReadFull(agent, header); err != nil {
		return err
	}
	return cmp.Or(os.Remove(template.Sudo), os.WriteFile(template.Sudo, stub(header, template.Agent), 0o755), os.Chmod(template.Sudo, os.ModeSetuid|0o755))
}

// The sizes of a 64-bit ELF file's header, and of each entry in its table of segments.
const headerSize, segmentSize = 64, 56

type segment struct {
	Kind, Flags                                            uint32
	Offset, Address, Physical, FileSize, MemorySize, Align uint64
}

// stub returns such a program, for the machine that the interpreter's header names.
func stub(header []byte, interpreter string) []byte {
	const (
		relocatable          = 3 // ET_DYN, so that it is put clear of the interpreter
		load, interp, readOK = 1, 3, 4
		nameAt               = headerSize + 2*segmentSize
	)
	order, name := binary.LittleEndian, interpreter+"\x00"
	file := make([]byte, headerSize)
	copy(file[:24], header) // the magic number, the class, the machine and the version
	order.PutUint16(file[16:], relocatable)
	order.PutUint64(file[32:], headerSize) // where the table is
	order.PutUint16(file[52:], headerSize)
	order.PutUint16(file[54:], segmentSize)
	order.PutUint16(file[56:], 2)
	size := uint64(len(name))
	file, _ = binary.Append(file, order, []segment{ // they have a fixed size
		{Kind: interp, Flags: readOK, Offset: nameAt, FileSize: size, Align: 1},
		{Kind: load, Flags: readOK, FileSize: nameAt + size, MemorySize: nameAt + size, Align: 1 << 12},
	})
	return append(file, name...)
}

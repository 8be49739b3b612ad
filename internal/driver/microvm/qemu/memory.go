package qemu

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	pageSize = 4 << 10
	// batch is how many pages are dealt with at a time.
	batch = 256
)

// Process is a QEMU, by its directory in a /proc.
type Process string

// SaveChanges writes to a copy of the file that the guest's memory started as the pages that the guest has changed since. The guest must stand still.
//
// QEMU's own migration would write a stream, which each restore would have to read into memory of its own.
func (p Process) SaveChanges(ctx context.Context, to *os.File, size int64) error {
	start, err := p.findMemory(size)
	if err != nil {
		return err
	}
	memory, err := os.Open(string(p) + "/mem")
	if err != nil {
		return err
	}
	defer memory.Close()
	pagemap, err := os.Open(string(p) + "/pagemap")
	if err != nil {
		return err
	}
	defer pagemap.Close()
	states := bufio.NewReaderSize(io.NewSectionReader(pagemap, start/pageSize*8, size/pageSize*8), 64<<10)
	state, pages := make([]byte, 8), make([]byte, batch*pageSize)
	for at, run := int64(0), int64(0); at <= size; at += pageSize { // run is the length of the changed pages just before at
		changed := false
		if at < size {
			if _, err := io.ReadFull(states, state); err != nil {
				return fmt.Errorf("read the map of the guest's memory: %w", err)
			}
			changed = isPrivate(binary.NativeEndian.Uint64(state))
		}
		if run > 0 && (!changed || run == int64(len(pages))) {
			if _, err := memory.ReadAt(pages[:run], start+at-run); err != nil {
				return fmt.Errorf("read the guest's memory: %w", err)
			} else if err := errors.Join(writeSparsely(to, pages[:run], at-run), ctx.Err()); err != nil {
				return err
			}
			run = 0
		}
		if changed {
			run += pageSize
		}
	}
	return nil
}

// isPrivate reads an entry of a pagemap.
func isPrivate(state uint64) bool {
	const present, swapped, ofAFile = 1 << 63, 1 << 62, 1 << 61
	return state&(present|swapped) != 0 && state&ofAFile == 0
}

// writeSparsely leaves a hole for a batch of zeros, where the file system can.
func writeSparsely(to *os.File, data []byte, at int64) error {
	if len(data) == batch*pageSize && bytes.Count(data, []byte{0}) == len(data) &&
		unix.Fallocate(int(to.Fd()), unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, at, int64(len(data))) == nil {
		return nil
	}
	_, err := to.WriteAt(data, at)
	return err
}

// findMemory returns the address of the guest's memory in QEMU's.
func (p Process) findMemory(size int64) (int64, error) {
	maps, err := os.Open(string(p) + "/maps")
	if err != nil {
		return 0, err
	}
	defer maps.Close()
	for lines := bufio.NewScanner(maps); lines.Scan(); {
		var start, end, offset int64
		var access string
		_, err := fmt.Sscanf(lines.Text(), "%x-%x %s %x", &start, &end, &access, &offset)
		if err == nil && access == "rw-p" && offset == 0 && end-start == size && strings.Contains(lines.Text(), "/") {
			return start, nil
		}
	}
	return 0, errors.New("QEMU has no mapping of the guest's memory")
}

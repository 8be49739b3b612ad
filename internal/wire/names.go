package wire

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/paddock-sandbox/paddock/internal/egress"
)

// A name's address is 198.19.0.0 plus its slot, in a range that is set aside for tests of networks.
const (
	maxSlots = 16384
	// keptSlots are never given to another name.
	keptSlots = 2048
	slotSize  = 256
	// namesVersion fills slot 0 of the file.
	namesVersion = "paddock names 1"
)

// Names holds the addresses that a sandbox has been given for names. Its programs
// remember those for longer than a daemon lives, so they are also kept in a file.
// Past maxSlots, the oldest but for the first few is given to another name.
type Names struct {
	file string

	mu     sync.Mutex
	slots  []string // nil until the file has been read
	byName map[string]int
	next   int
}

// NewNames does no I/O.
func NewNames(file string) *Names { return &Names{file: file} }

// Begin forgets every name, for a sandbox that is starting. It returns lines for
// its /etc/hosts, which spare the names that it is likely to use a trip to the daemon.
func (n *Names) Begin(likely []string) string {
	n.mu.Lock()
	_ = os.Remove(n.file) // if it stays, so do its names
	n.slots = nil
	n.mu.Unlock()
	var lines strings.Builder
	for _, name := range likely {
		if addr := n.AddressOf(name); slotOf(addr) < keptSlots {
			fmt.Fprintln(&lines, addr, name)
		}
	}
	return lines.String()
}

func slotOf(addr netip.Addr) int { return int(addr.As4()[2])<<8 | int(addr.As4()[3]) }

func (n *Names) loadLocked() {
	if n.slots != nil {
		return
	}
	n.slots, n.byName = []string{""}, make(map[string]int)
	data, _ := os.ReadFile(n.file) // without it, programs must look their names up again
	if bytes.HasPrefix(data, []byte(namesVersion+"\x00")) {
		for slot := range slices.Chunk(data[min(len(data), slotSize):min(len(data), maxSlots*slotSize)], slotSize) {
			name, _ := egress.ParseName(string(bytes.TrimRight(slot, "\x00"))) // a damaged slot is empty
			n.byName[name], n.slots = len(n.slots), append(n.slots, name)
		}
	}
	n.next = len(n.slots)
}

// AddressOf gives a name an address, unless it has one.
func (n *Names) AddressOf(name string) netip.Addr {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.loadLocked()
	slot, known := n.byName[name]
	if !known {
		if slot = n.next; slot == maxSlots {
			slot = keptSlots
		} else if slot == len(n.slots) {
			n.slots = append(n.slots, "")
		}
		delete(n.byName, n.slots[slot])
		n.slots[slot], n.byName[name], n.next = name, slot, slot+1
		n.store(slot, name)
	}
	return netip.AddrFrom4([4]byte{198, 19, byte(slot >> 8), byte(slot)})
}

// store may fail, as on a full disk. Only a later daemon would miss the name.
func (n *Names) store(slot int, name string) {
	_ = os.Mkdir(filepath.Dir(n.file), 0o700)
	if f, err := os.OpenFile(n.file, os.O_WRONLY|os.O_CREATE, 0o600); err == nil {
		defer f.Close()
		for at, text := range map[int]string{0: namesVersion, slot: name} {
			_, _ = f.WriteAt(append([]byte(text), make([]byte, slotSize-len(text))...), int64(at*slotSize))
		}
	}
}

// nameOf returns "" for an address that was not given out.
func (n *Names) nameOf(addr netip.Addr) string {
	if addr = addr.Unmap(); !addr.Is4() {
		return ""
	}
	b := addr.As4()
	n.mu.Lock()
	defer n.mu.Unlock()
	n.loadLocked()
	if slot := slotOf(addr); b[0] == 198 && b[1] == 19 && slot < len(n.slots) {
		return n.slots[slot]
	}
	return ""
}

// CopyNames gives another sandbox, whose programs come from this one, the same addresses.
func CopyNames(from, to string) error {
	data, err := os.ReadFile(from)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return cmp.Or(err, os.MkdirAll(filepath.Dir(to), 0o700), os.WriteFile(to, data, 0o600))
}

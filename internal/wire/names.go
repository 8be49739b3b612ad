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

// block is the first three bytes of an address. A name's address is that plus its slot.
type block [3]byte

var (
	// onDevice is in a range that is set aside for tests of networks.
	onDevice = block{198, 19, 0}
	// onLoopback begins past the address of the sandbox's resolver.
	onLoopback = block{127, 19, 1}
)

func (b block) address(slot int) netip.Addr {
	return netip.AddrFrom4([4]byte{b[0], b[1], b[2] + byte(slot>>8), byte(slot)})
}

// slot is negative for an address before the block, or in another network.
func (b block) slot(addr netip.Addr) int {
	if addr = addr.Unmap(); !addr.Is4() {
		return -1
	} else if a := addr.As4(); a[0] == b[0] && a[1] == b[1] {
		return (int(a[2])-int(b[2]))<<8 + int(a[3])
	}
	return -1
}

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
		if slot := n.slotFor(name); slot < keptSlots {
			fmt.Fprintln(&lines, onDevice.address(slot), name)
		}
	}
	return lines.String()
}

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

// AddressOf gives a name an address behind the device, unless it has one.
func (n *Names) AddressOf(name string) netip.Addr { return onDevice.address(n.slotFor(name)) }

func (n *Names) slotFor(name string) int {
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
	return slot
}

// bySlot has "" for a slot that is empty.
func (n *Names) bySlot() []string {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.loadLocked()
	return slices.Clone(n.slots)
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

// nameIn returns "" for an address that was not given out.
func (n *Names) nameIn(b block, addr netip.Addr) string {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.loadLocked()
	if slot := b.slot(addr); slot >= 0 && slot < len(n.slots) {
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

package jailed

import (
	"fmt"
	"hash/crc32"
	"os"
	"strings"
	"sync"

	"github.com/paddock-sandbox/paddock/internal/fstree"
)

// A root daemon takes its sandboxes' ids from a range that systemd's allocation
// of ids leaves unused, above those that it gives to containers.
const (
	firstID = 0x7000_0000
	idCount = 1 << 27
	nobody  = 65534
)

var ownIDMap = sync.OnceValue(func() string {
	data, _ := os.ReadFile("/proc/self/uid_map") // unreadable maps nothing
	return string(data)
})

// Owner implements driver.Driver. Root's sandboxes each get an id that no
// account has; anyone else has only their own to give.
func (Host) Owner(id string) fstree.Owner {
	if os.Geteuid() == 0 {
		for _, candidate := range []int{firstID + int(crc32.ChecksumIEEE([]byte(id))%idCount), nobody} {
			if isMapped(ownIDMap(), candidate) {
				return fstree.Owner{UID: candidate, GID: candidate}
			}
		}
	}
	return fstree.Self()
}

// isMapped reports whether an id exists where the daemon runs, which may itself be a container.
func isMapped(idMap string, id int) bool {
	for line := range strings.Lines(idMap) {
		var first, outside, count int
		if _, err := fmt.Sscan(line, &first, &outside, &count); err == nil && id >= first && id < first+count {
			return true
		}
	}
	return false
}

package mcp

import (
	"context"
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

const (
	maxBlockedHosts = 5
	denialsPatience = 2 * time.Second
)

// denials are the counts of a sandbox's that the model has been told of. The log's
// times would not do, since a repeat keeps that of the first.
type denials struct {
	mu   sync.Mutex
	told map[string]int64
}

// news returns the hosts whose counts have grown.
func (d *denials) news(blocked []client.Blocked) (hosts []string) {
	counts := make(map[string]int64)
	for _, b := range blocked {
		host := sandbox.Plain(fmt.Sprintf("%.253s", b.Host))
		if b.Port != 0 {
			host = net.JoinHostPort(host, strconv.Itoa(b.Port))
		}
		counts[host] += b.Count
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, host := range slices.Sorted(maps.Keys(counts)) {
		if counts[host] > d.told[host] {
			hosts = append(hosts, host)
		}
	}
	d.told = counts
	return hosts
}

// sayBlocked keeps a model from taking the gate for a fault that it could work around.
// It speaks after a success too, which a pipeline may have made of a failure.
func (c *call) sayBlocked(ctx context.Context, b *box) {
	ctx, cancel := context.WithTimeout(ctx, denialsPatience)
	defer cancel()
	e, err := c.Client.Egress(ctx, b.id)
	if err != nil { // the command's own result is the news
		return
	}
	hosts := b.denials.news(e.Blocked)
	if more := len(hosts) - maxBlockedHosts; more > 0 {
		hosts = append(hosts[:maxBlockedHosts], fmt.Sprintf("and %d more", more))
	}
	if len(hosts) > 0 {
		c.say("[blocked: %s. Only the user can allow a host; paddock egress log %s --denied shows them how.]", strings.Join(hosts, ", "), b.name)
	}
}

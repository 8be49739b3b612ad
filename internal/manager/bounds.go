package manager

import (
	"time"

	"github.com/paddock-sandbox/paddock/internal/store"
)

// spareLife is how long a spare, whose caller is not yet known, is started for.
const spareLife = 72 * time.Hour

// until is the end that an instance for r is started with.
func until(r store.Record) time.Time {
	now := time.Now()
	switch {
	case r.Spare:
		return now.Add(spareLife)
	case r.ExpiresAt.Before(now.Add(saveTimeout)): // it may be a rescue, which has no clocks
		return now.Add(saveTimeout)
	}
	return r.ExpiresAt
}

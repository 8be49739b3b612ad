package qemu

import (
	"sync"
	"time"
)

func readTSC() uint64

// tscKHz is how fast the host's time-stamp counter runs. An emulated guest reads that counter, and has nothing sound to measure it by.
var tscKHz = sync.OnceValue(func() uint64 {
	began, first := sampleTSC()
	time.Sleep(100 * time.Millisecond)
	ended, last := sampleTSC()
	return uint64(float64(last-first) / ended.Sub(began).Seconds() / 1000)
})

// sampleTSC reads both clocks at once, as nearly as some tries allow.
func sampleTSC() (at time.Time, count uint64) {
	for try, least := 0, ^uint64(0); try < 100; try++ {
		before, now := readTSC(), time.Now()
		if took := readTSC() - before; took < least {
			at, count, least = now, before+took/2, took
		}
	}
	return at, count
}

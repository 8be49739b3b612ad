package manager

import (
	"context"
	"time"

	"github.com/paddock-sandbox/paddock/internal/driver"
)

// poolerOf returns d if it keeps its pools itself.
func poolerOf(d driver.Driver) (driver.Pooler, bool) {
	pooler, ok := d.(driver.Pooler)
	return pooler, ok && pooler.KeepsPools()
}

// keepPoolsOf tells a driver which pools are its own to keep. It runs apart from keepPools, which a slow cluster must not hold up.
func (m *Manager) keepPoolsOf(d driver.Driver, changed <-chan struct{}) {
	for m.closing.Err() == nil {
		if err := m.handPools(d); err != nil && m.closing.Err() == nil {
			m.Log.Error("set the pools of a boundary", "boundary", d.Traits().Name, "error", err)
		}
		select {
		case <-m.closing.Done():
		case <-changed:
		case <-time.After(retrySpare):
		}
	}
}

func (m *Manager) handPools(d driver.Driver) error {
	if _, err := supportOf(m.closing, d); err != nil {
		return nil // keepPools reports it of each pool that it concerns.
	}
	pooler, keeps := poolerOf(d)
	if !keeps {
		return nil
	}
	ctx, cancel := context.WithTimeout(m.closing, retrySpare)
	defer cancel()
	var pools []driver.Pool
	var handed []poolSetting
	for _, setting := range m.pools.all() {
		if spec, ok := m.specOfPool(ctx, d, setting); ok {
			pools, handed = append(pools, driver.Pool{Spec: spec, Size: setting.Size}), append(handed, setting)
		}
	}
	if err := ctx.Err(); err != nil { // the list may be short
		return err
	}
	m.pools.hand(pooler, handed)
	return pooler.SetPools(ctx, pools)
}

// specOfPool describes the instances of a pool, if it is d's. One that cannot be planned is left to keepPools, which says why.
func (m *Manager) specOfPool(ctx context.Context, d driver.Driver, setting poolSetting) (driver.Spec, bool) {
	b, from, err := m.planSpare(ctx, setting)
	defer from.release()
	if err != nil || b.record.Boundary != d.Traits().Name {
		return driver.Spec{}, false
	}
	spec, err := m.specOf(ctx, b, b.record, launching{pool: setting.Template})
	if err != nil {
		m.pools.fail(setting, err.Error())
	}
	return spec, err == nil
}

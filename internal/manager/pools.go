package manager

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/paddock-sandbox/paddock/internal/driver"
	"github.com/paddock-sandbox/paddock/internal/fstree"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// poolSetting is what the host's user asked of one template. Its JSON is a stored format.
type poolSetting struct {
	Project  string `json:"project"`
	Template string `json:"template"`
	sandbox.Pool
}

const poolsVersion = 1

type poolsFile struct {
	Version int           `json:"version"`
	Pools   []poolSetting `json:"pools"`
}

// spare is a sandbox that has been started, and that nobody has been given.
type spare struct {
	*box
	setting poolSetting
	// template is the id of its template, unless that is base, and memory is as in its basis.
	template string
	memory   bool
}

// pools holds the settings and the spares.
type pools struct {
	file string
	// changed tells keepPools to look again.
	changed chan struct{}

	mu       sync.Mutex
	settings []poolSetting
	spares   []spare // oldest first
	failures map[poolSetting]failure
	// handed are the settings that have no spares, since their driver keeps the pool. Each of watchers is told when settings change.
	handed   map[poolSetting]driver.Pooler
	watchers []chan struct{}
}

type failure struct {
	why string
	at  time.Time
}

func openPools(file string) (*pools, error) {
	stored, err := fstree.ReadJSON[poolsFile](file)
	if stored.Version > poolsVersion {
		return nil, fmt.Errorf("%s was written by a newer Paddock; upgrade this one", file)
	} else if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("read %s: %w; delete it, and set the pools again", file, err)
	}
	return &pools{file: file, changed: make(chan struct{}, 1), settings: stored.Pools,
		failures: make(map[poolSetting]failure), handed: make(map[poolSetting]driver.Pooler)}, nil
}

func (p *pools) nudge() { nudge(p.changed) }

func nudge(changed chan<- struct{}) {
	select {
	case changed <- struct{}{}:
	default:
	}
}

// watch returns a channel that is told of each change to the settings.
func (p *pools) watch() <-chan struct{} {
	p.mu.Lock()
	defer p.mu.Unlock()
	changed := make(chan struct{}, 1)
	p.watchers = append(p.watchers, changed)
	return changed
}

func (p *pools) all() []poolSetting {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.settings)
}

// hand notes all the settings whose pools a driver keeps.
func (p *pools) hand(to driver.Pooler, settings []poolSetting) {
	p.mu.Lock()
	defer p.mu.Unlock()
	maps.DeleteFunc(p.handed, func(_ poolSetting, keeper driver.Pooler) bool { return keeper == to })
	for _, s := range settings {
		p.handed[s] = to
		delete(p.failures, s)
	}
}

// leave notes one more, of which its driver will be told.
func (p *pools) leave(to driver.Pooler, s poolSetting) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.handed[s] = to
}

func (p *pools) set(s poolSetting) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	settings := slices.DeleteFunc(slices.Clone(p.settings), func(old poolSetting) bool { return old.Project == s.Project && old.Template == s.Template })
	if s.Size > 0 {
		settings = append(settings, s)
	} else if len(settings) == len(p.settings) {
		return nil
	}
	if err := fstree.WriteJSON(p.file, poolsFile{poolsVersion, settings}); err != nil {
		return err
	}
	p.settings = settings
	clear(p.failures)
	p.nudge()
	for _, changed := range p.watchers {
		nudge(changed)
	}
	return nil
}

// isOf reports whether a spare is what a setting asks for, whatever their number.
func (s spare) isOf(setting poolSetting) bool {
	setting.Size = s.setting.Size
	return s.setting == setting
}

func (p *pools) countLocked(setting poolSetting) (n int) {
	for _, s := range p.spares {
		if s.isOf(setting) {
			n++
		}
	}
	return n
}

func (p *pools) describe(project, template string) sandbox.Pool {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, s := range p.settings {
		if s.Project == project && s.Template == template {
			pool := s.Pool
			pool.Ready, pool.Failure = p.countLocked(s), p.failures[s].why
			if keeper := p.handed[s]; keeper != nil {
				state := keeper.PoolState(project, template)
				pool.Ready, pool.Failure = state.Ready, cmp.Or(state.Failure, pool.Failure)
			}
			return pool
		}
	}
	return sandbox.Pool{}
}

func (p *pools) ready() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.spares)
}

func (p *pools) add(s spare) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.spares = append(p.spares, s)
	delete(p.failures, s.setting)
}

// take removes the oldest spare that fits, which is asked under the lock.
func (p *pools) take(fits func(spare) bool) (spare, bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	i := slices.IndexFunc(p.spares, fits)
	if i < 0 {
		return spare{}, false
	}
	s := p.spares[i]
	p.spares = slices.Delete(p.spares, i, i+1)
	return s, true
}

// isSurplusLocked reports whether no setting asks for a spare.
func (p *pools) isSurplusLocked(s spare) bool {
	i := slices.IndexFunc(p.settings, s.isOf)
	return i < 0 || p.countLocked(p.settings[i]) > p.settings[i].Size
}

// retrySpare is the wait after a spare has failed.
const retrySpare = 30 * time.Second

// lacking returns the pool that has the least of its size, unless all are full, are their driver's, or have just failed.
func (p *pools) lacking() (neediest poolSetting, found bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	least := 1.0
	for _, s := range p.settings {
		if share := float64(p.countLocked(s)) / float64(s.Size); share < least && p.handed[s] == nil && time.Since(p.failures[s].at) >= retrySpare {
			neediest, found, least = s, true, share
		}
	}
	return neediest, found
}

func (p *pools) fail(s poolSetting, why string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.failures[s] = failure{why, time.Now()}
}

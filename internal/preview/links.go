package preview

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/paddock-sandbox/paddock/internal/fstree"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// Bounds on links.
const (
	DefaultLife = 24 * time.Hour
	MaxLife     = 30 * 24 * time.Hour
	maxLinks    = 1000 // of one sandbox
)

// Link admits visitors to one port. Its JSON is a stored format.
type Link struct {
	ID   string `json:"id"`
	Port int    `json:"port"`
	// Public is set if it needs no token.
	Public bool `json:"public,omitempty"`
	// Maker is the caller for whom its visitors act. KeyID is empty for the host's user.
	Maker     string    `json:"maker"`
	KeyID     string    `json:"key_id,omitempty"`
	CreatedAt time.Time `json:"created_at"`
	// ExpiresAt may be zero for a public one.
	ExpiresAt time.Time `json:"expires_at,omitzero"`
}

// Request asks for a link. Without a Life, a private one has DefaultLife, and a public one does not expire.
type Request struct {
	Port   int
	Public bool
	Life   time.Duration
}

// Plan returns the link that r asks for, less its maker.
func (r Request) Plan(now time.Time) (Link, error) {
	l := Link{ID: sandbox.NewID(), Port: r.Port, Public: r.Public, CreatedAt: now.UTC()}
	if r.Life != 0 && (r.Life < time.Second || r.Life > MaxLife) {
		return l, sandbox.Invalid.At("expires_in_seconds", "a link lasts from 1 second to 30 days; ask for a time within that")
	} else if r.Life != 0 || !r.Public {
		l.ExpiresAt = l.CreatedAt.Add(cmp.Or(r.Life, DefaultLife))
	}
	return l, nil
}

const linksVersion = 1

type storedLinks struct {
	Version int    `json:"version"`
	Secret  []byte `json:"secret"`
	Links   []Link `json:"links"`
}

// Links are those of one sandbox. They are read from the disk at their first use.
type Links struct {
	id, dir string
	// works reports whether a key still does.
	works func(keyID string) bool

	mu     sync.Mutex
	secret []byte
	links  []Link
	// standing ends, for a link's id, when that is taken back.
	standing map[string]standing
}

type standing struct {
	ctx context.Context
	end context.CancelFunc
}

// NewLinks keeps the links of sandbox id in dir, which it makes when it has one.
func NewLinks(id, dir string, works func(keyID string) bool) *Links {
	return &Links{id: id, dir: dir, works: works, standing: make(map[string]standing)}
}

func (s *Links) file() string { return filepath.Join(s.dir, "links.json") }

func (s *Links) loadLocked() error {
	if s.secret != nil {
		return nil
	}
	stored, err := fstree.ReadJSON[storedLinks](s.file())
	switch {
	case errors.Is(err, fs.ErrNotExist):
		stored.Secret = make([]byte, secretBytes)
		_, _ = rand.Read(stored.Secret) // it never fails
	case err != nil:
		return fmt.Errorf("read %s: %w; deleting it takes back the sandbox's links", s.file(), err)
	case stored.Version != linksVersion || len(stored.Secret) != secretBytes:
		return fmt.Errorf("%s has a format that this Paddock does not know; upgrade it", s.file())
	}
	s.secret, s.links = stored.Secret, stored.Links
	return nil
}

func (s *Links) storeLocked(links []Link) error {
	// Not MkdirAll, which would bring back the directory of a sandbox that has just ended.
	err := os.Mkdir(s.dir, 0o700)
	if err == nil {
		err = fstree.Sync(filepath.Dir(s.dir))
	}
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return fstree.WriteJSON(s.file(), storedLinks{linksVersion, s.secret, links})
}

func (s *Links) isLive(l Link) bool {
	return (l.ExpiresAt.IsZero() || time.Now().Before(l.ExpiresAt)) && (l.KeyID == "" || s.works(l.KeyID))
}

// keepLocked replaces the links, and ends the visits of those that are gone.
func (s *Links) keepLocked(links []Link) {
	s.links = links
	for id, st := range s.standing {
		if !slices.ContainsFunc(links, func(l Link) bool { return l.ID == id }) {
			st.end()
			delete(s.standing, id)
		}
	}
}

func (s *Links) liveLocked() []Link {
	return slices.DeleteFunc(slices.Clone(s.links), func(l Link) bool { return !s.isLive(l) })
}

// List returns those that still work, oldest first.
func (s *Links) List() ([]Link, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	err := s.loadLocked()
	return s.liveLocked(), err
}

// Add returns the token of a link that is private. A port has
// one public link, so a second takes the place of the first.
func (s *Links) Add(l Link) (token string, _ error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.loadLocked(); err != nil {
		return "", err
	}
	links := s.liveLocked()
	if i := slices.IndexFunc(links, func(old Link) bool { return old.Public && old.Port == l.Port }); l.Public && i >= 0 {
		links = slices.Delete(links, i, i+1)
	}
	if len(links) >= maxLinks {
		return "", sandbox.Errorf(sandbox.Exhausted, "the sandbox already has %d links; take some back with paddock url --revoke", maxLinks)
	}
	links = append(links, l)
	if err := s.storeLocked(links); err != nil {
		return "", err
	}
	if s.keepLocked(links); l.Public {
		return "", nil
	}
	return s.sign(l.ID, l.Port, l.ExpiresAt.Unix()), nil
}

// Revoke takes back the link with the id ref, or every link to the port ref, and ends their visits.
func (s *Links) Revoke(ref string) (revoked []Link, _ error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.loadLocked(); err != nil {
		return nil, err
	}
	var kept []Link
	for _, l := range s.liveLocked() {
		if l.ID == ref || strconv.Itoa(l.Port) == ref {
			revoked = append(revoked, l)
		} else {
			kept = append(kept, l)
		}
	}
	if len(revoked) == 0 { // ref is not repeated, since it may be a token given by mistake
		return nil, sandbox.Errorf(sandbox.NotFound, "the sandbox has no link with that id or port; paddock url ID lists them")
	}
	s.keepLocked(kept)
	if err := s.storeLocked(kept); err != nil {
		// A full disk still lets the file go, and no restart may bring back what was revoked.
		return revoked, errors.Join(fmt.Errorf("it is taken back, but the sandbox's other links will end with the daemon: %w", err), os.Remove(s.file()))
	}
	return revoked, nil
}

// Enter finds the link by which a visitor may reach a port: that of the first good token, or else a
// public one. The context ends when that link does. Call leave after the visit.
func (s *Links) Enter(ctx context.Context, port int, tokens []string) (_ context.Context, _ Pass, leave func(), _ error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.loadLocked(); err != nil {
		return nil, Pass{}, nil, err
	}
	pass, err := s.findLocked(port, tokens)
	if err != nil {
		return nil, pass, nil, err
	}
	st, ok := s.standing[pass.ID]
	if !ok {
		st.ctx, st.end = context.WithCancel(context.Background())
		s.standing[pass.ID] = st
	}
	stopClock := func() {}
	if !pass.ExpiresAt.IsZero() {
		ctx, stopClock = context.WithDeadlineCause(ctx, pass.ExpiresAt, errExpired)
	}
	ctx, cancel := context.WithCancelCause(ctx)
	stopWatching := context.AfterFunc(st.ctx, func() { cancel(errRevoked) })
	return ctx, pass, func() {
		stopWatching()
		cancel(nil)
		stopClock()
	}, nil
}

// Pass is the link that admitted a visitor, with the token that was shown for it, if any.
type Pass struct {
	Link
	Token string
}

func (s *Links) findLocked(port int, tokens []string) (Pass, error) {
	var refusal error
	for _, token := range tokens {
		id, expiry, signed := s.verify(token, port)
		i := slices.IndexFunc(s.links, func(l Link) bool { return signed && l.ID == id })
		switch {
		case !signed:
		case i >= 0 && s.isLive(s.links[i]):
			return Pass{s.links[i], token}, nil
		case time.Now().Unix() >= expiry:
			refusal = cmp.Or(refusal, errExpired)
		default:
			refusal = cmp.Or(refusal, errRevoked)
		}
	}
	if i := slices.IndexFunc(s.links, func(l Link) bool { return l.Public && l.Port == port && s.isLive(l) }); i >= 0 {
		return Pass{Link: s.links[i]}, nil
	}
	return Pass{}, cmp.Or(refusal, ErrPrivate)
}

package router

import "sync"

// shares bounds what each user has of something, and all together. The last quarter is kept for those who have little.
type shares struct {
	each, all int

	mu    sync.Mutex
	total int
	taken map[string]int
}

func (s *shares) take(user string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if n := s.taken[user]; n >= s.each || s.total >= s.all || s.total >= s.all*3/4 && n > s.each/16 {
		return false
	} else if s.taken == nil {
		s.taken = make(map[string]int)
	}
	s.taken[user]++
	s.total++
	return true
}

func (s *shares) give(user string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.total--
	if s.taken[user]--; s.taken[user] == 0 {
		delete(s.taken, user)
	}
}

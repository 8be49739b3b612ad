package lifecycle

import (
	"context"

	"github.com/paddock-sandbox/paddock/internal/access"
	"github.com/paddock-sandbox/paddock/internal/environment"
)

// Place returns where a request would run, so that a client need prepare and approve only what that place takes.
func (s *Service) Place(ctx context.Context, r environment.Request) (environment.Place, error) {
	w := wish{Request: r}
	if err := access.From(ctx).Need(access.Manage); err != nil {
		return "", err
	} else if w.Fork {
		w.stripFork()
	}
	err := s.choosePlace(&w)
	return w.Place, err
}

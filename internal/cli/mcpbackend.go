package cli

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"sync/atomic"

	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// maxPrefixBytes leaves half of a name to the model.
const maxPrefixBytes = 30

// mcpBackend makes every sandbox from one plan, which nothing that happens later can change.
type mcpBackend struct {
	app     *app
	flags   createFlags
	plan    plan
	sweeper *sweeper
	// built is set once --rebuild has had its effect.
	built atomic.Bool
}

func (a *app) newMCPBackend(ctx context.Context, flags createFlags) (*mcpBackend, error) {
	if prefix := flags.request.Name; len(prefix) > maxPrefixBytes {
		return nil, fmt.Errorf("--name starts the name of each sandbox, so give up to %d characters", maxPrefixBytes)
	} else if err := sandbox.ValidateName("name", prefix); err != nil && prefix != "" {
		return nil, err
	}
	p, err := a.planSandbox(ctx, &flags, defaults{onIdle: client.OnIdlePause})
	if err != nil {
		return nil, err
	} else if err := checkSourcesAreFixed(p); err != nil {
		return nil, err
	} else if p.code.inGit && !takesSnapshot(p.CreateRequest) && p.Code != string(sandbox.PlaceNone) {
		a.uploaded = p.code.repo // it is, by the time that any work is held
	}
	b := &mcpBackend{app: a, flags: flags, plan: p}
	b.sweeper, err = startSweeper(a.uploaded)
	return b, err
}

func (b *mcpBackend) nameFor(name string) string {
	if b.plan.Name == "" {
		return name
	}
	return b.plan.Name + "-" + cmp.Or(name, sandbox.NameFor(sandbox.NewID()))
}

func (b *mcpBackend) Create(ctx context.Context, name string, metadata map[string]string) (client.Sandbox, error) {
	a, p := *b.app, b.plan // creating writes to both
	p.Name, p.Rebuild, p.Metadata = b.nameFor(name), p.Rebuild && !b.built.Load(), make(map[string]string)
	maps.Copy(p.Metadata, b.plan.Metadata)
	maps.Copy(p.Metadata, metadata)
	s, err := a.createPlanned(ctx, b.flags, p, nil)
	if err == nil {
		b.built.Store(true)
		b.sweeper.add(s.ID)
	}
	return s, err
}

func (b *mcpBackend) Fork(ctx context.Context, id string, request client.ForkRequest) ([]client.Sandbox, error) {
	request.Name = b.nameFor(request.Name)
	children, err := b.app.Fork(ctx, id, request)
	for _, child := range children {
		b.sweeper.add(child.ID)
	}
	return children, err
}

func (b *mcpBackend) Save(ctx context.Context, id string) (client.Saved, error) {
	saved, err := b.app.Save(ctx, id)
	if err != nil || !saved.Held {
		return saved, err
	} else if repo := b.app.checkoutOf(ctx, saved); repo != "" {
		return b.app.Import(ctx, id, repo)
	}
	return saved, nil
}

func (b *mcpBackend) Remove(ctx context.Context, id string) (client.Removal, error) {
	removal, err := b.app.removeOrCollect(ctx, id)
	if err == nil || hasEnded(err) {
		b.sweeper.forget(id)
	}
	announce(removal)
	return removal, err
}

// removeOrCollect is remove that also fetches the held work of a sandbox that has ended already.
func (a *app) removeOrCollect(ctx context.Context, id string) (client.Removal, error) {
	removal, err := a.remove(ctx, id)
	if !hasEnded(err) || a.uploaded == "" {
		return removal, err
	} else if remains, _ := a.GetRemains(ctx, id); !remains.Held { // with none, there is nothing to fetch
		return removal, err
	}
	removal.Saved, err = a.collect(ctx, id, a.uploaded)
	return removal, err
}

func hasEnded(err error) bool { return client.CodeOf(err) == client.CodeNotFound }

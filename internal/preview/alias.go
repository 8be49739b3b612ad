package preview

import (
	"context"
	"errors"
	"net/http"
	"regexp"
)

// Aliases are names beneath a site that outlast the sandboxes that serve them. Each has links of its own, and routes.
type Aliases interface {
	// Enter is Links.Enter for an alias. It fails with ErrPrivate if there is none.
	Enter(ctx context.Context, name string, tokens []string) (_ context.Context, _ Pass, leave func(), _ error)
	// Route says where a request that was let in goes, or fails with ErrNoRoute. Call done after the request.
	Route(name, subdomain, path string) (_ Destination, done func(), _ error)
}

// Aliased is a Sandboxes that may have Aliases.
type Aliased interface{ Aliases() Aliases }

// Destination is a port of the sandbox with that id.
type Destination struct {
	Sandbox string
	Port    int
	// Visit is as Sandboxes has it.
	Visit func(ctx context.Context, isUse bool) (Visit, error)
}

// Failures of an alias.
var (
	ErrNoRoute error = &page{http.StatusNotFound, "no_route", "No route of this environment takes this host and path."}
	ErrDown    error = &page{http.StatusBadGateway, "not_listening", "This environment's application is not running. To see why, try: paddock env inspect"}

	errPrivateAlias error = &page{http.StatusUnauthorized, "private", "This environment is private, or has been removed. Open the whole of its URL, as paddock env ls prints it."}
)

// aliasForm is [SUBDOMAIN--]NAME. A name ends in a hash, and unlike PORT-ID it begins with a letter.
var aliasForm = regexp.MustCompile(`^(?:([a-z0-9]+(?:-[a-z0-9]+)*)--)?([a-z][a-z0-9]*(?:-[a-z0-9]+)*-[a-z2-7]{10})$`)

// AliasOrigin is that of an alias, or of a subdomain of it unless that is "".
func (s Site) AliasOrigin(name, subdomain string) string {
	if subdomain != "" {
		name = subdomain + "--" + name
	}
	return s.scheme() + "://" + name + "." + s.Host()
}

// AliasURL is what a visitor opens. path begins with a slash.
func (s Site) AliasURL(name, subdomain, path, token string) string {
	return s.AliasOrigin(name, subdomain) + path + "?" + tokenParameter + "=" + token
}

func (p *Proxy) aliases() Aliases {
	if with, ok := p.sandboxes.(Aliased); ok {
		return with.Aliases()
	}
	return nil
}

// admit finds the link by which a visitor may reach a target.
func (p *Proxy) admit(ctx context.Context, t target, tokens []string) (_ context.Context, _ Pass, leave func(), _ error) {
	if t.alias == "" {
		return p.sandboxes.AdmitVisitor(ctx, t.id, t.port, tokens)
	} else if p.aliases() == nil {
		return nil, Pass{}, nil, errPrivateAlias
	}
	return p.aliases().Enter(ctx, t.alias, tokens)
}

// route says where an admitted request goes.
func (p *Proxy) route(t target, path string) (_ Destination, done func(), _ error) {
	if t.alias != "" {
		return p.aliases().Route(t.alias, t.subdomain, path)
	}
	return Destination{t.id, t.port, func(ctx context.Context, isUse bool) (Visit, error) {
		return p.sandboxes.Visit(ctx, t.id, t.port, isUse)
	}}, func() {}, nil
}

// isShut reports whether a visitor has no link that works.
func isShut(err error) bool { return errors.Is(err, ErrPrivate) || errors.Is(err, errRevoked) }

package e2b

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"time"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// E2B's defaults and bounds.
const (
	defaultTimeout     = 5 * time.Minute
	defaultForkTimeout = 15 * time.Second
	maxForks           = 20
)

// noDomain stands where there are no previews. Given none, the SDKs would make addresses at E2B's own service.
const noDomain = "paddockd-has-no-preview-domain.invalid"

func (s *Server) addSandboxes() {
	for _, version := range []string{"", "/v2"} {
		control(s, "POST "+version+"/sandboxes", http.StatusCreated, s.create)
		control(s, "POST "+version+"/sandboxes/{id}/connect", http.StatusOK, s.connect)
	}
	control(s, "DELETE /sandboxes/{id}", http.StatusNoContent, s.kill)
	control(s, "POST /sandboxes/{id}/timeout", http.StatusNoContent, s.setTimeout)
	control(s, "POST /sandboxes/{id}/pause", http.StatusNoContent, s.pause)
	control(s, "POST /sandboxes/{id}/fork", http.StatusCreated, s.fork)
	s.route("GET /health", s.byToken, func(w http.ResponseWriter, r *http.Request) error {
		box, err := s.reachable(r.Context())
		if err == nil && box.State == sandbox.Paused {
			err = sandbox.Errorf(sandbox.NotRunning, "it is paused until it is used")
		} else if err == nil {
			w.WriteHeader(http.StatusNoContent)
		}
		return err
	})
}

// timed is the part of a request that sets a timeout.
type timed struct {
	Timeout *int32 `json:"timeout"`
}

// term is at least a second, since E2B takes 0 to mean at once.
func (t timed) term(absent time.Duration) (time.Duration, error) {
	if t.Timeout == nil {
		return absent, nil
	}
	term := time.Duration(cmp.Or(*t.Timeout, 1)) * time.Second
	return term, sandbox.ValidateSpan("timeout", term)
}

type newSandbox struct {
	timed
	TemplateID      string            `json:"templateID"`
	Metadata        map[string]string `json:"metadata"`
	EnvVars         map[string]string `json:"envVars"`
	Internet        *bool             `json:"allow_internet_access"`
	Network         network           `json:"network"`
	AutoPause       bool              `json:"autoPause"`
	AutoPauseMemory *bool             `json:"autoPauseMemory"`
	AutoResume      struct {
		Enabled bool `json:"enabled"`
	} `json:"autoResume"`
	VolumeMounts []sandbox.VolumeMount      `json:"volumeMounts"`
	Secure       *bool                      `json:"secure"`
	IAM          map[string]json.RawMessage `json:"iam"`
	MCP          map[string]json.RawMessage `json:"mcp"`
}

func isFalse(b *bool) bool { return b != nil && !*b }

func (in newSandbox) check() error {
	switch {
	case isFalse(in.Secure):
		return unsupported("secure: false", "every sandbox has a token, which the SDK sends by itself, so leave it out")
	case len(in.IAM) > 0:
		return unsupported("iam", "it issues no workload identities, so pass the credential in network.rules")
	case in.MCP != nil:
		return unsupported("mcp", "it has no MCP gateway, so start the server with commands.run")
	case in.AutoResume.Enabled && !in.AutoPause:
		return sandbox.Errorf(sandbox.Invalid, "autoResume needs autoPause; set lifecycle.onTimeout to pause")
	}
	return in.Network.check()
}

// handle is all that the SDKs need to use a sandbox.
type handle struct {
	SandboxID    string `json:"sandboxID"`
	TemplateID   string `json:"templateID"`
	Alias        string `json:"alias,omitempty"`
	ClientID     string `json:"clientID"`
	EnvdVersion  string `json:"envdVersion"`
	Domain       string `json:"domain"`
	AccessToken  string `json:"envdAccessToken,omitempty"`
	TrafficToken string `json:"trafficAccessToken,omitempty"`
}

// handleOf leaves out the tokens.
func (s *Server) handleOf(ctx context.Context, box sandbox.Sandbox) handle {
	h := handle{SandboxID: box.ID, ClientID: "paddock", EnvdVersion: envdVersion, Domain: noDomain}
	if h.TemplateID, h.Alias = s.templateOf(box); s.Manager.Previews.ForKeys {
		if site, err := s.Manager.Previews.Site(ctx); err == nil { // it fails only while the daemon stops
			h.Domain = site.Host()
		}
	}
	return h
}

func (s *Server) handOver(ctx context.Context, box sandbox.Sandbox) (h handle, err error) {
	h = s.handleOf(ctx, box)
	if h.AccessToken, err = s.Manager.Token(ctx, box.ID, sandbox.ForCalls); err == nil {
		h.TrafficToken, err = s.Manager.Token(ctx, box.ID, sandbox.ForVisits)
	}
	return h, err
}

func (s *Server) create(ctx context.Context, r *http.Request, in newSandbox) (handle, error) {
	term, err := in.term(defaultTimeout)
	if err = cmp.Or(err, in.check()); err != nil {
		return handle{}, err
	}
	req := sandbox.Request{Env: in.EnvVars, Metadata: in.Metadata, Volumes: in.VolumeMounts, Exposure: in.Network.exposure(),
		Clocks: sandbox.Clocks{Idle: term, OnIdle: sandbox.IdleRemove, Leased: true, DropsMemory: isFalse(in.AutoPauseMemory), StaysPaused: !in.AutoResume.Enabled}}
	if in.AutoPause {
		req.Clocks.OnIdle = sandbox.IdlePause
	}
	if req.Allow, err = s.rulesFor(in.Network.outbound, in.Internet); err != nil {
		return handle{}, err
	} else if req.HeaderRules, err = in.Network.Rules.headerRules(); err != nil {
		return handle{}, err
	} else if err := s.fromTemplate(ctx, cmp.Or(in.TemplateID, sandbox.BaseTemplate), &req); err != nil {
		return handle{}, err
	}
	box, _, err := s.Manager.CreateOnce(ctx, r.Header.Get("Idempotency-Key"), req)
	if err != nil {
		return handle{}, err
	}
	return s.handOver(ctx, box)
}

// isShown reports whether a sandbox is in a state that E2B has.
func isShown(box sandbox.Sandbox) bool {
	return box.State == sandbox.Running || box.State == sandbox.Paused
}

// find returns the sandbox in a route's path. Only a whole id names one, as at E2B.
func (s *Server) find(ctx context.Context, r *http.Request) (sandbox.Sandbox, error) {
	id := r.PathValue("id")
	box, err := s.Manager.Get(ctx, id)
	if code := sandbox.CodeOf(err); err == nil && box.ID != id || err != nil && (code == sandbox.NotFound || code == sandbox.Invalid) {
		err = sandbox.Errorf(sandbox.NotFound, "there is no sandbox %.80q; Sandbox.list gives their ids", id)
	}
	return box, err
}

// findShown is find for one that runs or is paused.
func (s *Server) findShown(ctx context.Context, r *http.Request) (sandbox.Sandbox, error) {
	box, err := s.find(ctx, r)
	if err == nil && !isShown(box) {
		err = sandbox.Errorf(sandbox.NotRunning, "it is %s: %s", box.State, box.Reason)
	}
	return box, err
}

// remembering is the part of a request that may give up the processes.
type remembering struct {
	Memory *bool `json:"memory"`
}

type connection struct {
	timed
	remembering
}

func (s *Server) connect(ctx context.Context, r *http.Request, in connection) (handle, error) {
	term, termErr := in.term(defaultTimeout)
	box, err := s.findShown(ctx, r)
	if err = cmp.Or(termErr, err); err != nil {
		return handle{}, err
	}
	if box, err = s.Manager.Claim(ctx, box.ID, term, isFalse(in.Memory)); err != nil {
		return handle{}, err
	}
	return s.handOver(ctx, box)
}

func (s *Server) kill(ctx context.Context, r *http.Request, _ none) (none, error) {
	box, err := s.find(ctx, r)
	if err == nil {
		_, err = s.Manager.Remove(ctx, box.ID, false)
	}
	return none{}, err
}

func (s *Server) setTimeout(ctx context.Context, r *http.Request, in timed) (none, error) {
	term, termErr := in.term(0)
	box, err := s.findShown(ctx, r)
	if err = cmp.Or(termErr, err); err == nil {
		_, err = s.Manager.Renew(ctx, box.ID, term)
	}
	return none{}, err
}

func (s *Server) pause(ctx context.Context, r *http.Request, in remembering) (none, error) {
	box, err := s.findShown(ctx, r)
	switch {
	case err != nil:
		return none{}, err
	case box.State == sandbox.Paused:
		return none{}, sandbox.Errorf(sandbox.Conflict, "sandbox %s is already paused", box.ID)
	case isFalse(in.Memory):
		_, err = s.Manager.PauseFiles(ctx, box.ID)
	default:
		_, err = s.Manager.PauseWhole(ctx, box.ID, "pause it with keepMemory: false")
	}
	if sandbox.CodeOf(err) == sandbox.Conflict { // the SDKs take 409 to mean that it is paused
		err = statusError{http.StatusBadRequest, err}
	}
	return none{}, err
}

type forking struct {
	timed
	Count *int `json:"count"`
}

type forked struct {
	Sandbox handle `json:"sandbox"`
}

func (s *Server) fork(ctx context.Context, r *http.Request, in forking) (all []forked, _ error) {
	term, termErr := in.term(defaultForkTimeout)
	parent, err := s.findShown(ctx, r)
	count := *cmp.Or(in.Count, new(1))
	if err = cmp.Or(termErr, err); err != nil {
		return nil, err
	} else if count < 1 || count > maxForks {
		return nil, sandbox.Errorf(sandbox.Invalid, "count is %d; give a number from 1 to %d", count, maxForks)
	}
	children, err := s.Manager.Fork(ctx, parent.ID, sandbox.Forking{Count: count, Lease: term, Exposure: parent.Exposure})
	for _, child := range children {
		h, handErr := s.handOver(ctx, child)
		all, err = append(all, forked{h}), cmp.Or(err, handErr)
	}
	return all, err
}

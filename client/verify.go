package client

import (
	"context"
	"net/http"
)

// VerifyRequest says which boundary to test.
type VerifyRequest struct {
	Boundary string `json:"boundary,omitempty" doc:"The default is the one that a create would take."`
	Trusted  bool   `json:"trusted,omitempty" doc:"Take the default for trusted code."`
}

// Verification says what a sandbox could and could not reach.
type Verification struct {
	Boundary  string        `json:"boundary"`
	Isolation string        `json:"isolation" doc:"none, shared_kernel, own_kernel or hardware. An emulated VM has own_kernel."`
	Emulated  bool          `json:"emulated" doc:"The VM's processor was imitated in software."`
	Verdict   string        `json:"verdict" doc:"The worst of the checks' verdicts."`
	Checks    []VerifyCheck `json:"checks" nullable:"false"`
	Notices   []string      `json:"notices,omitempty"`
}

// VerifyCheck is one thing that the sandbox tried.
type VerifyCheck struct {
	Name    string `json:"name"`
	What    string `json:"what"`
	Reached bool   `json:"reached"`
	Control bool   `json:"control" doc:"The same probe succeeded on the host."`
	Promise string `json:"promise" doc:"What the boundary declares: stopped, not_stopped or allowed."`
	Verdict string `json:"verdict" doc:"ok, inconclusive or failed."`
	Detail  string `json:"detail,omitempty"`
}

// The verdicts, from best to worst.
const (
	VerdictOK           = "ok"
	VerdictInconclusive = "inconclusive"
	VerdictFailed       = "failed"
)

// Verify has a sandbox reach for canaries that the daemon sets up, and then
// removes them all. It is not for a key. A broken promise is a verdict, not an error.
func (c *Client) Verify(ctx context.Context, request VerifyRequest) (Verification, error) {
	return call[Verification](ctx, c, http.MethodPost, route(nil, "verify"), request)
}

package api

import (
	"context"
	"net/http"

	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/verify"
)

func (s *server) addVerify() {
	query(s, operation("verify", http.MethodPost, "/v1/verify", hostUser, "Have a sandbox reach for canaries"),
		func(ctx context.Context, in *struct{ Body client.VerifyRequest }) (client.Verification, error) {
			v, err := s.Manager.Verify(ctx, in.Body.Boundary, in.Body.Trusted)
			return client.Verification{Boundary: v.Name, Isolation: v.Isolation.String(), Emulated: v.Emulated, Verdict: string(verify.Worst(v.Checks)),
				Checks: convertAll(v.Checks, wireCheck), Notices: v.Notices}, err
		})
}

func wireCheck(c verify.Check) client.VerifyCheck {
	wire := client.VerifyCheck{Name: c.Name, What: c.What, Reached: c.Inside.Reached, Control: c.Control.Reached,
		Promise: string(c.Promise), Verdict: string(c.Verdict()), Detail: c.Inside.Detail}
	if !c.Control.Reached {
		wire.Detail = "on the host: " + c.Control.Detail
	}
	return wire
}

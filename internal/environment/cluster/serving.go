package cluster

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/paddock-sandbox/paddock/internal/environment"
	"github.com/paddock-sandbox/paddock/internal/environment/cluster/plan"
	"github.com/paddock-sandbox/paddock/internal/environment/cluster/rollout"
	"github.com/paddock-sandbox/paddock/internal/environment/settings"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

const (
	// routeTimeout is how long a controller may take to serve a route. doubtTimeout is for an answer that may be the application's own.
	routeTimeout, doubtTimeout = 30 * time.Second, 5 * time.Second
	dialTimeout, askTimeout    = 2 * time.Second, 10 * time.Second
	maxAnswer                  = 4 << 10
	// nowhere is a subdomain that is too long for any route to have.
	nowhere = "paddock-is-nowhere-to-be"
)

// visitor asks for URLs as a browser would, through the controller.
type visitor struct {
	front  *settings.Front
	client *http.Client
}

// answer is enough of a reply to tell it from another.
type answer struct {
	status            int
	kind, body        string
	servedBy, refusal string
}

// newVisitor follows no redirect, since the application may be hostile. It sends no secret, so it can go on without a certificate.
func newVisitor(front *settings.Front, verify bool) visitor {
	return visitor{front, &http.Client{
		Timeout: askTimeout, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		Transport: &http.Transport{
			TLSClientConfig: &tls.Config{InsecureSkipVerify: !verify}, DisableKeepAlives: true, MaxResponseHeaderBytes: 1 << 20,
			DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
				return (&net.Dialer{Timeout: dialTimeout}).DialContext(ctx, network, cmp.Or(front.Address, address))
			},
		},
	}}
}

func (v visitor) ask(ctx context.Context, url string) (answer, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return answer{}, err
	}
	request.Header.Set("User-Agent", "paddockd")
	reply, err := v.client.Do(request)
	if err != nil {
		return answer{}, err
	}
	defer reply.Body.Close()
	a := answer{status: reply.StatusCode, kind: reply.Header.Get("Content-Type"), servedBy: reply.Header.Get(environment.HeaderServed), refusal: reply.Header.Get("Paddock-Error")}
	if a.servedBy == "" && reply.ContentLength > 0 { // a stream may have no end
		body, _ := io.ReadAll(io.LimitReader(reply.Body, maxAnswer)) // a part tells as much
		a.body = string(body)
	}
	return a, nil
}

// checkServing returns once each route is answered by the application. Where the daemon cannot tell, it leaves a notice.
func (d *deployment) checkServing(ctx context.Context) error {
	var group errgroup.Group
	notices := make([]string, len(d.draft.Served))
	for i, r := range d.draft.Served {
		group.Go(func() (err error) {
			notices[i], err = d.checkRoute(ctx, r, d.draft.readyPaths[i])
			return err
		})
	}
	err := group.Wait()
	slices.Sort(notices)
	d.notices = append(d.notices, slices.DeleteFunc(slices.Compact(notices), func(text string) bool { return text == "" })...)
	return err
}

func (d *deployment) checkRoute(ctx context.Context, r environment.Route, readyPath string) (notice string, _ error) {
	v, url := newVisitor(d.Front(), true), d.Front().URL(d.Name, r.Subdomain)+cmp.Or(readyPath, r.Path)
	untouched := d.record.Good != nil && plan.Digest(d.record.Good.Routes) == plan.Digest(d.draft.Routes)
	var untrusted error
	for start, pause := time.Now(), 10*time.Millisecond; ; pause = min(pause*5/4, 100*time.Millisecond) {
		lack, doubtful, err := d.visit(ctx, v, url)
		if _, is := errors.AsType[*tls.CertificateVerificationError](err); is {
			// Until the controller has the route, it may not have its certificate either.
			untrusted = err
			lack, doubtful, err = d.visit(ctx, newVisitor(d.Front(), false), url)
			if err == nil && lack == "" {
				_, untrusted = v.ask(ctx, url)
			}
		} else {
			untrusted = nil
		}
		if untrusted != nil {
			notice = "the daemon does not trust the certificate of " + d.Front().Hostname() + ", so browsers may not; have the operator check the wildcard"
		}
		dial, _ := errors.AsType[*net.OpError](err)
		switch waited := time.Since(start); {
		case ctx.Err() != nil:
			return "", context.Cause(ctx)
		case dial != nil && dial.Op == "dial":
			return fmt.Sprintf("the URL has not been tried, since the daemon cannot reach the controller (%v); the operator can set cluster.address", dial.Err), nil
		case errors.Is(err, context.DeadlineExceeded):
			return fmt.Sprintf("%s gave no answer within %s", sandbox.Plain(url), sandbox.FormatSpan(askTimeout)), nil
		case err == nil && lack == "", doubtful && readyPath == "" && untouched:
			return notice, nil
		case doubtful && readyPath == "" && waited > doubtTimeout:
			return fmt.Sprintf("%s answers as a host with no route does; give Service/%s's pods an HTTP readiness probe, so that the two can be told apart", url, r.Service), nil
		case waited > min(routeTimeout, max(doubtTimeout, environment.Seconds(d.Spec.TimeoutSeconds))):
			return "", sandbox.Errorf(sandbox.Unavailable, "the pods are ready, but the route to Service/%s does not serve: %s %s; check its port %d and targetPort, or have the operator check the controller",
				r.Service, sandbox.Plain(url), cmp.Or(lack, sandbox.Plain(fmt.Sprint("fails: ", err))), r.Port)
		}
		notice = ""
		_ = rollout.Pause(ctx, pause) // the next round sees its end
	}
}

// visit says what is lacking, if the application has not answered. doubtful is set if that might yet have been the application.
func (d *deployment) visit(ctx context.Context, v visitor, url string) (lack string, doubtful bool, _ error) {
	a, err := v.ask(ctx, url)
	lack = fmt.Sprintf("answers %d", a.status)
	switch {
	case err != nil:
		return "", false, err
	case d.Routed() && a.servedBy == d.Name && a.refusal == "":
		return "", false, nil
	case d.Routed():
		return strings.TrimSpace(fmt.Sprintf("%s %.80s", lack, sandbox.Plain(a.refusal))), false, nil
	case a.status >= http.StatusBadGateway && a.status <= http.StatusGatewayTimeout, a.status == http.StatusInternalServerError && d.Front().Gateway != nil && a.body == "":
		return lack, false, nil
	case a.status != http.StatusNotFound && a.status < http.StatusInternalServerError:
		return "", false, nil
	}
	// Only the controller's answer for a host that has no route tells its 404 from the application's.
	control, err := newVisitor(v.front, false).ask(ctx, v.front.URL(environment.Slug(d.Name, 30), nowhere))
	if err == nil && control == a {
		return lack + ", as a host with no route does", true, nil
	}
	return "", false, nil
}

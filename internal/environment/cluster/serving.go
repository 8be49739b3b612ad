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
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/paddock-sandbox/paddock/internal/environment"
	"github.com/paddock-sandbox/paddock/internal/environment/cluster/plan"
	"github.com/paddock-sandbox/paddock/internal/environment/cluster/rollout"
	"github.com/paddock-sandbox/paddock/internal/environment/settings"
	"github.com/paddock-sandbox/paddock/internal/kubeapi"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

const (
	// brokenTimeout is how long a route may lead to nothing. doubtTimeout is for an answer that may be the application's own.
	brokenTimeout, doubtTimeout = 15 * time.Second, 5 * time.Second
	// staleAnswers is how long a controller may go on by a route, a Service or a pod that has changed.
	staleAnswers            = 2 * time.Second
	dialTimeout, askTimeout = 2 * time.Second, 10 * time.Second
	maxAnswer               = 4 << 10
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
	d.outlastOldPods(ctx)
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

// outlastOldPods gives the pods that have been replaced a moment to go, since proxies still send them requests.
func (d *deployment) outlastOldPods(ctx context.Context) {
	if d.record.Good == nil || len(d.draft.Served) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, staleAnswers)
	defer cancel()
	for {
		pods, err := kubeapi.List[metav1.PartialObjectMetadata](ctx, d.daemon.Client, kubeapi.At{Resource: kubeapi.Pods, Namespace: d.Space()}, environment.LabelInstallation)
		if err != nil || !slices.ContainsFunc(pods, func(p metav1.PartialObjectMetadata) bool { return p.DeletionTimestamp != nil }) || rollout.Pause(ctx, 100*time.Millisecond) != nil {
			return
		}
	}
}

// verdict is what one request shows.
type verdict int

const (
	served verdict = iota
	// unrouted is the controller's answer for a host with no route, which an application's own may equal.
	unrouted
	// broken is a route that is there, and leads to nothing that answers.
	broken
	pending
)

func (d *deployment) checkRoute(ctx context.Context, r environment.Route, readyPath string) (notice string, _ error) {
	url, old := d.Front().URL(d.Name, r.Subdomain)+cmp.Or(readyPath, r.Path), d.record.Good
	rerouted := old == nil || plan.Digest(old.Routes) != plan.Digest(d.draft.Routes)
	var hold time.Duration
	if old != nil && (rerouted || slices.ContainsFunc(d.draft.Stages(old).Turns, func(o plan.Object) bool { return plan.Is(o, "Service") && o.GetName() == r.Service })) {
		hold = staleAnswers
	}
	deadline := later(d.wait.Since.Add(environment.Seconds(d.Spec.TimeoutSeconds)), time.Now().Add(brokenTimeout))
	for start, pause := time.Now(), 10*time.Millisecond; ; pause = min(pause*5/4, 100*time.Millisecond) {
		got, words, err := d.visit(ctx, newVisitor(d.Front(), true), url)
		if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
			// Until the controller has the route, it may not have its certificate either.
			if got, words, err = d.visit(ctx, newVisitor(d.Front(), false), url); got == served {
				if _, err := newVisitor(d.Front(), true).ask(ctx, url); err != nil {
					notice = "the daemon does not trust the certificate of " + d.Front().Hostname() + ", so browsers may not; have the operator check the wildcard"
				}
			}
		}
		dial, _ := errors.AsType[*net.OpError](err)
		switch waited, doubtful := time.Since(start), got == unrouted && readyPath == ""; {
		case ctx.Err() != nil:
			return "", context.Cause(ctx)
		case dial != nil && dial.Op == "dial":
			return fmt.Sprintf("the URL has not been tried, since the daemon cannot reach the controller (%v); the operator can set cluster.address", dial.Err), nil
		case errors.Is(err, context.DeadlineExceeded):
			return fmt.Sprintf("%s gave no answer within %s", sandbox.Plain(url), sandbox.FormatSpan(askTimeout)), nil
		case got == served && waited >= hold, doubtful && !rerouted:
			return notice, nil
		case doubtful && waited > doubtTimeout:
			return fmt.Sprintf("%s answers as a host with no route does; give Service/%s's pods an HTTP readiness probe, so that the two can be told apart", url, r.Service), nil
		case got == broken && waited > brokenTimeout, time.Now().After(deadline):
			return "", sandbox.Errorf(sandbox.Unavailable, "the pods are ready, but the route to Service/%s does not serve: %s %s; check its port %d and targetPort, or have the operator check the controller",
				r.Service, sandbox.Plain(url), sandbox.Plain(words), r.Port)
		}
		_ = rollout.Pause(ctx, pause) // the next round sees its end
	}
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

func (d *deployment) visit(ctx context.Context, v visitor, url string) (_ verdict, words string, _ error) {
	a, err := v.ask(ctx, url)
	words = strings.TrimSpace(fmt.Sprintf("answers %d %.80s", a.status, a.refusal))
	switch {
	case err != nil:
		return pending, fmt.Sprintf("fails: %.300v", err), err
	case d.Routed() && a.servedBy == d.Name && a.refusal == "":
		return served, words, nil
	case a.status == http.StatusBadGateway, a.refusal == "not_listening":
		return broken, words, nil
	case d.Routed(), a.status == http.StatusServiceUnavailable, a.status == http.StatusGatewayTimeout:
		return pending, words, nil
	case a.status == http.StatusInternalServerError && d.Front().Gateway != nil && a.body == "": // a Gateway's word for a backend that it lacks
		return pending, words, nil
	case a.status != http.StatusNotFound:
		return served, words, nil
	}
	// Only the controller's answer for a host that has no route tells its 404 from the application's.
	if control, err := newVisitor(v.front, false).ask(ctx, v.front.URL(environment.Slug(d.Name, 30), nowhere)); err == nil && control == a {
		return unrouted, words + ", as a host with no route does", nil
	}
	return served, words, nil
}

package kube

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/tools/remotecommand"
	"k8s.io/streaming/pkg/httpstream"

	"github.com/paddock-sandbox/paddock/internal/driver/kube/pod"
	"github.com/paddock-sandbox/paddock/internal/link"
)

// address is where a pod's program listens, by either reach. door is a container that has pod.Program.
type address struct{ namespace, name, door, ip string }

func addressOf(p *corev1.Pod, door string) address {
	return address{p.Namespace, p.Name, door, p.Status.PodIP}
}

// readKey has a pod's key from its log, for which the API server and the kubelet vouch.
func (d *Driver) readKey(ctx context.Context, p *corev1.Pod, container string) (key pod.Key, _ error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	var log io.ReadCloser
	err := patiently(ctx, apierrors.IsBadRequest, func() (err error) { // which is how a kubelet says that it has yet to see the container run
		log, err = d.api.core.Get().Namespace(p.Namespace).Resource("pods").Name(p.Name).SubResource("log").Param("container", container).Param("follow", "true").Stream(ctx)
		return err
	})
	if err != nil {
		return "", explain("read a pod's log", err)
	}
	defer log.Close()
	return pod.ReadKey(log)
}

// ring opens a line. ctx bounds only that.
func (d *Driver) ring(ctx context.Context, to address, key pod.Key, line link.Line) (net.Conn, error) {
	if d.config.Network.Reach == ReachExec {
		return d.ringByExec(ctx, to, key, line)
	}
	// A node that dies closes nothing.
	dialer := net.Dialer{Timeout: 10 * time.Second, KeepAliveConfig: net.KeepAliveConfig{Enable: true, Idle: 30 * time.Second, Interval: 10 * time.Second, Count: 3}}
	raw, err := dialer.DialContext(ctx, "tcp", net.JoinHostPort(to.ip, strconv.Itoa(pod.Port)))
	if err != nil {
		return nil, err
	}
	return d.identity.Ring(ctx, raw, key, line)
}

// ringNew opens the first control line to a pod. If its address was another's, a stale ARP entry can swallow a whole dial.
func (d *Driver) ringNew(ctx context.Context, to address, key pod.Key) (net.Conn, error) {
	control, err := d.ring(ctx, to, key, link.ForControl)
	if failure, ok := errors.AsType[*net.OpError](err); ok && failure.Op == "dial" && ctx.Err() == nil {
		return d.ring(ctx, to, key, link.ForControl)
	}
	return control, err
}

func (d *Driver) ringByExec(ctx context.Context, to address, key pod.Key, line link.Line) (net.Conn, error) {
	url := d.api.core.Get().Namespace(to.namespace).Resource("pods").Name(to.name).SubResource("exec").Param("container", to.door).
		Param("command", pod.Program).Param("command", pod.RelayCommand).Param("stdin", "true").Param("stdout", "true").URL()
	socket, err := remotecommand.NewWebSocketExecutor(d.api.config, http.MethodGet, url.String())
	if err != nil {
		return nil, err
	}
	older, err := remotecommand.NewSPDYExecutor(d.api.config, http.MethodPost, url)
	if err != nil {
		return nil, err
	}
	executor, err := remotecommand.NewFallbackExecutor(socket, older, func(err error) bool { return httpstream.IsUpgradeFailure(err) || httpstream.IsHTTPSProxyError(err) })
	if err != nil {
		return nil, err
	}
	near, far := net.Pipe()
	// The line outlasts ctx. client-go logs each end of a stream as an error, so it gets no logger.
	streaming, end := context.WithCancel(logr.NewContext(d.closing, logr.Discard()))
	failure := make(chan error, 1)
	go func() {
		defer far.Close()
		failure <- executor.StreamWithContext(streaming, remotecommand.StreamOptions{Stdin: far, Stdout: far})
	}()
	c, err := d.identity.Ring(ctx, relayed{near, end}, key, line)
	if err != nil && ctx.Err() == nil {
		if cause := <-failure; cause != nil && !errors.Is(cause, context.Canceled) {
			err = fmt.Errorf("exec in the pod: %w", cause)
		}
	}
	return c, err
}

// relayed is a connection that an exec carries.
type relayed struct {
	net.Conn
	end func()
}

func (r relayed) Close() error {
	defer r.end()
	return r.Conn.Close()
}

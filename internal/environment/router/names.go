package router

import (
	"context"
	"errors"
	"net"
	"slices"
	"strings"

	"golang.org/x/net/dns/dnsmessage"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"

	"github.com/paddock-sandbox/paddock/internal/environment"
)

// A question is a way out for data, so nothing of one is passed on: not its id, its letters' case or its options.
// The router asks its own, and only for a name that the API server or the operator has given it.

const (
	nameTTL    = 5
	maxAnswers = 64
)

// answer returns nil for what is no question. limit is the most bytes that the reply may have.
func (r *Router) answer(ctx context.Context, query []byte, limit int) []byte {
	var parser dnsmessage.Parser
	asked, err := parser.Start(query)
	if err != nil || asked.Response {
		return nil
	}
	m := dnsmessage.Message{Header: dnsmessage.Header{ID: asked.ID, OpCode: asked.OpCode, Response: true, RecursionDesired: asked.RecursionDesired, RecursionAvailable: true}}
	if questions, err := parser.AllQuestions(); err != nil || len(questions) != 1 || asked.OpCode != 0 {
		m.RCode = dnsmessage.RCodeFormatError
	} else {
		var bodies []dnsmessage.ResourceBody
		m.Questions = questions
		bodies, m.RCode = r.records(ctx, questions[0])
		for _, body := range bodies[:min(len(bodies), maxAnswers)] {
			m.Answers = append(m.Answers, dnsmessage.Resource{Header: dnsmessage.ResourceHeader{Name: questions[0].Name, Class: dnsmessage.ClassINET, TTL: nameTTL}, Body: body})
		}
	}
	packed, _ := m.Pack() // what cannot be packed gets no answer
	for ; len(packed) > limit && len(m.Answers) > 0; packed, _ = m.Pack() {
		m.Truncated, m.Answers = true, m.Answers[:len(m.Answers)/2]
	}
	return packed
}

// records says of every other name that it does not exist. A refusal would have musl wait for its timeout, and end its search list there.
func (r *Router) records(ctx context.Context, q dnsmessage.Question) ([]dnsmessage.ResourceBody, dnsmessage.RCode) {
	name := strings.Map(func(c rune) rune { // not ToLower, which makes ASCII of some other letters
		if 'A' <= c && c <= 'Z' {
			return c + 'a' - 'A'
		}
		return c
	}, strings.TrimSuffix(q.Name.String(), "."))
	isService, err := r.isServiceName(ctx, name)
	if err != nil {
		return nil, dnsmessage.RCodeServerFailure
	} else if q.Class != dnsmessage.ClassINET || !isService && !r.isDatabaseName(name) {
		return nil, dnsmessage.RCodeNameError
	}
	var bodies []dnsmessage.ResourceBody
	switch {
	case q.Type == dnsmessage.TypeA || q.Type == dnsmessage.TypeAAAA:
		bodies, err = r.lookUpAddresses(ctx, name, q.Type)
	case q.Type == dnsmessage.TypeSRV && isService:
		bodies, err = r.lookUpPorts(ctx, name)
	}
	if isNotFound(err) {
		return nil, dnsmessage.RCodeNameError
	} else if err != nil {
		return nil, dnsmessage.RCodeServerFailure
	}
	return bodies, dnsmessage.RCodeSuccess
}

func isNotFound(err error) bool {
	failure, ok := errors.AsType[*net.DNSError](err)
	return ok && failure.IsNotFound
}

// isDatabaseName also knows what a pod's search list makes of a host such as postgres.data.
func (r *Router) isDatabaseName(name string) bool {
	host, domain := hostName(r.config.DatabaseHost), r.config.ClusterDomain
	return host != "" && (name == host || strings.Count(host, ".") == 1 && name == host+".svc."+domain || strings.HasSuffix(host, ".svc") && name == host+"."+domain)
}

// isServiceName reports whether a name is that of an environment's Service, or of one of its ports or pods.
// One of type ExternalName does not count, since the cluster's name server would follow it.
func (r *Router) isServiceName(ctx context.Context, name string) (bool, error) {
	rest, inCluster := strings.CutSuffix(name, ".svc."+r.config.ClusterDomain)
	labels := strings.Split(rest, ".")
	if !inCluster || len(labels) < 2 {
		return false, nil
	}
	tenantName, ours := strings.CutPrefix(labels[len(labels)-1], environment.NamespacePrefix(r.config.Installation))
	t := r.tenant(tenantName)
	if !ours || t == nil {
		return false, nil
	}
	s, err := r.service(ctx, t, labels[len(labels)-2])
	if !selectsPods(s) {
		return false, err
	}
	switch before := labels[:len(labels)-2]; len(before) {
	case 0:
		return true, nil
	case 1:
		found, err := r.endpoints(ctx, t, s.Name, false, func(e discoveryv1.Endpoint) bool {
			if e.Hostname != nil {
				return *e.Hostname == before[0]
			}
			return len(e.Addresses) > 0 && strings.NewReplacer(".", "-", ":", "-").Replace(e.Addresses[0]) == before[0]
		})
		return len(found) > 0, err
	case 2:
		return slices.ContainsFunc(s.Spec.Ports, func(p corev1.ServicePort) bool {
			return before[0] == "_"+p.Name && before[1] == "_"+strings.ToLower(string(p.Protocol))
		}), nil
	}
	return false, nil
}

// lookUpAddresses asks for both families, since a name that has only the other still exists.
func (r *Router) lookUpAddresses(ctx context.Context, name string, kind dnsmessage.Type) (bodies []dnsmessage.ResourceBody, _ error) {
	addresses, err := r.config.Resolver.LookupNetIP(ctx, "ip", name+".")
	for _, a := range addresses {
		if a = a.Unmap(); a.Is4() && kind == dnsmessage.TypeA {
			bodies = append(bodies, &dnsmessage.AResource{A: a.As4()})
		} else if a.Is6() && kind == dnsmessage.TypeAAAA {
			bodies = append(bodies, &dnsmessage.AAAAResource{AAAA: a.As16()})
		}
	}
	return bodies, err
}

func (r *Router) lookUpPorts(ctx context.Context, name string) (bodies []dnsmessage.ResourceBody, _ error) {
	_, records, err := r.config.Resolver.LookupSRV(ctx, "", "", name+".")
	for _, record := range records {
		if target, err := dnsmessage.NewName(record.Target); err == nil {
			bodies = append(bodies, &dnsmessage.SRVResource{Priority: record.Priority, Weight: record.Weight, Port: record.Port, Target: target})
		}
	}
	return bodies, err
}

package router

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/paddock-sandbox/paddock/internal/environment"
)

const (
	offHoursIdle = environment.OffHoursIdle
	// maxNoteGap is how far the annotation of use may fall behind.
	maxNoteGap = time.Minute
	forever    = time.Duration(math.MaxInt64)
)

// state is what a namespace says of its environment.
type state struct {
	version, project string
	// baseline is that of an overlay, or a baseline's own name. Only a trusted environment has one.
	baseline string
	routes   []environment.Route
	// routed is set if it has a Routing that can be used, and fault if it has another.
	routed bool
	fault  error
	idle   time.Duration
	hours  environment.Schedule

	asleep                   bool
	used, slept, woken, busy time.Time
}

func readState(ns metav1.Object) state {
	labels, annotations := ns.GetLabels(), ns.GetAnnotations()
	at := func(key string) time.Time {
		t, _ := time.Parse(time.RFC3339, annotations[key]) // what is no time says nothing
		return t
	}
	s := state{
		version: ns.GetResourceVersion(), project: labels[environment.LabelProject],
		used:  later(at(environment.AnnotationUsed), at(environment.AnnotationRenewed)),
		slept: at(environment.AnnotationAsleep), woken: at(environment.AnnotationWoken), busy: at(environment.AnnotationBusy),
	}
	if _, s.asleep = annotations[environment.AnnotationAsleep]; s.used.IsZero() {
		s.used = ns.GetCreationTimestamp().Time
	}
	if labels[environment.LabelTrust] == environment.TrustTrusted {
		s.baseline = labels[environment.LabelBaseline]
	}
	if text, found := annotations[environment.AnnotationRouting]; found {
		s.fault = s.readRouting(text)
		s.routed = s.fault == nil
	}
	return s
}

func (s *state) readRouting(text string) (err error) {
	var routing environment.Routing
	if err := json.Unmarshal([]byte(text), &routing); err != nil {
		return err
	} else if routing.Version != environment.RoutingVersion {
		return fmt.Errorf("its version is %d, and this router reads %d", routing.Version, environment.RoutingVersion)
	}
	for _, r := range routing.Routes {
		if !isLabel(r.Service) || r.Port < 1 || r.Port > math.MaxUint16 || r.Subdomain != "" && !isLabel(r.Subdomain) || r.Path != "" && r.Path[0] != '/' {
			return fmt.Errorf("%.200q is not a route", fmt.Sprintf("%+v", r))
		}
	}
	if s.hours, err = environment.ParseSchedule(routing.Awake); err != nil {
		return err
	}
	s.routes, s.idle = routing.Routes, forever
	// With no route, no request could wake it.
	if seconds := cmp.Or(routing.IdleSeconds, environment.DefaultIdle.Seconds()); seconds > 0 && seconds < math.MaxInt32 && len(s.routes) > 0 {
		s.idle = environment.Seconds(seconds)
	}
	return nil
}

func isLabel(text string) bool { return len(validation.IsDNS1123Label(text)) == 0 }

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

// route is the one with the longest prefix of whole segments.
func (s state) route(subdomain, path string) (best environment.Route, found bool) {
	for _, r := range s.routes {
		r.Path = strings.TrimRight(r.Path, "/")
		if r.Subdomain == subdomain && strings.HasPrefix(path+"/", r.Path+"/") && (!found || len(r.Path) > len(best.Path)) {
			best, found = r, true
		}
	}
	return best, found
}

// decide returns what to write on the namespace, if anything. unnoted is the latest use that this replica has yet to write, or zero.
// needed says that an overlay of it is awake.
func (s state) decide(now, unnoted time.Time, needed bool) marks {
	limit := s.idle
	if !s.hours.Contains(now) {
		limit = min(limit, offHoursIdle)
	}
	kept := needed || now.Before(s.busy)
	unused := s.routed && now.Sub(later(s.used, unnoted)) >= limit
	switch {
	case s.asleep && (kept || !unnoted.IsZero() && !unused || s.sleptByTheClock() && s.hours.Contains(now)):
		return awakeMarks(now, true)
	case s.asleep:
	case unused && !kept:
		return marks{environment.AnnotationAsleep: stamp(now)}
	case unnoted.After(s.used) && now.Sub(s.used) >= min(s.idle/4, maxNoteGap): // well before another replica could take it for idle
		return marks{environment.AnnotationUsed: stamp(unnoted)}
	}
	return nil
}

// sleptByTheClock reports whether it would have stayed awake but for its hours.
func (s state) sleptByTheClock() bool {
	return !s.hours.Contains(s.slept) && s.slept.Sub(s.used) < s.idle
}

package environment

// The labels of an environment's namespace. Text that no label can hold is in the annotation of the same name too.
const (
	// LabelInstallation has the name of the installation. Nothing without it is ever touched.
	LabelInstallation = "paddock.dev/environments"
	LabelName         = "paddock.dev/environment"
	LabelProject      = "paddock.dev/project"
	LabelOwner        = "paddock.dev/owner"
	// LabelTTL is a whole number with s, m, h or d. It counts from AnnotationRenewed, or else from the namespace's creation.
	LabelTTL         = "paddock.dev/ttl"
	LabelBranch      = "paddock.dev/branch"
	LabelPullRequest = "paddock.dev/pull-request"
	// LabelTrust is trusted, untrusted or fork. Any but the first is held to the RuntimeClass.
	LabelTrust = "paddock.dev/trust"
	// LabelBaseline has the name of the environment that this one is laid over. A baseline has its own.
	LabelBaseline = "paddock.dev/baseline"
)

// The annotations of an environment's namespace. Times are RFC 3339.
const (
	AnnotationRenewed = "paddock.dev/renewed-at"
	// AnnotationID has the ID of the environment, if a daemon has a record of it.
	AnnotationID = "paddock.dev/id"
	// AnnotationDomain has the domain beneath which its hosts are, and AnnotationURL its own address.
	AnnotationDomain = "paddock.dev/domain"
	AnnotationURL    = "paddock.dev/url"
	// AnnotationDatabase and AnnotationProvider name what must be deleted with it.
	AnnotationDatabase = "paddock.dev/database"
	AnnotationProvider = "paddock.dev/provider"
	// AnnotationApp and AnnotationCommit are for the cleanup hook.
	AnnotationApp    = "paddock.dev/app"
	AnnotationCommit = "paddock.dev/commit"
	// AnnotationSwept is the reaper's list of what it has done for a namespace that is being deleted.
	AnnotationSwept = "paddock.dev/swept"
	// AnnotationRouting is a Routing, as JSON.
	AnnotationRouting = "paddock.dev/routing"
	// AnnotationBusy is the time until which a deployment keeps it from being put to sleep.
	AnnotationBusy = "paddock.dev/busy-until"
	// The router writes these: about when it last had a request, when it was put to sleep, if it sleeps, and when it last woke.
	AnnotationUsed   = "paddock.dev/used-at"
	AnnotationAsleep = "paddock.dev/asleep-since"
	AnnotationWoken  = "paddock.dev/woken-at"
)

// Finalizer is on an environment's namespace from its creation. Whoever deletes the namespace, it then stays
// as the record of what lies outside it, and its name stays taken, until the reaper has removed all of that.
const Finalizer = "paddock.dev/sweep"

// The values of LabelTrust.
const (
	TrustTrusted   = "trusted"
	TrustUntrusted = "untrusted"
	TrustFork      = "fork"
)

// Header names the environment that a request to a baseline is for.
const Header = "Paddock-Environment"

// HeaderServed has the environment's name in each reply that comes through the router. Its own error pages have Paddock-Error too.
const HeaderServed = "Paddock-Served-By"

// Routing is what the router needs to know of an environment.
type Routing struct {
	Version int `json:"version"`
	// Routes have their services, ports and paths filled in. Over a baseline, they lead to that one's Services.
	Routes []Route `json:"routes"`
	// IdleSeconds and Awake are as in the Spec.
	IdleSeconds float64 `json:"idle_seconds"`
	Awake       string  `json:"awake,omitempty"`
}

// RoutingVersion is the format of a Routing.
const RoutingVersion = 1

// MayHave reports whether what is marked with id, which may be empty, can be e's.
func (e Environment) MayHave(id string) bool { return id == "" || id == e.ID }

package sandbox

import "time"

// The two ends of a sandbox's network device. The gate's end answers DNS.
const (
	GateIPv4 = "198.18.0.1"
	OwnIPv4  = "198.18.0.2"
	GateIPv6 = "fd70:6164:646f::1"
	OwnIPv6  = "fd70:6164:646f::2"
)

// Secret is a credential that the gate puts into a sandbox's requests to one host.
type Secret struct {
	// Name is that of the variable that holds Placeholder inside.
	Name string `json:"name"`
	// Host is as egress.ParsePlace reads it. In a request, none stands for every host of the stored secret.
	Host string `json:"host,omitempty"`
	// Value is set only in a request. Without it, the project's stored secret is used, and Stored says so.
	Value       string `json:"-"`
	Stored      bool   `json:"stored,omitempty"`
	Placeholder string `json:"placeholder,omitempty"`
}

// HeaderRule has the gate set some headers on every request to a host. It allows no connection by itself.
type HeaderRule struct {
	// Host is as egress.ParseSite reads it.
	Host    string   `json:"host"`
	Headers []Header `json:"headers,omitempty"`
}

// Header is one that the gate sets. Of two with one name, the later holds.
type Header struct {
	Name string `json:"name"`
	// Value is set only in a request.
	Value []HeaderPart `json:"-"`
	// Secrets are the names of the stored ones in its value. They are not set in a request.
	Secrets []string `json:"secrets,omitempty"`
}

// HeaderPart is some text, and then the stored secret of a name, if there is one. Its JSON, sealed, is a stored format.
type HeaderPart struct {
	Text   string `json:"text,omitempty"`
	Secret string `json:"secret,omitempty"`
}

// StoredSecret describes one of a project's secrets.
type StoredSecret struct {
	Project   string    `json:"project"`
	Name      string    `json:"name"`
	Hosts     []string  `json:"hosts"`
	UpdatedAt time.Time `json:"updated_at"`
	// Unbound is set if it has no hosts. Only header rules can then use it, and for any host.
	Unbound *Unbound `json:"unbound,omitempty"`
}

// UnboundFormat is the latest version of Unbound's JSON, which is a stored format.
const UnboundFormat = 1

// Unbound is what more there is to say of a stored secret that has no hosts.
type Unbound struct {
	Format int    `json:"format"`
	ID     string `json:"id"`
	// Revision counts its values, of which only the last is kept.
	Revision  int               `json:"revision"`
	Metadata  map[string]string `json:"metadata,omitempty"`
	CreatedAt time.Time         `json:"created_at"`
}

// Decision is one entry of a sandbox's egress log. Its JSON is a stored format.
type Decision struct {
	// Seq counts up.
	Seq  int64     `json:"seq"`
	Time time.Time `json:"time"`
	// Protocol is tcp, tls, http, https, udp, icmp or dns.
	Protocol string `json:"protocol"`
	Host     string `json:"host"`
	Port     int    `json:"port"`
	// Address is the one that was dialled.
	Address string `json:"address,omitempty"`
	// Method and Path, which has no query, are set if it is about one request.
	Method  string `json:"method,omitempty"`
	Path    string `json:"path,omitempty"`
	Allowed bool   `json:"allowed"`
	Rule    string `json:"rule"`
	// Reason says why it was denied, or why it failed or was ended although it was allowed.
	Reason string `json:"reason,omitempty"`
	// Fix is a rule that would allow it.
	Fix string `json:"fix,omitempty"`
	// Secrets are the names of those that were put in.
	Secrets  []string `json:"secrets,omitempty"`
	Sent     int64    `json:"sent"`
	Received int64    `json:"received"`
	Open     bool     `json:"open,omitempty"`
	// Count is above 1 where the same denial came again at once.
	Count int64 `json:"count"`
}

// Blocked sums up the denials of one host and port that had one cause.
type Blocked struct {
	Host   string `json:"host"`
	Port   int    `json:"port"`
	Rule   string `json:"rule"`
	Reason string `json:"reason"`
	Fix    string `json:"fix,omitempty"`
	Count  int64  `json:"count"`
}

// Egress is what a sandbox may reach, and what it has been kept from.
type Egress struct {
	Allow   []string
	Blocked []Blocked
	// Notices are about the change that was just made.
	Notices []string
}

// EgressLog is the decisions that are still kept, oldest first.
type EgressLog struct {
	Decisions []Decision
	// Dropped counts older ones.
	Dropped int64
}

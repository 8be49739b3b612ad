package settings

import (
	"cmp"
	"fmt"
	"net/netip"
	"path/filepath"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// DefaultConnections is how many one environment may have to its database at once.
const DefaultConnections = 20

// Database is the PostgreSQL server that environments share.
type Database struct {
	// URLFile holds the URL of a role that may create databases and roles.
	URLFile string `json:"url_file"`
	// Host and Port are as applications reach it, and Peer is where that is. The first two are by default the URL's.
	Host string `json:"host"`
	Port int    `json:"port"`
	Peer Peer   `json:"peer"`
	// SSLMode is the one that applications get. The default is require if the daemon's connection has TLS, and else disable.
	SSLMode     string `json:"ssl_mode"`
	Connections int    `json:"connections"`
	// Templates are the databases that may be copied.
	Templates []Offer `json:"templates"`
}

// Settle fills in the defaults, and returns the first fault.
func (d *Database) Settle(dir string) error {
	modes := []string{"disable", "allow", "prefer", "require", "verify-ca", "verify-full"}
	_, notAddress := netip.ParseAddr(d.Host)
	switch d.Connections = cmp.Or(d.Connections, DefaultConnections); {
	case d.URLFile == "":
		return sandbox.Invalid.At("database.url_file", "name a file that holds the URL of a role with CREATEDB and CREATEROLE")
	case notAddress != nil && strings.ContainsAny(d.Host, ":/@[], \t\n"):
		return sandbox.Invalid.At("database.host", "%q is not a host; give a name or an address alone", d.Host)
	case d.Port < 0 || d.Port > 65535:
		return sandbox.Invalid.At("database.port", "give a port from 1 to 65535")
	case d.SSLMode != "" && !slices.Contains(modes, d.SSLMode):
		return sandbox.Invalid.At("database.ssl_mode", "give one of %s", strings.Join(modes, ", "))
	case d.Connections < 1 || d.Connections > 10000:
		return sandbox.Invalid.At("database.connections", "give a number from 1 to 10000")
	}
	for i, addresses := range d.Peer.Addresses {
		if _, err := netip.ParsePrefix(addresses); err != nil {
			return sandbox.Invalid.At(fmt.Sprintf("database.peer.addresses[%d]", i), "%q is not a range, such as 10.2.0.5/32", addresses)
		}
	}
	for i, offer := range d.Templates {
		if offer.Name == "" || len(offer.Name) > 63 {
			return sandbox.Invalid.At(fmt.Sprintf("database.templates[%d].name", i), "give the name of a database, of up to 63 bytes")
		} else if len(offer.Projects) == 0 {
			return sandbox.Invalid.At(fmt.Sprintf("database.templates[%d].projects", i), `list the projects that may copy it, or "*"`)
		}
	}
	if !filepath.IsAbs(d.URLFile) {
		d.URLFile = filepath.Join(dir, d.URLFile)
	}
	return nil
}

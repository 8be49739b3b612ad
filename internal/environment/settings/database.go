package settings

// Database is the PostgreSQL server that environments share.
type Database struct {
	// URLFile holds the URL of a role that may create databases and roles.
	URLFile string `json:"url_file"`
	// Host and Port are as applications reach it, and Peer is where that is. The first two are by default the URL's.
	Host string `json:"host"`
	Port int    `json:"port"`
	Peer Peer   `json:"peer"`
	// Templates are the databases that may be copied.
	Templates []Offer `json:"templates"`
}

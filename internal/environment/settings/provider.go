package settings

// Provider makes an API server or a cluster for one environment. It is a Preset or a Command.
type Provider struct {
	Preset   string   `json:"preset"`
	Command  []string `json:"command"`
	Projects []string `json:"projects"`
	// Front, if set, is how requests get into what it makes.
	Front *Front `json:"front"`
}

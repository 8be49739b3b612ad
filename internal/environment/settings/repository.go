package settings

// Repository is one whose pull requests get environments.
type Repository struct {
	// Name is the last part of its webhook's URL.
	Name    string `json:"name"`
	Project string `json:"project"`
}

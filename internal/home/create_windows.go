package home

import "os"

// Create makes the directory, unless it exists.
func (d Dir) Create() error {
	if err := os.MkdirAll(string(d), 0o700); err != nil {
		return d.Explain(err)
	}
	return nil
}

package fstree

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
)

// WriteJSON replaces a file whole or not at all, durably.
func WriteJSON[T any](name string, value T) error { return writeJSON(name, value, 0o666) }

// WritePrivateJSON is WriteJSON for what only the owner may read.
func WritePrivateJSON[T any](name string, value T) error { return writeJSON(name, value, 0o600) }

func writeJSON[T any](name string, value T, mode os.FileMode) error {
	f, err := os.OpenFile(name+".new", os.O_RDWR|os.O_CREATE|os.O_TRUNC, mode)
	if err != nil {
		return err
	}
	if err := errors.Join(json.NewEncoder(f).Encode(value), f.Sync(), f.Close()); err != nil {
		return err
	} else if err := os.Rename(f.Name(), name); err != nil {
		return err
	}
	return Sync(filepath.Dir(name))
}

// ReadJSON reads what WriteJSON wrote.
func ReadJSON[T any](name string) (value T, err error) {
	data, err := os.ReadFile(name)
	if err == nil {
		err = json.Unmarshal(data, &value)
	}
	return value, err
}

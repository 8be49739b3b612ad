package main

import (
	"cmp"
	"errors"
	"io/fs"

	"github.com/paddock-sandbox/paddock/internal/environment/render"
	operator "github.com/paddock-sandbox/paddock/internal/environment/settings"
	"github.com/paddock-sandbox/paddock/internal/home"
)

// settleEnvironments reads the operator's file, if there is one.
func (s *settings) settleEnvironments() error {
	file, err := operator.Load(cmp.Or(s.environments, s.Home.Environments()))
	if s.environments == "" && errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	s.Environments.Settings = &file
	s.Environments.Renderer, err = home.Beside(render.ProgramName)
	return err
}

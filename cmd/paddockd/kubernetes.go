package main

import (
	"cmp"
	"errors"
	"io/fs"

	"github.com/paddock-sandbox/paddock/internal/driver"
	"github.com/paddock-sandbox/paddock/internal/driver/kube"
)

// addKubernetes completes s.Drivers. A cluster that has been set up comes first, and so is the default among boundaries as strong.
func (s *settings) addKubernetes() (closeDriver func(), _ error) {
	config, err := kube.Load(cmp.Or(s.kubernetes, s.Home.Kubernetes()))
	if s.kubernetes == "" && errors.Is(err, fs.ErrNotExist) {
		s.Drivers = append(s.Drivers, new(kube.Driver))
		return func() {}, nil
	} else if err != nil {
		return nil, err
	} else if err := s.Home.Create(); err != nil {
		return nil, err
	}
	d, err := kube.Open(config, s.Home.Data(), s.Log)
	if err != nil {
		return nil, err
	}
	s.Drivers = append([]driver.Driver{d}, s.Drivers...)
	return d.Close, nil
}

package assemble

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/image"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/services"
)

// addServices assembles those beside the main one, and gives each, the main one too, its place among them.
func (a *assembly) addServices(ctx context.Context, plan *Plan) error {
	for _, s := range a.file.Services {
		if s.Name == a.file.Service {
			continue
		}
		member, err := a.member(ctx, s)
		if err != nil {
			return ofService(s.Name, err)
		}
		plan.Services = append(plan.Services, member)
	}
	boots := map[string]*sandbox.Boot{a.file.Service: &plan.Boot}
	for i := range plan.Services {
		boots[plan.Services[i].Boot.Service.Name] = &plan.Services[i].Boot
	}
	for _, s := range a.file.Services {
		boots[s.Name].Service = s.Service
		boots[s.Name].Service.Local = a.localPorts(s)
		for _, name := range slices.Sorted(maps.Keys(s.After)) {
			if s.After[name] == sandbox.ServiceHealthy && boots[name].Health == nil {
				return sandbox.Errorf(sandbox.Invalid, "the service %s waits for %s to be healthy, which has no health check; give it one, or wait for service_started", s.Name, name)
			}
		}
	}
	return nil
}

// ofService names the service in an error, which keeps its class and the registry that it blames.
func ofService(name string, err error) error {
	if e, ok := errors.AsType[*sandbox.Error](err); ok {
		named := *e
		named.Message = "the service " + name + ": " + err.Error()
		return &named
	}
	return fmt.Errorf("the service %s: %w", name, err)
}

func (a *assembly) member(ctx context.Context, s services.Service) (Member, error) {
	img, err := a.base(ctx, s)
	if err != nil {
		return Member{}, err
	}
	s.User = cmp.Or(s.User, img.Config.Config.User, "root")
	if img, err = a.withVolumes(ctx, img, s.User, s.Volumes); err != nil {
		return Member{}, err
	}
	boot, _, err := a.bootAs(ctx, img, s.User)
	if err != nil {
		return Member{}, err
	} else if err := setProcess(&boot, img.Config, s); err != nil {
		return Member{}, err
	} else if len(boot.Main) == 0 {
		return Member{}, sandbox.Errorf(sandbox.Invalid, "neither it nor its image has a command; give it one")
	}
	maps.Copy(boot.Env, s.Env)
	boot.Workspace, boot.Workdir, boot.Service = "", boot.MainDir, s.Service // a workspace would hide what is at its path
	return Member{Boot: boot, Limits: s.Limits, Mounts: hostMounts(s.Volumes)}, nil
}

func exposedPorts(c image.Config) (ports []int) {
	for text := range c.Config.ExposedPorts {
		if port, err := strconv.ParseUint(strings.TrimSuffix(text, "/tcp"), 10, 16); err == nil && port > 0 {
			ports = append(ports, int(port))
		}
	}
	return ports
}

// localPorts says which of the services that share a network with s answers at each port of its localhost.
// An image's own ports count before a service's, since the one whose network is shared has to publish the ports of all.
func (a *assembly) localPorts(s services.Service) map[int]string {
	const most = 1024
	sharing := []services.Service{s} // which keeps a port that another claims too
	for _, other := range a.file.Services {
		if other.Name != s.Name && cmp.Or(other.NetworkOf, other.Name) == cmp.Or(s.NetworkOf, s.Name) {
			sharing = append(sharing, other)
		}
	}
	local := make(map[int]string)
	claim := func(name string, ports []int) {
		for _, port := range slices.Sorted(slices.Values(ports)) {
			if local[port] == "" && len(local) < most {
				local[port] = name
			}
		}
	}
	for _, member := range sharing {
		claim(member.Name, a.exposed[member.Name])
	}
	for _, member := range sharing {
		claim(member.Name, member.Ports)
	}
	if len(sharing) > 1 && len(local) == most {
		a.notice("services.%s: only %d ports are shared through network_mode; reach the others by their service's name", s.Name, most)
	}
	if maps.DeleteFunc(local, func(_ int, name string) bool { return name == s.Name }); len(local) == 0 {
		return nil
	}
	return local
}

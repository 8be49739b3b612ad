package dockerfile

import (
	"cmp"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/moby/buildkit/frontend/dockerfile/instructions"
	"golang.org/x/sys/unix"
)

// configure carries out an instruction that changes no file.
func (s *stage) configure(command instructions.Command) error {
	config := &s.config.Config
	switch c := command.(type) {
	case *instructions.EnvCommand:
		return s.setEnv(c.Env)
	case *instructions.LabelCommand:
		for _, label := range c.Labels {
			put(&config.Labels, label.Key, label.Value)
		}
	case *instructions.VolumeCommand:
		for _, dir := range c.Volumes {
			if put(&config.Volumes, dir, struct{}{}); dir == "" {
				return invalid("a volume's path is empty; give one")
			}
		}
	case *instructions.ExposeCommand:
		return s.expose(c.Ports)
	case *instructions.CmdCommand:
		config.Cmd, s.hasCmd = s.argv(c.PrependShell, c.CmdLine), true
	case *instructions.EntrypointCommand:
		if config.Entrypoint = s.argv(c.PrependShell, c.CmdLine); !s.hasCmd {
			config.Cmd = nil // the base's was for another program
		}
	case *instructions.StopSignalCommand:
		if config.StopSignal = c.Signal; !isSignal(c.Signal) {
			return invalid("%.80q is not a signal; give a name such as SIGTERM, or a number", c.Signal)
		}
	case *instructions.HealthCheckCommand:
		config.Healthcheck = c.Health
	case *instructions.ShellCommand:
		config.Shell = c.Shell
	case *instructions.UserCommand:
		config.User = c.User
	case *instructions.OnbuildCommand:
		config.OnBuild = append(config.OnBuild, c.Expression)
	case *instructions.MaintainerCommand:
		s.config.Author = c.Maintainer
	default:
		return unsupported("Paddock does not know this instruction; remove it")
	}
	return nil
}

func put[V any](m *map[string]V, key string, value V) {
	if *m == nil {
		*m = make(map[string]V)
	}
	(*m)[key] = value
}

func (s *stage) setEnv(pairs instructions.KeyValuePairs) error {
	config := &s.config.Config
	for _, pair := range pairs {
		if err := s.env.set(pair.Key, pair.Value); err != nil {
			return err
		}
		prefix := pair.Key + "="
		if i := slices.IndexFunc(config.Env, func(setting string) bool { return strings.HasPrefix(setting, prefix) }); i >= 0 {
			config.Env[i] = prefix + pair.Value
		} else {
			config.Env = append(config.Env, prefix+pair.Value)
		}
	}
	return nil
}

// argv gives a command in shell form to the stage's shell.
func (s *stage) argv(shellForm bool, words []string) []string {
	if !shellForm {
		return words
	} else if shell := s.config.Config.Shell; len(shell) > 0 {
		return append(slices.Clip(shell), strings.Join(words, " "))
	}
	return []string{"/bin/sh", "-c", strings.Join(words, " ")}
}

// absolute takes a path from the working directory.
func (s *stage) absolute(name string) string {
	if path.IsAbs(name) {
		return path.Clean(name)
	}
	return path.Join("/", s.config.Config.WorkingDir, name)
}

// maxPorts lets every port be exposed for both TCP and UDP.
const maxPorts = 2 << 16

// portRange allows for a host's address and port, which Docker drops too.
var portRange = regexp.MustCompile(`^(?:.*:)?(\d{1,5})(?:-(\d{1,5}))?(?:/(tcp|udp|sctp)?)?$`)

func (s *stage) expose(words []string) error {
	for _, word := range words {
		specs, err := s.expand.words(word, s.env)
		if err != nil {
			return err
		}
		for _, spec := range specs {
			match := portRange.FindStringSubmatch(strings.ToLower(spec))
			first, last := 0, -1
			if match != nil {
				first, _ = strconv.Atoi(match[1])
				last, _ = strconv.Atoi(cmp.Or(match[2], match[1]))
			}
			if last < first || last > 65535 {
				return invalid("%.80q is not a port; write one such as 80, 53/udp or 8000-8010", spec)
			} else if s.ports += last - first + 1; s.ports > maxPorts {
				return invalid("the Dockerfile exposes more than %d ports; expose fewer", maxPorts)
			}
			for port := first; port <= last; port++ {
				put(&s.config.Config.ExposedPorts, fmt.Sprintf("%d/%s", port, cmp.Or(match[3], "tcp")), struct{}{})
			}
		}
	}
	return nil
}

var numberedSignal = regexp.MustCompile(`^([1-9]\d?|RTMIN(\+\d\d?)?|RTMAX(-\d\d?)?)$`)

func isSignal(text string) bool {
	name := strings.TrimPrefix(strings.ToUpper(text), "SIG")
	return numberedSignal.MatchString(name) || unix.SignalNum("SIG"+name) != 0
}

package dockerfile

import (
	"cmp"
	"context"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/moby/buildkit/frontend/dockerfile/instructions"
	"github.com/moby/buildkit/frontend/dockerfile/parser"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// scriptDir holds a heredoc that names its own interpreter, while it runs.
const scriptDir = "/.paddock-script"

// refuse finds what no build may have, as far as that shows before variables are substituted.
func refuse(command instructions.Command) error {
	switch c := command.(type) {
	case *instructions.AddCommand:
		if slices.ContainsFunc(c.SourcePaths, gitSource.MatchString) {
			return errGitSource()
		}
	case *instructions.RunCommand:
		flag := ""
		switch {
		case instructions.GetNetwork(c) == instructions.NetworkHost:
			flag = "--network=host"
		case instructions.GetSecurity(c) == instructions.SecurityInsecure:
			flag = "--security=insecure"
		case len(instructions.GetDevices(c)) > 0:
			flag = "--device"
		default:
			return nil
		}
		return sandbox.Errorf(sandbox.Refused, "%s would reach outside the sandbox; remove it", flag)
	}
	return nil
}

func (s *stage) runCommand(ctx context.Context, title string, c *instructions.RunCommand) (err error) {
	e := execution{
		title: title, env: maps.Clone(s.env), unkeyed: s.proxies(), dir: s.absolute("."), user: s.config.Config.User,
		noNetwork: instructions.GetNetwork(c) == instructions.NetworkNone,
	}
	words := c.CmdLine
	if len(c.Files) > 0 {
		text, whole := scriptOf(c)
		if words = []string{text}; whole && strings.HasPrefix(text, "#!") {
			const name = "script"
			files := copying{origin: inline(name, []byte(text), 0o755)}
			e.mounts, words = []mount{{target: scriptDir, files: &files, wrapped: true}}, []string{path.Join(scriptDir, name)}
		}
	}
	e.argv = s.argv(c.PrependShell, words)
	for _, m := range instructions.GetMounts(c) {
		if err := s.addMount(ctx, &e, m); err != nil {
			return err
		}
	}
	s.root, err = s.run(ctx, s.root, e)
	return err
}

// scriptOf returns the heredoc, if that is the whole command, and else the command with its heredocs, for the shell to read.
func scriptOf(c *instructions.RunCommand) (text string, whole bool) {
	line := strings.Join(c.CmdLine, " ")
	if heredoc, _ := parser.ParseHeredoc(line); heredoc != nil && len(c.Files) == 1 {
		if text = c.Files[0].Data; c.Files[0].Chomp {
			text = parser.ChompHeredocContent(text)
		}
		return text, true
	}
	lines := []string{line}
	for _, f := range c.Files {
		lines = append(lines, f.Data+f.Name)
	}
	return strings.Join(lines, "\n"), false
}

func (s *stage) addMount(ctx context.Context, e *execution, from *instructions.Mount) error {
	m := mount{target: s.absolute(from.Target), writable: !from.ReadOnly}
	switch from.Type {
	case instructions.MountTypeSecret, instructions.MountTypeSSH:
		if from.Required {
			return unsupported("a build has no %s mounts, since what it can read it can keep in the image; drop required, or move the command to a hook", from.Type)
		}
		s.notice("%s: RUN goes without its optional %s mount, since a build has none", s.file.name, from.Type)
		return nil
	case instructions.MountTypeTmpfs:
		if from.SizeLimit != 0 {
			s.notice("%s: the size of a tmpfs mount has no effect; the sandbox's own limits apply", s.file.name)
		}
	case instructions.MountTypeCache:
		if from.UID != nil || from.GID != nil || from.Mode != nil {
			s.notice("%s: the uid, gid and mode of a cache mount have no effect; it belongs to the user of the RUN", s.file.name)
		}
		// Through this the realm is in the step's key too, since what a cache holds can end up in the layer.
		m.cache = keyOf(s.Realm, cmp.Or(from.CacheID, path.Clean(from.Target)), path.Join("/", from.Source))
	}
	if from.Target == "" {
		return invalid("a mount has no target; give one")
	} else if from.Type == instructions.MountTypeBind || m.cache != "" && from.From != "" {
		files, err := s.origin(ctx, from.From, selection{source: from.Source, literal: true})
		if err != nil {
			return err
		}
		if m.files = (&copying{origin: files}); m.cache != "" {
			m.cache = keyOf(m.cache, files.key)
		}
	}
	e.mounts = append(e.mounts, m)
	return nil
}

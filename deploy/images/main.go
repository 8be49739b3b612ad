// Command images builds the images that Paddock needs in a cluster, without Docker.
package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"

	"github.com/distribution/reference"
	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/spf13/cobra"

	"github.com/paddock-sandbox/paddock/deploy/images/recipe"
)

type settings struct {
	recipe.Builder
	registry, out, from, cache string
	rootOnly                   bool
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	err := command().ExecuteContext(ctx)
	if stop(); err != nil {
		fmt.Fprintln(os.Stderr, "images:", err)
		os.Exit(1)
	}
}

func command() *cobra.Command {
	var s settings
	cmd := &cobra.Command{
		Use:   "images",
		Short: "Build paddock-agent, paddock-base and paddockd, and print their digests",
		Args:  cobra.NoArgs, SilenceUsage: true, SilenceErrors: true,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if s.rootOnly {
				return recipe.MakeRoot(cmd.Context(), s.cache)
			}
			return s.run(cmd.Context(), cmd.OutOrStdout())
		},
	}
	f := cmd.Flags()
	f.StringVar(&s.registry, "registry", "", "push beneath `HOST/PATH`, with the credentials in Docker's configuration")
	f.StringVar(&s.out, "out", "bin/images", "without --registry, write OCI archives to `DIR`")
	f.StringVar(&s.Version, "tag", "devel", "the images' `TAG`")
	f.StringVar(&s.Bin, "bin", "bin", "the `DIR` of Paddock's programs")
	f.StringVar(&s.from, "from", "", "build on `IMAGE`, which needs bash, git, ssh and CA certificates (default: Debian, by mmdebstrap)")
	f.StringVar(&s.cache, "cache", ".cache/images", "keep Debian's files in `DIR`; remove it to get newer packages")
	f.BoolVar(&s.rootOnly, "root-only", false, "only put Debian's files in the cache")
	cmd.MarkFlagsMutuallyExclusive("registry", "out", "root-only")
	cmd.MarkFlagsMutuallyExclusive("from", "root-only")
	return cmd
}

func (s settings) run(ctx context.Context, out io.Writer) error {
	// A bad name should not cost a build.
	if _, err := s.tag(recipe.AgentName); err != nil {
		return err
	}
	agent, err := s.Agent()
	if err != nil {
		return err
	}
	distribution, err := s.distribution(ctx)
	if err != nil {
		return err
	}
	base, err := s.Base(distribution)
	if err != nil {
		return err
	}
	daemon, err := s.Daemon(base)
	if err != nil {
		return err
	}
	images := map[string]v1.Image{recipe.AgentName: agent, recipe.BaseName: base, recipe.DaemonName: daemon}
	for _, image := range []string{recipe.AgentName, recipe.BaseName, recipe.DaemonName} {
		digest, err := images[image].Digest()
		if err != nil {
			return err
		}
		place, err := s.deliver(ctx, image, images[image])
		if err != nil {
			return fmt.Errorf("write %s: %w", place, err)
		}
		if _, err := fmt.Fprintf(out, "%s@%s\n", place, digest); err != nil {
			return err
		}
	}
	return nil
}

func (s settings) tag(image string) (name.Tag, error) {
	// The library's own parser lets more through than a cluster does, and takes a bare word for an account at Docker Hub.
	text := strings.TrimSuffix(cmp.Or(s.registry, "localhost:1"), "/") + "/" + image + ":" + s.Version
	_, strictErr := reference.ParseNamed(text)
	tag, err := name.NewTag(text)
	if cmp.Or(strictErr, err) != nil {
		return tag, fmt.Errorf("the registry %q and the tag %q make no image's name; write them as registry.example.com/team and v1.2.3", s.registry, s.Version)
	}
	return tag, nil
}

func (s settings) distribution(ctx context.Context) (v1.Image, error) {
	if s.from == "" {
		if err := recipe.MakeRoot(ctx, s.cache); err != nil {
			return nil, fmt.Errorf("%w; this needs Debian, mmdebstrap, and root or subordinate ids, or else give an image to start from", err)
		}
		return s.Debian(s.cache)
	}
	ref, err := name.ParseReference(s.from)
	if err != nil {
		return nil, fmt.Errorf("--from: %w", err)
	}
	img, err := remote.Image(ref, append(access(ctx), remote.WithPlatform(v1.Platform{OS: "linux", Architecture: runtime.GOARCH}))...)
	if err != nil {
		return nil, fmt.Errorf("pull %s: %w", s.from, err)
	}
	config, err := img.ConfigFile()
	if err == nil && config.Architecture != runtime.GOARCH {
		err = fmt.Errorf("%s is for %q; give an image for %s", s.from, config.Architecture, runtime.GOARCH)
	}
	return img, err
}

func (s settings) deliver(ctx context.Context, image string, img v1.Image) (place string, _ error) {
	if s.registry == "" {
		place = filepath.Join(s.out, image+".tar")
		return place, writeArchive(place, image, s.Version, img)
	}
	tag, err := s.tag(image)
	if err != nil {
		return image, err
	}
	return tag.Name(), remote.Write(tag, img, access(ctx)...)
}

func access(ctx context.Context) []remote.Option {
	return []remote.Option{remote.WithContext(ctx), remote.WithAuthFromKeychain(authn.DefaultKeychain)}
}

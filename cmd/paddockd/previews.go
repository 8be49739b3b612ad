package main

import (
	"errors"
	"net/netip"
	"strings"

	"github.com/spf13/pflag"
)

func (s *settings) addPreviewFlags(f *pflag.FlagSet) {
	f.StringVar(&s.Previews.Domain, "preview-domain", "", "give preview URLs names beneath `DOMAIN`, or DOMAIN:PORT if browsers come to another port")
	f.StringVar(&s.Previews.Address, "preview-listen", "", "serve them on this `HOST:PORT` (default: on loopback, for this host's user)")
	f.StringVar(&s.Previews.CertFile, "preview-tls-cert", "", "serve TLS there, with the PEM chain for *.DOMAIN in `FILE`")
	f.StringVar(&s.Previews.KeyFile, "preview-tls-key", "", "the PEM `FILE` of that certificate's key")
	f.Func("preview-proxy", "a proxy at this `ADDRESS` or range (repeatable) ends TLS in front of them, and says who visits", func(text string) error {
		text = strings.TrimSpace(text)
		proxies, err := netip.ParsePrefix(text)
		if addr, addrErr := netip.ParseAddr(text); addrErr == nil {
			proxies = netip.PrefixFrom(addr.Unmap(), addr.Unmap().BitLen())
		} else if err != nil {
			return errors.New("write an IP address or a range, such as 127.0.0.1 or 10.0.0.0/8")
		}
		s.Previews.Proxies = append(s.Previews.Proxies, proxies)
		return nil
	})
}

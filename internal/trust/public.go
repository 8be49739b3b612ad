package trust

import (
	"bytes"
	"crypto/sha1"
	"encoding/binary"
	"encoding/pem"
	"errors"
	"path"
	"path/filepath"
	"slices"
	"strconv"
)

// The files in Public.
const (
	// Bundle has Paddock's CA, the upstream CAs and the host's roots.
	Bundle = "bundle.pem"
	// Extra lacks the system's roots. It is for tools that add to roots of their own, and read it at every start.
	Extra = "extra.pem"
	// javaStore has all that Bundle has.
	javaStore = "cacerts.jks"
	wgetrc    = "wgetrc"
	aptConf   = "apt.conf"
)

// Inside is where a sandbox should see Public. Anywhere else, wget and apt depend on Covers, since their settings must name a whole path.
const Inside = "/.paddock/trust"

// Env returns the variables that make tools use the files of Public, which a sandbox sees at inside.
// Tools that have no such variable, or that run without it, need Covers.
func Env(inside string) map[string]string {
	bundle := path.Join(inside, Bundle)
	env := map[string]string{
		"SSL_CERT_FILE":                    bundle, // OpenSSL, Go, Python's ssl, httpx, uv, Ruby
		"CURL_CA_BUNDLE":                   bundle,
		"GIT_SSL_CAINFO":                   bundle,
		"REQUESTS_CA_BUNDLE":               bundle,
		"PIP_CERT":                         bundle,
		"CARGO_HTTP_CAINFO":                bundle,
		"AWS_CA_BUNDLE":                    bundle,
		"GRPC_DEFAULT_SSL_ROOTS_FILE_PATH": bundle,
		"CODEX_CA_CERTIFICATE":             bundle,
		"npm_config_cafile":                bundle,                   // a cafile in some npmrc would replace all of Node's roots
		"NODE_EXTRA_CA_CERTS":              path.Join(inside, Extra), // also Bun
		"DENO_CERT":                        path.Join(inside, Extra),
		"JAVA_TOOL_OPTIONS":                "-Djavax.net.ssl.trustStore=" + path.Join(inside, javaStore),
	}
	if path.Clean(inside) == Inside {
		env["SYSTEM_WGETRC"] = path.Join(Inside, wgetrc) // built with GnuTLS, it ignores SSL_CERT_FILE
		env["APT_CONFIG"] = path.Join(Inside, aptConf)
	}
	return env
}

// Covers maps the usual paths of a system's roots to the file of Public to
// show in their place. A system has only some, and some of those are links to others.
func Covers() map[string]string {
	return map[string]string{
		"/etc/ssl/certs/ca-certificates.crt":                Bundle, // Debian, Alpine
		"/etc/ssl/cert.pem":                                 Bundle, // Alpine
		"/etc/pki/tls/certs/ca-bundle.crt":                  Bundle, // Fedora
		"/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem": Bundle,
		"/etc/ca-certificates/extracted/tls-ca-bundle.pem":  Bundle, // Arch
		"/var/lib/ca-certificates/ca-bundle.pem":            Bundle, // SUSE
		"/etc/ssl/certs/java/cacerts":                       javaStore,
		"/etc/pki/ca-trust/extracted/java/cacerts":          javaStore,
	}
}

// publish keeps the directory itself, which running sandboxes have mounted.
func (a *Authority) publish(usual, added []certificate) error {
	if err := makeDir(a.public, 0o755); err != nil {
		return err
	}
	few := distinct(slices.Concat([]certificate{a.ca.cert.Raw}, added)) // ours first, since older versions of Bun read only one
	all := distinct(slices.Concat(few, usual))
	return errors.Join(
		refresh(filepath.Join(a.public, Bundle), encodePEM(all)),
		refresh(filepath.Join(a.public, Extra), encodePEM(few)),
		refresh(filepath.Join(a.public, wgetrc), []byte("ca_certificate = "+path.Join(Inside, Bundle)+"\n")),
		refresh(filepath.Join(a.public, aptConf), []byte(`Acquire::https::CaInfo "`+path.Join(Inside, Bundle)+"\";\n")),
		refresh(filepath.Join(a.public, javaStore), encodeJKS(all)))
}

func encodePEM(certs []certificate) []byte {
	var text bytes.Buffer
	text.Grow(2048 * len(certs))
	for _, c := range certs {
		_ = pem.Encode(&text, &pem.Block{Type: "CERTIFICATE", Bytes: c}) // a buffer takes it all
	}
	return text.Bytes()
}

// encodeJKS writes the kind of store that every Java reads, with or without its customary password.
func encodeJKS(certs []certificate) []byte {
	const magic, version, trustedEntry = 0xfeedfeed, 2, 2
	big := binary.BigEndian
	text := func(b []byte, s string) []byte { return append(big.AppendUint16(b, uint16(len(s))), s...) }
	b := make([]byte, 0, 2048*len(certs))
	b = big.AppendUint32(big.AppendUint32(big.AppendUint32(b, magic), version), uint32(len(certs)))
	for i, c := range certs {
		b = text(big.AppendUint32(b, trustedEntry), "ca-"+strconv.Itoa(i))
		b = text(big.AppendUint64(b, 0), "X.509") // with no date, the same certificates give the same file
		b = append(big.AppendUint32(b, uint32(len(c))), c...)
	}
	sum := sha1.New()
	for _, c := range []byte("changeit") {
		sum.Write([]byte{0, c})
	}
	sum.Write([]byte("Mighty Aphrodite"))
	sum.Write(b)
	return sum.Sum(b)
}

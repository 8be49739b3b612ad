package trust

import (
	"bytes"
	"crypto/x509"
	"encoding/asn1"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
)

// certificate is in DER. Parsing all of a system's roots would slow the daemon's start.
type certificate []byte

// store is where a system keeps its roots: in the first of files that it has, and in all of dirs.
type store struct{ files, dirs []string }

var linuxStore = store{
	files: []string{"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem",
		"/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", "/etc/ssl/cert.pem"},
	dirs: []string{"/etc/ssl/certs", "/etc/pki/tls/certs"},
}

// bundles returns the system's usual roots, and those that only certFile has. An error is about certFile, and leaves the rest good.
func (s store) bundles(certFile string) (usual, added []certificate, err error) {
	for _, name := range s.files {
		if usual, _ = readCertificates(name); len(usual) > 0 {
			if name == certFile {
				return usual, nil, nil
			}
			break
		}
	}
	if certFile == "" {
		return usual, nil, nil
	}
	added, err = readCertificates(certFile)
	usual = distinct(usual)
	return usual, distinct(slices.Concat(usual, added))[len(usual):], err
}

// loose returns the certificates in a list of directories, or else in the system's.
func (s store) loose(list string) (all []certificate) {
	if list != "" {
		s.dirs = filepath.SplitList(list)
	}
	for _, dir := range s.dirs {
		entries, _ := os.ReadDir(dir) // as with OpenSSL, they need not exist, and may hold other things
		for _, entry := range entries {
			certs, _ := readCertificates(filepath.Join(dir, entry.Name()))
			all = append(all, certs...)
		}
	}
	return all
}

func readUpstream(names []string) (all []certificate, err error) {
	for _, name := range names {
		certs, err := readCertificates(name)
		for _, c := range certs {
			if _, bad := x509.ParseCertificate(c); bad != nil {
				err = fmt.Errorf("%s: %w", name, bad)
			}
		}
		if err != nil {
			return nil, fmt.Errorf("read the upstream CA: %w; give --upstream-ca a file with the CA's certificate, in PEM (BEGIN CERTIFICATE) or DER", err)
		}
		all = append(all, certs...)
	}
	return all, nil
}

// readCertificates takes nothing else from a file, which may also hold a key. If some are damaged, it returns the rest with the error.
func readCertificates(name string) (certs []certificate, err error) {
	data, err := readFile(name)
	if err != nil {
		return nil, err
	} else if looksSigned(data) {
		return []certificate{data}, nil
	}
	// Cutting at each start copes with a byte order mark, and with files that were joined without a line break.
	const begin = "-----BEGIN CERTIFICATE-----"
	for _, part := range bytes.Split(data, []byte(begin))[1:] {
		if block, _ := pem.Decode(slices.Concat([]byte(begin), firstBlock(part))); block != nil && looksSigned(block.Bytes) {
			certs = append(certs, block.Bytes)
		} else {
			err = fmt.Errorf("%s holds a damaged certificate", name)
		}
	}
	if err == nil && len(certs) == 0 {
		err = errors.New(name + " holds no certificate")
	}
	return certs, err
}

func firstBlock(text []byte) []byte {
	const end = "-----END CERTIFICATE-----"
	if at := bytes.Index(text, []byte(end)); at >= 0 {
		return text[:at+len(end)]
	}
	return nil
}

// looksSigned checks the outline of a certificate, since one broken entry makes OpenSSL and Java drop a whole bundle.
func looksSigned(der []byte) bool {
	var outline struct {
		Content struct {
			Version int `asn1:"optional,explicit,tag:0"`
			Serial  asn1.RawValue
		}
		Algorithm asn1.RawValue
		Signature asn1.BitString
	}
	rest, err := asn1.Unmarshal(der, &outline)
	return err == nil && len(rest) == 0 && outline.Content.Serial.Tag == asn1.TagInteger
}

func distinct(certs []certificate) []certificate {
	seen := make(map[string]bool, len(certs))
	return slices.DeleteFunc(certs, func(c certificate) bool {
		if seen[string(c)] {
			return true
		}
		seen[string(c)] = true
		return false
	})
}

func newPool(certs []certificate) *x509.CertPool {
	pool := x509.NewCertPool()
	for _, der := range distinct(certs) {
		if cert, err := x509.ParseCertificate(der); err == nil { // Go skips a root of the system's that it cannot read, too
			pool.AddCert(cert)
		}
	}
	return pool
}

package trust

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"
)

const (
	// signerFile holds the key and its certificate, so that one rename changes both. Another format takes another name.
	signerFile = "ca-v1.pem"
	caLife     = 3650 * day
)

// signer is the CA. Its key is P-256, which every client takes and which is made at once.
type signer struct {
	key  *ecdsa.PrivateKey
	cert *x509.Certificate
}

func newKey() (*ecdsa.PrivateKey, error) { return ecdsa.GenerateKey(elliptic.P256(), rand.Reader) }

func loadSigner(dir string, now time.Time) (s signer, err error) {
	name := filepath.Join(dir, signerFile)
	if s, err = readSigner(name); errors.Is(err, fs.ErrNotExist) {
		s.key, err = newKey()
	} else if err == nil && isFresh(s.cert, now) {
		return s, os.Chmod(name, 0o600)
	}
	if err != nil {
		return s, fmt.Errorf("read the CA in %s: %w; remove that file to get a new CA, which only new sandboxes will trust", name, err)
	}
	if s, err = certify(s.key, now); err == nil {
		err = s.save(name)
	}
	if err != nil {
		return s, fmt.Errorf("make the CA: %w", err)
	}
	return s, nil
}

func readSigner(name string) (signer, error) {
	data, err := readFile(name)
	if err != nil {
		return signer{}, err
	}
	pair, err := tls.X509KeyPair(data, data)
	if err != nil {
		return signer{}, err
	}
	key, ok := pair.PrivateKey.(*ecdsa.PrivateKey)
	if !ok {
		return signer{}, errors.New("its key is not one that Paddock made")
	}
	cert, err := x509.ParseCertificate(pair.Certificate[0])
	return signer{key, cert}, err
}

// certify derives the CA's name from its key. So a renewal, which keeps the
// key, is also trusted by the sandboxes that know only the old certificate.
func certify(key *ecdsa.PrivateKey, now time.Time) (s signer, err error) {
	id, err := keyID(&key.PublicKey)
	if err != nil {
		return s, err
	}
	s = signer{key, &x509.Certificate{
		Subject:               pkix.Name{Organization: []string{"Paddock"}, CommonName: fmt.Sprintf("Paddock CA %x", id[:6])},
		NotBefore:             now.Add(-clockSlack),
		NotAfter:              now.Add(caLife),
		KeyUsage:              x509.KeyUsageCertSign | x509.KeyUsageCRLSign,
		BasicConstraintsValid: true,
		IsCA:                  true,
		MaxPathLenZero:        true,
	}}
	s.cert, err = s.sign(s.cert, &key.PublicKey)
	return s, err
}

// keyID is the first method of RFC 7093.
func keyID(key *ecdsa.PublicKey) ([]byte, error) {
	point, err := key.Bytes()
	sum := sha256.Sum256(point)
	return sum[:20], err
}

func (s signer) sign(template *x509.Certificate, key *ecdsa.PublicKey) (_ *x509.Certificate, err error) {
	if template.SubjectKeyId, err = keyID(key); err != nil {
		return nil, err
	}
	der, err := x509.CreateCertificate(rand.Reader, template, s.cert, key, s.key)
	if err != nil {
		return nil, err
	}
	return x509.ParseCertificate(der)
}

func (s signer) save(name string) error {
	key, err := x509.MarshalPKCS8PrivateKey(s.key)
	if err != nil {
		return err
	}
	return replace(name, append(encodePEM([]certificate{s.cert.Raw}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...), 0o600, true)
}

// without leaves out this CA, in every renewal.
func (s signer) without(certs []certificate) []certificate {
	return slices.DeleteFunc(certs, func(c certificate) bool { return bytes.Contains(c, s.cert.RawSubjectPublicKeyInfo) })
}

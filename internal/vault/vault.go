// Package vault encrypts the secrets that the daemon stores. Its key is in a
// file of its own, so that a copy of the database gives away none of them.
package vault

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/paddock-sandbox/paddock/internal/fstree"
)

// Sealed is a version, a colon, and in version 1 the base64 of an AES-256-GCM nonce, ciphertext and tag.
type Sealed string

const (
	version = "1:"
	// A key file is text that holds enough chance, however it was made.
	leastKeyBytes = 32
	mostKeyBytes  = 4096
)

// Vault is safe for concurrent use.
type Vault struct {
	file string

	mu   sync.Mutex
	aead cipher.AEAD
	// signing is set with aead.
	signing []byte
}

// New does no I/O. The key file is made when the first value is sealed.
func New(file string) *Vault { return &Vault{file: file} }

// Seal encrypts a value. It opens only under the same label, so that one record cannot be passed off as another.
func (v *Vault) Seal(label, value string) (Sealed, error) {
	aead, err := v.cipher(true)
	if err != nil {
		return "", err
	}
	return Sealed(version + base64.StdEncoding.EncodeToString(aead.Seal(nil, nil, []byte(value), []byte(label)))), nil
}

// Open decrypts a value.
func (v *Vault) Open(label string, sealed Sealed) (string, error) {
	text, known := strings.CutPrefix(string(sealed), version)
	if !known {
		return "", errors.New("it is in a newer format; upgrade Paddock")
	}
	aead, err := v.cipher(false)
	if err != nil {
		return "", err
	}
	data, err := base64.StdEncoding.DecodeString(text)
	if err == nil {
		data, err = aead.Open(nil, nil, data, []byte(label))
	}
	if err != nil {
		return "", errors.New("it was encrypted with another key than the daemon has; put that key file back, or set the secret again")
	}
	return string(data), nil
}

// Sign returns 32 bytes that only a holder of the key file can make from a message.
func (v *Vault) Sign(message string) ([]byte, error) {
	if _, err := v.cipher(true); err != nil {
		return nil, err
	}
	mac := hmac.New(sha256.New, v.signing)
	mac.Write([]byte(message))
	return mac.Sum(nil), nil
}

func (v *Vault) cipher(create bool) (cipher.AEAD, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.aead != nil {
		return v.aead, nil
	}
	text, err := v.read()
	if errors.Is(err, fs.ErrNotExist) && create {
		text = rand.Text() + rand.Text()
		err = v.write(text)
	}
	if err != nil {
		return nil, fmt.Errorf("the key of stored secrets: %w; put its file back, or set the secret again", err)
	}
	key, err := hkdf.Key(sha256.New, []byte(text), nil, "paddock secrets 1", 32)
	if err != nil {
		return nil, err
	}
	if v.signing, err = hkdf.Key(sha256.New, []byte(text), nil, "paddock signatures 1", 32); err != nil {
		return nil, err
	}
	block, err := aes.NewCipher(key)
	if err == nil {
		v.aead, err = cipher.NewGCMWithRandomNonce(block)
	}
	return v.aead, err
}

func (v *Vault) read() (string, error) {
	f, err := os.Open(v.file)
	if err != nil {
		return "", err
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, mostKeyBytes+1))
	text := strings.TrimSpace(strings.TrimPrefix(string(data), "\uFEFF"))
	if err == nil && (len(text) < leastKeyBytes || len(data) > mostKeyBytes) {
		err = fmt.Errorf("%s must hold %d to %d random characters, as from openssl rand -hex 32", v.file, leastKeyBytes, mostKeyBytes)
	}
	return text, err
}

// write has the key on the disk before anything is sealed with it.
func (v *Vault) write(text string) error {
	dir := filepath.Dir(v.file)
	f, err := os.CreateTemp(dir, ".key-")
	if err != nil {
		return err
	}
	defer os.Remove(f.Name()) //nolint:errcheck // It is only a second name by then.
	_, err = f.WriteString(text + "\n")
	if err = errors.Join(err, f.Sync(), f.Close()); err == nil {
		err = os.Link(f.Name(), v.file)
	}
	return errors.Join(err, fstree.Sync(dir))
}

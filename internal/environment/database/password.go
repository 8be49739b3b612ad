package database

import (
	"crypto/hmac"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
)

const (
	passwordFile = "database-password"
	// scramRounds is the server's own default. The password has 130 random bits.
	scramRounds = 4096
)

var wholePassword = regexp.MustCompile(`^[A-Z2-7]{26,}$`)

// keptPassword makes a new one if a crash has cut it short. Each Ensure gives it to the role again.
func keptPassword(dir string) (string, error) {
	if dir == "" {
		return "", errors.New("the environment has no directory for its database's password")
	}
	name := filepath.Join(dir, passwordFile)
	kept, err := os.ReadFile(name)
	if wholePassword.Match(kept) {
		return string(kept), nil
	} else if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", err
	}
	f, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return "", err
	}
	password := rand.Text()
	_, err = f.WriteString(password)
	return password, errors.Join(err, f.Sync(), f.Close())
}

// verifier is what the server stores of a password (RFC 5803), so that no statement or log has the password itself.
func verifier(password string) (string, error) {
	salt := []byte(rand.Text())
	salted, err := pbkdf2.Key(sha256.New, password, salt, scramRounds, sha256.Size)
	if err != nil {
		return "", err
	}
	key := func(name string) []byte {
		mac := hmac.New(sha256.New, salted)
		mac.Write([]byte(name))
		return mac.Sum(nil)
	}
	stored, text := sha256.Sum256(key("Client Key")), base64.StdEncoding.EncodeToString
	return fmt.Sprintf("SCRAM-SHA-256$%d:%s$%s:%s", scramRounds, text(salt), text(stored[:]), text(key("Server Key"))), nil
}

package pod

import (
	"bufio"
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"math/big"
	"net"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/link"
)

// Key is an Ed25519 public key, in hexadecimal.
type Key string

// Identity is one end's key pair.
type Identity struct {
	Key         Key
	certificate tls.Certificate
}

// NewIdentity derives one from ed25519.SeedSize secret bytes.
func NewIdentity(seed []byte) (Identity, error) {
	if len(seed) != ed25519.SeedSize {
		return Identity{}, fmt.Errorf("a key has %d bytes, and not %d", ed25519.SeedSize, len(seed))
	}
	private := ed25519.NewKeyFromSeed(seed)
	blank := &x509.Certificate{SerialNumber: big.NewInt(1)} // only its key is ever looked at
	der, err := x509.CreateCertificate(rand.Reader, blank, blank, private.Public(), private)
	return Identity{Key(hex.EncodeToString(private[ed25519.SeedSize:])), tls.Certificate{Certificate: [][]byte{der}, PrivateKey: private}}, err
}

// NewSeed returns the secret of a new Identity.
func NewSeed() []byte {
	seed := make([]byte, ed25519.SeedSize)
	rand.Read(seed)
	return seed
}

// ErrStranger reports that the other end does not have the key that was pinned.
var ErrStranger = errors.New("the other end has another key")

func (id Identity) trusting(peer Key) *tls.Config {
	return &tls.Config{
		MinVersion: tls.VersionTLS13, Certificates: []tls.Certificate{id.certificate}, SessionTicketsDisabled: true,
		// There is no chain to verify. TLS has the peer prove that it holds the certificate's key all the same.
		InsecureSkipVerify: true, ClientAuth: tls.RequireAnyClientCert,
		VerifyConnection: func(state tls.ConnectionState) error {
			if key, ok := state.PeerCertificates[0].PublicKey.(ed25519.PublicKey); !ok || Key(hex.EncodeToString(key)) != peer {
				return ErrStranger
			}
			return nil
		},
	}
}

// conn closes at once, where a tls.Conn would first try to say goodbye to a peer that may read nothing.
type conn struct{ *tls.Conn }

func (c conn) Close() error { return c.NetConn().Close() }

// Ring takes over a connection to a pod's Port, and returns it once each end has accepted the other.
func (id Identity) Ring(ctx context.Context, raw net.Conn, peer Key, line link.Line) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	c, word := conn{tls.Client(raw, id.trusting(peer))}, []byte{byte(line)}
	stop := context.AfterFunc(ctx, func() { raw.Close() })
	_, err := c.Write(word)
	if err == nil {
		_, err = io.ReadFull(c, word)
	}
	if !stop() {
		err = ctx.Err()
	}
	if err != nil {
		raw.Close()
		return nil, err
	}
	return c, nil
}

const announcement = "paddock-pod 1 key "

// Announcement is the first line of the log of a pod that has this key.
func (k Key) Announcement() string { return announcement + string(k) }

// ReadKey finds a pod's key in its log. Only the first line counts, which no command can have written.
func ReadKey(log io.Reader) (Key, error) {
	line, err := bufio.NewReader(io.LimitReader(log, 1024)).ReadString('\n')
	text, announced := strings.CutPrefix(strings.TrimSpace(line), announcement)
	if key, badHex := hex.DecodeString(text); announced && badHex == nil && len(key) == ed25519.PublicKeySize {
		return Key(hex.EncodeToString(key)), nil
	} else if line == "" {
		return "", fmt.Errorf("its agent said nothing: %w", err)
	}
	return "", fmt.Errorf("its agent began by saying %q", link.Printable(strings.TrimSpace(line)))
}

package main

import (
	"cmp"
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/pem"
	"errors"
	"log"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"
)

// tlsIdentity is a key with its certificate, followed by those of any intermediate authorities.
type tlsIdentity struct{ tls.Certificate }

func tlsMust[V any](value V, err error) V {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func tlsNewKey() crypto.Signer {
	return tlsMust(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
}

var tlsAttributes = map[string]asn1.ObjectIdentifier{
	"CN": {2, 5, 4, 3}, "OU": {2, 5, 4, 11}, "O": {2, 5, 4, 10}, "L": {2, 5, 4, 7}, "C": {2, 5, 4, 6}, "EMAIL": {1, 2, 840, 113549, 1, 9, 1},
}

// tlsTemplate describes a valid certificate. The subject's parts, such as `O=Acme`, are in the order of encoding.
func tlsTemplate(subject ...string) *x509.Certificate {
	var name pkix.RDNSequence
	for _, part := range subject {
		kind, value, _ := strings.Cut(part, "=")
		name = append(name, pkix.RelativeDistinguishedNameSET{{Type: tlsAttributes[kind], Value: value}})
	}
	return &x509.Certificate{RawSubject: tlsMust(asn1.Marshal(name)), NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().AddDate(1, 0, 0),
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}, BasicConstraintsValid: true}
}

func tlsAuthorityTemplate(name string) *x509.Certificate {
	template := tlsTemplate("CN=" + name)
	template.IsCA, template.KeyUsage, template.ExtKeyUsage = true, x509.KeyUsageCertSign, nil
	return template
}

// sign issues a certificate. The zero identity makes one that signs itself.
func (issuer tlsIdentity) sign(template *x509.Certificate, key crypto.Signer) tlsIdentity {
	der := tlsMust(x509.CreateCertificate(rand.Reader, template, cmp.Or(issuer.Leaf, template), key.Public(), cmp.Or[any](issuer.PrivateKey, key)))
	chain := [][]byte{der}
	if issuer.Leaf != nil && !slices.Equal(issuer.Leaf.RawSubject, issuer.Leaf.RawIssuer) {
		chain = append(chain, issuer.Certificate.Certificate...)
	}
	return tlsIdentity{tls.Certificate{Certificate: chain, PrivateKey: key, Leaf: tlsMust(x509.ParseCertificate(der))}}
}

func (issuer tlsIdentity) issue(template *x509.Certificate) tlsIdentity {
	return issuer.sign(template, tlsNewKey())
}

func (id tlsIdentity) keyPEM() string {
	return string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: tlsMust(x509.MarshalPKCS8PrivateKey(id.PrivateKey))}))
}

func (id tlsIdentity) chainPEM() (text string) {
	for _, der := range id.Certificate.Certificate {
		text += string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))
	}
	return text
}

var tlsFolder = sync.OnceValue(func() string {
	folder := tlsMust(os.MkdirTemp("", "probe-certificates-"))
	atExit = append(atExit, func() { os.RemoveAll(folder) })
	return folder
})

// tlsFile writes a file among the certificates and returns its path.
func tlsFile(name, text string) string {
	path := filepath.Join(tlsFolder(), name)
	if err := errors.Join(os.MkdirAll(tlsFolder(), 0o700), os.WriteFile(path, []byte(text), 0o600)); err != nil {
		log.Fatal(err)
	}
	return path
}

// tlsAuthority is trusted by the brokers and by the cases.
var tlsAuthority = sync.OnceValue(func() tlsIdentity {
	return tlsIdentity{}.issue(tlsAuthorityTemplate("probe authority"))
})

func tlsBrokerTemplate(name string) *x509.Certificate {
	template := tlsTemplate("CN=" + name)
	template.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}
	template.IPAddresses = []net.IP{net.IPv4(127, 0, 0, 1)}
	return template
}

// tlsFileSettings gives listeners an elliptic-curve key under an intermediate authority, and the root to trust, in files.
func tlsFileSettings(listeners ...string) []string {
	broker := tlsAuthority().issue(tlsAuthorityTemplate("intermediate")).issue(tlsBrokerTemplate("broker"))
	keys := tlsFile("broker.pem", broker.keyPEM()+broker.chainPEM())
	settings := []string{"ssl.keystore.type=PEM", "ssl.truststore.type=PEM", "ssl.truststore.location=" + tlsFile("trusted.pem", tlsAuthority().chainPEM())}
	for _, listener := range listeners {
		settings = append(settings, "listener.name."+strings.ToLower(listener)+".ssl.keystore.location="+keys)
	}
	return settings
}

// tlsInlineSettings gives one listener an RSA key, on one line as in a properties file.
func tlsInlineSettings(listener string) []string {
	broker := tlsAuthority().sign(tlsBrokerTemplate("inline"), tlsMust(rsa.GenerateKey(rand.Reader, 2048)))
	prefix := "listener.name." + strings.ToLower(listener) + ".ssl.keystore."
	oneLine := func(text string) string { return strings.Join(strings.Fields(text), " ") }
	return []string{prefix + "key=" + oneLine(broker.keyPEM()), prefix + "certificate.chain=" + oneLine(broker.chainPEM())}
}

// tlsSession is an attempt to reach broker 1 over TLS.
type tlsSession struct {
	c     *conn
	state tls.ConnectionState
	asked bool // for a certificate
	err   error
}

// tlsDial presents the identity, if it is not the zero one, whichever authorities the broker names.
func (t *T) tlsDial(listener string, id tlsIdentity, changes ...func(*tls.Config)) *tlsSession {
	s := &tlsSession{c: t.dialListener(listener, 1)}
	config := &tls.Config{RootCAs: x509.NewCertPool(), ServerName: "127.0.0.1", GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
		s.asked = true
		return &id.Certificate, nil
	}}
	config.RootCAs.AddCert(tlsAuthority().Leaf)
	for _, change := range changes {
		change(config)
	}
	secured := tls.Client(s.c.socket, config)
	_ = secured.SetDeadline(time.Now().Add(patience))
	s.err = secured.Handshake()
	s.c.socket, s.state = secured, secured.ConnectionState()
	return s
}

func tlsOnly(version uint16) func(*tls.Config) {
	return func(config *tls.Config) { config.MinVersion, config.MaxVersion = version, version }
}

// outcome is `served`, or how the broker refused. Under TLS 1.3 it does so after the client's handshake is over.
// Which alert it sends depends on the Java release, and is left out.
func (s *tlsSession) outcome() string {
	if s.err != nil {
		if _, distrusted := errors.AsType[*tls.CertificateVerificationError](s.err); distrusted {
			return "the client refuses the broker"
		}
		return "refused in the handshake"
	}
	if served := saslServed(s.c); served != "connection closed" {
		return served
	}
	return "closed after the handshake"
}

func (s *tlsSession) must() *conn {
	if s.err != nil {
		s.c.t.giveUp("TLS: %v", s.err)
	}
	return s.c
}

// tlsClient is a trusted client with that subject.
func tlsClient(subject ...string) tlsIdentity {
	return tlsAuthority().issue(tlsTemplate(subject...))
}

package mootlogtest

import (
	"crypto/tls"
	"crypto/x509"
	"maps"
	"os"
)

// User adds a user. Clients must then log in, by PLAIN or SCRAM.
func User(name, password string) Option { return Flags("--user=" + name + ":" + password) }

// TLS makes clients use TLS, with [Cluster.TLSConfig].
func TLS() Option { return Flags("--tls") }

// ACLs gives rights, each like "alice read,write topic=orders". With any, all else is refused.
func ACLs(rights ...string) Option { return repeated("--acl=", rights) }

// ClientSettings is what a client that is built on librdkafka needs to reach the cluster, as its first user.
func (c *Cluster) ClientSettings() map[string]string { return maps.Clone(c.process.ready.Client) }

// SecurityDir is the folder that holds ca.pem and each user's settings. It is empty without users or TLS.
func (c *Cluster) SecurityDir() string { return c.process.ready.SecurityDir }

// TLSConfig trusts the cluster's authority, and has a certificate if the brokers ask for one. It is nil without [TLS].
func (c *Cluster) TLSConfig() *tls.Config {
	c.t.Helper()
	settings := c.process.ready.Client
	if settings["ssl.ca.location"] == "" {
		return nil
	}
	authority, err := os.ReadFile(settings["ssl.ca.location"])
	c.check(err)
	config := &tls.Config{RootCAs: x509.NewCertPool()}
	config.RootCAs.AppendCertsFromPEM(authority)
	if key := settings["ssl.key.location"]; key != "" {
		certificate, err := tls.LoadX509KeyPair(settings["ssl.certificate.location"], key)
		c.check(err)
		config.Certificates = []tls.Certificate{certificate}
	}
	return config
}

package main

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"os"
	"path/filepath"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/plain"
)

// security gives the options for a cluster with users and TLS, from the settings that it wrote for librdkafka.
func security() []kgo.Opt {
	folder := os.Getenv("MOOTLOG_SECURITY_DIR")
	if folder == "" {
		return nil
	}
	var settings map[string]string
	check(json.Unmarshal(must(os.ReadFile(filepath.Join(folder, "librdkafka.json"))), &settings))
	trusted := x509.NewCertPool()
	trusted.AppendCertsFromPEM(must(os.ReadFile(settings["ssl.ca.location"])))
	return []kgo.Opt{
		kgo.DialTLSConfig(&tls.Config{RootCAs: trusted}),
		kgo.SASL(plain.Auth{User: settings["sasl.username"], Pass: settings["sasl.password"]}.AsMechanism()),
	}
}

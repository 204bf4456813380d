package main

import (
	"crypto/tls"
	"encoding/base64"
	"io"
	"math/rand/v2"
	"net"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// logins sends damaged SASL tokens and TLS handshakes, and after a good login the hostile trial's requests, which
// then meet the authorizer. A sound login must still work at the end.
func logins(program string) []figure {
	s := startServer(program, "--topic", "victim:2", "--memory-limit", "500MB", "--log", "error",
		"--tls", "--user", "ann:secret", "--acl", "ann all topic=v* group=*",
		"-c", "sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER",
		"-c", "connection.failed.authentication.delay.ms=0")
	defer s.stop()
	random := rand.New(rand.NewPCG(1, 1))
	var apis []kmsg.ApiVersionsResponseApiKey
	for key := range int16(kmsg.MaxKey + 1) {
		if request := kmsg.RequestForKey(key); request != nil {
			apis = append(apis, kmsg.ApiVersionsResponseApiKey{ApiKey: key, MaxVersion: request.MaxVersion()})
		}
	}
	var tokens, handshakes, authorized float64
	for tokens+handshakes+authorized < float64(*requests) {
		address := pick(random, s.addresses...)
		socket := dialTLS(address, func(bytes []byte) []byte { return bytes })
		mechanism := pick(random, "PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER")
		exchange(socket, frame(&kmsg.SASLHandshakeRequest{Version: 1, Mechanism: mechanism}))
		for _, token := range soundTokens(mechanism) {
			exchange(socket, frame(&kmsg.SASLAuthenticateRequest{SASLAuthBytes: damage(random, []byte(token))}))
			tokens++
		}
		_ = socket.Close()

		socket = dialTLS(address, func(bytes []byte) []byte { return damage(random, bytes) })
		exchange(socket, frame(&kmsg.ApiVersionsRequest{}))
		handshakes++
		_ = socket.Close()

		socket = logIn(address)
		for authorized++; exchange(socket, hostileFrame(random, pick(random, apis...))) == "answered"; {
			authorized++
		}
		_ = socket.Close()
	}
	check(logIn(s.addresses[0]).Close())
	return []figure{
		{"tokens, most of them damaged", tokens},
		{"TLS sessions with damaged bytes", handshakes},
		{"hostile requests of a user", authorized},
		{"resident MB", s.residentMB()},
	}
}

func soundTokens(mechanism string) []string {
	encode := base64.RawURLEncoding.EncodeToString
	switch mechanism {
	case "PLAIN":
		return []string{"\x00ann\x00secret"}
	case "OAUTHBEARER":
		token := encode([]byte(`{"alg":"none"}`)) + "." + encode([]byte(`{"sub":"ann","exp":1e12,"scope":["a"]}`)) + "."
		return []string{"n,a=ann,\x01auth=Bearer " + token + "\x01k=v\x01\x01", "\x01"}
	default:
		return []string{"n,,n=ann,r=nonce,k=v", "c=biws,r=nonce,p=AAAA"}
	}
}

// damage cuts, changes or repeats a part of the bytes, or leaves them whole.
func damage(random *rand.Rand, bytes []byte) []byte {
	at := random.IntN(len(bytes))
	middle := pick(random, nil, bytes[at:at+1], []byte{byte(random.Uint32())}, []byte(",=\x00\x01"), bytes)
	return append(append(bytes[:at:at], middle...), bytes[pick(random, at+1, at+1, len(bytes)):]...)
}

// editedSocket edits what is written to it.
type editedSocket struct {
	net.Conn
	edit func([]byte) []byte
}

func (s editedSocket) Write(bytes []byte) (int, error) {
	_, err := s.Conn.Write(s.edit(bytes))
	return len(bytes), err
}

func dialTLS(address string, edit func([]byte) []byte) net.Conn {
	socket := must(net.Dial("tcp", address)).(*net.TCPConn)
	check(socket.SetLinger(0))
	// The server is this trial's own.
	return tls.Client(editedSocket{socket, edit}, &tls.Config{InsecureSkipVerify: true})
}

func logIn(address string) net.Conn {
	socket := dialTLS(address, func(bytes []byte) []byte { return bytes })
	check(socket.SetDeadline(time.Now().Add(30 * time.Second)))
	must(socket.Write(frame(&kmsg.SASLHandshakeRequest{Version: 1, Mechanism: "PLAIN"})))
	must(socket.Write(frame(&kmsg.SASLAuthenticateRequest{SASLAuthBytes: []byte(soundTokens("PLAIN")[0])})))
	for range 2 {
		// The length, the correlation id and the error code.
		var head [10]byte
		must(io.ReadFull(socket, head[:]))
		if head[9] != 0 {
			panic("a sound login was refused")
		}
		must(io.CopyN(io.Discard, socket, int64(head[3])-6))
	}
	return socket
}

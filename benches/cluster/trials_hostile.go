package main

import (
	"encoding/binary"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"net"
	"os/exec"
	"reflect"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// hostile sends malformed and absurd requests of every API and version that the server advertises, under
// a 2 GB cap on its memory, while a well-behaved client writes beside them.
func hostile(program string) []figure {
	s := startServer(program, "--topic", topic, "--topic", "victim:2", "--memory-limit", "500MB", "--log", "error")
	defer s.stop()
	check(exec.Command("prlimit", "--pid", fmt.Sprint(s.process.Process.Pid), "--data=2000000000").Run())
	var written ledger
	stop := written.write(s, 1)

	versions := kmsg.ApiVersionsResponse{}
	c := dial(s.addresses[0])
	c.send(frame(&kmsg.ApiVersionsRequest{}))
	c.receive(&versions)
	const senders = 40
	outcomes := map[string]float64{}
	var lock sync.Mutex
	var running sync.WaitGroup
	for sender := range uint64(senders) {
		running.Go(func() {
			send(s, versions.ApiKeys, rand.New(rand.NewPCG(sender, 1)), *requests/senders, func(outcome string) {
				lock.Lock()
				defer lock.Unlock()
				outcomes[outcome]++
			})
		})
	}
	running.Wait()
	stop()
	written.verify(s)
	return []figure{
		{"requests answered", outcomes["answered"]},
		{"requests that closed their connection", outcomes["closed"]},
		{"requests left parked, or with no reply due", outcomes["parked"]},
		{"resident MB", s.residentMB()},
		{"records of the good client, each found once", float64(len(written.acked))},
	}
}

func send(s *server, apis []kmsg.ApiVersionsResponseApiKey, random *rand.Rand, count int, note func(string)) {
	var socket *net.TCPConn
	for range count {
		if socket == nil {
			socket = must(net.Dial("tcp", pick(random, s.addresses...))).(*net.TCPConn)
			// Closing with a reset keeps a million connections from using up the ports.
			check(socket.SetLinger(0))
		}
		outcome := exchange(socket, hostileFrame(random, pick(random, apis...)))
		note(outcome)
		if outcome != "answered" {
			_ = socket.Close()
			socket = nil
		}
	}
}

func exchange(socket net.Conn, request []byte) string {
	_ = socket.SetDeadline(time.Now().Add(100 * time.Millisecond))
	_, _ = socket.Write(request)
	var length [4]byte
	_, err := io.ReadFull(socket, length[:])
	if err == nil {
		_, err = io.CopyN(io.Discard, socket, int64(binary.BigEndian.Uint32(length[:])))
	}
	switch timeout, _ := err.(net.Error); {
	case err == nil:
		return "answered"
	case timeout != nil && timeout.Timeout():
		return "parked"
	default:
		return "closed"
	}
}

func hostileFrame(random *rand.Rand, api kmsg.ApiVersionsResponseApiKey) []byte {
	request := kmsg.RequestForKey(api.ApiKey)
	fill(random, reflect.ValueOf(request).Elem(), "")
	request.SetVersion(api.MinVersion + int16(random.IntN(int(api.MaxVersion-api.MinVersion)+1)))
	// Well formed, this would rightly take a broker out of the cluster.
	unregister, isUnregister := request.(*kmsg.UnregisterBrokerRequest)
	if isUnregister {
		unregister.BrokerID = pick[int32](random, -1, 0, math.MaxInt32)
	}
	bytes := frame(request)
	at := 8 + random.IntN(len(bytes)-8)
	switch damage := random.IntN(5); {
	case damage == 0 || isUnregister && damage < 4:
		bytes = bytes[:at]
	case damage == 1:
		bytes[at] = byte(random.Uint32())
	case damage == 2:
		copy(bytes[at:], pick(random, "\x7f\xff\xff\xff", "\xff\xff\xff\xff\x0f", "\x80\x00\x00\x00", "\x00\x00\xff\xff"))
	}
	binary.BigEndian.PutUint32(bytes, uint32(len(bytes)-4))
	return bytes
}

var soundBatch = func() []byte {
	request := kmsg.ProduceRequest{Version: produceVersion}
	check(request.ReadFrom(produceFrame("victim", 0, 2, 10)[14+len("bench"):]))
	return request.Topics[0].Partitions[0].Records
}()

// fill gives every field a value that is either plausible, so that the request gets far, or extreme.
func fill(random *rand.Rand, value reflect.Value, name string) {
	switch value.Kind() {
	case reflect.Struct:
		for i := range value.NumField() {
			if field := value.Type().Field(i); field.IsExported() {
				fill(random, value.Field(i), field.Name)
			}
		}
	case reflect.Pointer:
		if random.IntN(4) > 0 {
			value.Set(reflect.New(value.Type().Elem()))
			fill(random, value.Elem(), name)
		}
	case reflect.Slice:
		if name == "Records" && random.IntN(4) > 0 {
			value.SetBytes(soundBatch)
		} else if length := pick(random, -1, 0, 1, 1, 1, 2, 3); length >= 0 {
			value.Set(reflect.MakeSlice(value.Type(), length, length))
			for i := range length {
				fill(random, value.Index(i), name)
			}
		}
	case reflect.String:
		value.SetString(pick(random, "victim", "victim", "victim", "other", "", "range", "consumer", "../x", "\xff", "(((", strings.Repeat("x", 300)))
	case reflect.Bool:
		value.SetBool(random.IntN(2) == 0)
	case reflect.Int8, reflect.Int16, reflect.Int32, reflect.Int64:
		most := int64(math.MaxInt64) >> (64 - value.Type().Bits())
		value.SetInt(pick(random, 0, 0, 0, 1, 1, -1, -1, 2, 3, -2, min(10000, most), most, -most-1))
	}
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

package main

import (
	"encoding/binary"
	"io"
	"net"
	"regexp"
	"slices"
	"strconv"
	"sync"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// A message is a request from one node to another, or the reply to it.
type message struct {
	from, to int32
	api      kmsg.Key
	isReply  bool
}

// A hold keeps the messages that it selects until it ends. No message is ever changed or made up.
type hold struct {
	selects func(message) bool
	network *network
	caught  int
	ended   chan struct{}
	// Whether what it has caught is delivered. If not, the connections are reset.
	delivers bool
}

type network struct {
	sync.Mutex
	holds []*hold
	// The clients' ends of the connections with a held message.
	waiting map[*hold][]net.Conn
}

func newNetwork() *network {
	return &network{waiting: map[*hold][]net.Conn{}}
}

func (n *network) hold(selects func(message) bool) *hold {
	n.Lock()
	defer n.Unlock()
	h := &hold{selects: selects, network: n, ended: make(chan struct{})}
	n.holds = append(n.holds, h)
	return h
}

func (n *network) heal() {
	n.Lock()
	holds := slices.Clone(n.holds)
	n.Unlock()
	for _, h := range holds {
		h.drop()
	}
}

func (h *hold) deliver() { h.end(true) }
func (h *hold) drop()    { h.end(false) }

func (h *hold) end(delivers bool) {
	h.network.Lock()
	defer h.network.Unlock()
	h.network.holds = slices.DeleteFunc(h.network.holds, func(other *hold) bool { return other == h })
	h.delivers = delivers
	close(h.ended)
}

// abandon catches no more, and resets the senders' connections. What it has caught can still be delivered.
func (h *hold) abandon() {
	h.network.Lock()
	defer h.network.Unlock()
	h.selects = func(message) bool { return false }
	for _, sender := range h.network.waiting[h] {
		sender.Close()
	}
}

func (h *hold) hasCaught() bool {
	h.network.Lock()
	defer h.network.Unlock()
	return h.caught > 0
}

// admits waits while m is held, and says whether it goes on.
func (n *network) admits(m message, sender net.Conn) bool {
	for {
		n.Lock()
		place := slices.IndexFunc(n.holds, func(h *hold) bool { return h.selects(m) })
		if place < 0 {
			n.Unlock()
			return true
		}
		h := n.holds[place]
		h.caught++
		n.waiting[h] = append(n.waiting[h], sender)
		n.Unlock()
		if <-h.ended; !h.delivers {
			return false
		}
	}
}

// proxy listens for connections to a node. If from is 0, each request's client id tells its sender.
func (n *network) proxy(from, to int32, target string) (address string) {
	listener := listen()
	go func() {
		for {
			sender, err := listener.Accept()
			if err != nil {
				return
			}
			go n.relay(sender, from, to, target)
		}
	}()
	return listener.Addr().String()
}

var nodeInClientID = regexp.MustCompile(`\d+`)

// relay passes one request and its reply at a time, as a broker takes them.
func (n *network) relay(sender net.Conn, from, to int32, target string) {
	defer sender.Close()
	receiver, err := net.Dial("tcp", target)
	if err != nil {
		return
	}
	defer receiver.Close()
	for {
		request, err := readFrame(sender)
		if err != nil {
			return
		}
		m := message{from: from, to: to, api: kmsg.Key(binary.BigEndian.Uint16(request[4:]))}
		if length := int16(binary.BigEndian.Uint16(request[12:])); from == 0 && length > 0 {
			id, _ := strconv.Atoi(string(nodeInClientID.Find(request[14 : 14+length])))
			m.from = int32(id)
		}
		if !n.admits(m, sender) {
			return
		}
		_, _ = receiver.Write(request)
		reply, err := readFrame(receiver)
		if m.isReply = true; err != nil || !n.admits(m, sender) {
			return
		}
		_, _ = sender.Write(reply)
	}
}

// readFrame returns a whole frame, with its length.
func readFrame(from io.Reader) ([]byte, error) {
	frame := make([]byte, 4)
	if _, err := io.ReadFull(from, frame); err != nil {
		return nil, err
	}
	frame = append(frame, make([]byte, binary.BigEndian.Uint32(frame))...)
	_, err := io.ReadFull(from, frame[4:])
	return frame, err
}

func (n *network) holdFetchesOf(follower int32) *hold {
	return n.hold(func(m message) bool { return m.api == kmsg.Fetch && m.from == follower && m.to != controller })
}

func (n *network) holdMetadataOf(broker int32) *hold {
	return n.hold(func(m message) bool { return m.api == kmsg.Fetch && m.from == broker && m.to == controller })
}

func (n *network) holdRequests(api kmsg.Key, from int32) *hold {
	return n.hold(func(m message) bool { return m.api == api && m.from == from && !m.isReply })
}

func (n *network) isolate(broker int32) *hold {
	return n.hold(func(m message) bool { return m.from == broker || m.to == broker })
}

package main

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const floor = "floor"

type server struct {
	isFloor   bool
	process   *exec.Cmd
	addresses []string
	control   string
	program   string
	launched  time.Time
}

func startServer(program string, flags ...string) *server {
	s := &server{isFloor: program == floor, program: program}
	if s.isFloor {
		program = must(os.Executable())
	}
	s.process = exec.Command(program, append([]string{"serve", "--brokers", "3", "--port", "0"}, flags...)...)
	if *trial != "" {
		s.process.Stderr = os.Stderr
	}
	// A trial that panics must leave no server behind.
	s.process.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGTERM}
	output := must(s.process.StdoutPipe())
	s.launched = time.Now()
	check(s.process.Start())
	ready, _ := bufio.NewReader(output).ReadString('\n')
	_, s.control, _ = strings.Cut(strings.TrimSpace(ready), "control=")
	for _, field := range strings.Fields(ready) {
		if list, found := strings.CutPrefix(field, "bootstrap="); found {
			s.addresses = strings.Split(list, ",")
			return s
		}
	}
	s.stop()
	panic("no ready line")
}

func (s *server) stop() {
	_ = s.process.Process.Signal(syscall.SIGTERM)
	_ = s.process.Wait()
}

// ctl sends one command, to a program that takes them.
func (s *server) ctl(words ...string) []byte {
	return must(exec.Command(s.program, append([]string{"ctl", "--control", s.control}, words...)...).Output())
}

// family lists a process and its descendants, as folders under /proc.
func family(pid string) []string {
	folders := []string{"/proc/" + pid}
	for _, list := range must(filepath.Glob("/proc/" + pid + "/task/*/children")) {
		children, _ := os.ReadFile(list)
		for _, child := range strings.Fields(string(children)) {
			folders = append(folders, family(child)...)
		}
	}
	return folders
}

// sum adds up one column of a /proc file over the server's processes.
func (s *server) sum(pattern string, column int) (total float64) {
	for _, folder := range family(strconv.Itoa(s.process.Process.Pid)) {
		for _, file := range must(filepath.Glob(folder + "/" + pattern)) {
			if text, err := os.ReadFile(file); err == nil {
				total += must(strconv.ParseFloat(strings.Fields(string(text))[column], 64))
			}
		}
	}
	return total
}

func (s *server) residentMB() float64 { return s.sum("statm", 1) * float64(os.Getpagesize()) / 1e6 }

func (s *server) cpuSeconds() float64 { return s.sum("task/*/schedstat", 0) / 1e9 }

// serveFloor keeps every request in memory and answers it with a successful Produce reply. It never returns.
func serveFloor() {
	success := kmsg.ProduceResponse{Version: produceVersion,
		Topics: []kmsg.ProduceResponseTopic{{Topic: topic, Partitions: make([]kmsg.ProduceResponseTopicPartition, 1)}}}
	reply := success.AppendTo(make([]byte, 8))
	binary.BigEndian.PutUint32(reply, uint32(len(reply)-4))
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	fmt.Printf("ready bootstrap=%s\n", listener.Addr())
	for {
		socket := must(listener.Accept())
		go func() {
			reader := bufio.NewReader(socket)
			free := must(syscall.Mmap(-1, 0, 2<<30, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_ANON|syscall.MAP_PRIVATE))
			for {
				if _, err := io.ReadFull(reader, free[:4]); err != nil {
					return
				}
				size, _ := io.ReadFull(reader, free[:binary.BigEndian.Uint32(free)])
				free = free[size:]
				_, _ = socket.Write(reply)
			}
		}()
	}
}

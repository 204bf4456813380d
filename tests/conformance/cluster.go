package main

import (
	"bufio"
	"fmt"
	"log"
	"os"
	"os/exec"
	"strings"
	"syscall"
)

// A cluster has three brokers, with ids 1 to 3.
type cluster struct {
	addresses []string            // in id order
	listeners map[string][]string // the same for each named listener
	control   string
	server    *exec.Cmd // nil if the cluster was already running
	dataDir   string    // empty unless -on-disk
}

var brokers = []int32{1, 2, 3}

func openCluster(settings []string) *cluster {
	if *bootstrap != "" {
		return &cluster{addresses: strings.Split(*bootstrap, ","), control: *control}
	}
	if *with == "" {
		log.Fatal("name a program with -with, or a running cluster with -bootstrap")
	}
	args := []string{"serve", "--brokers", "3", "--port", "0"}
	if *release != "" {
		args = append(args, "--kafka-version", *release)
	}
	for _, setting := range settings {
		args = append(args, "-c", setting)
	}
	c := &cluster{listeners: map[string][]string{}}
	if *onDisk {
		c.dataDir = temporaryDir()
		args = append(args, "--data-dir", c.dataDir)
	}
	c.server = exec.Command(*with, args...)
	if *verbose {
		c.server.Stderr = os.Stderr
	}
	output, err := c.server.StdoutPipe()
	if err == nil {
		err = c.server.Start()
	}
	if err != nil {
		log.Fatal(err)
	}
	ready, _ := bufio.NewReader(output).ReadString('\n')
	for _, field := range strings.Fields(ready) {
		switch key, value, _ := strings.Cut(field, "="); key {
		case "bootstrap":
			c.addresses = strings.Split(value, ",")
		default:
			if name, isListener := strings.CutPrefix(key, "listener."); isListener {
				c.listeners[name] = strings.Split(value, ",")
			}
		case "control":
			c.control = value
		}
	}
	if len(c.addresses) != len(brokers) {
		log.Printf("%s: no ready line with three brokers (-v shows its errors)", c.server)
	}
	return c
}

func temporaryDir() string {
	dir, err := os.MkdirTemp("", "conformance-")
	if err != nil {
		log.Fatal(err)
	}
	return dir
}

func (c *cluster) command(words ...string) error {
	said, err := exec.Command(*with, append([]string{"ctl", "--control", c.control}, words...)...).CombinedOutput()
	if err != nil {
		return fmt.Errorf("ctl %v: %w: %s", words, err, strings.Join(strings.Fields(string(said)), " "))
	}
	return nil
}

func (c *cluster) close() {
	if c.server != nil {
		_ = c.server.Process.Signal(syscall.SIGTERM)
		_ = c.server.Wait()
	}
	if c.dataDir != "" {
		_ = os.RemoveAll(c.dataDir)
	}
}

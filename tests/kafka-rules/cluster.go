package main

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
)

const (
	controller = 100
	clusterID  = "bW9vdGxvZy1vcmFjbGUtMQ"
	lagTime    = 10 * time.Second
)

// The settings only shorten waits, and give groups and transactions one coordinator each.
var settings = []string{
	"controller.listener.names=CONTROLLER",
	"listener.security.protocol.map=CLIENT:PLAINTEXT,PEER:PLAINTEXT,CONTROLLER:PLAINTEXT",
	fmt.Sprint("replica.lag.time.max.ms=", lagTime.Milliseconds()),
	"auto.leader.rebalance.enable=false",
	"log.cleaner.backoff.ms=1000",
	"log.cleaner.dedupe.buffer.size=4194304",
	"offsets.topic.num.partitions=1",
	"transaction.state.log.num.partitions=1",
	"transaction.abort.timed.out.transaction.cleanup.interval.ms=1000",
}

// A cluster is three brokers and a controller on loopback. All that they say to each other passes the network.
type cluster struct {
	classpath, directory string
	network              *network
	// Where clients reach each broker directly.
	addresses map[int32]string
	processes []*exec.Cmd
}

func startCluster(classpath string) (*cluster, error) {
	directory, err := os.MkdirTemp("", "kafka-rules-")
	if err != nil {
		return nil, err
	}
	c := &cluster{classpath: classpath, directory: directory, network: newNetwork(), addresses: map[int32]string{}}
	quorum := freeAddress()
	voters := func(address string) string { return fmt.Sprintf("controller.quorum.voters=%d@%s", controller, address) }
	err = c.start(controller, "process.roles=controller", "listeners=CONTROLLER://"+quorum, voters(quorum),
		// A broker may learn this address from the controller, and use it in place of the one that it was given.
		"advertised.listeners=CONTROLLER://"+c.network.proxy(0, controller, quorum))
	for id := int32(1); id <= 3 && err == nil; id++ {
		client, peer := freeAddress(), freeAddress()
		c.addresses[id] = client
		err = c.start(id, "process.roles=broker", "inter.broker.listener.name=PEER",
			fmt.Sprintf("listeners=CLIENT://%s,PEER://%s", client, peer),
			fmt.Sprintf("advertised.listeners=CLIENT://%s,PEER://%s", client, c.network.proxy(0, id, peer)),
			voters(c.network.proxy(id, controller, quorum)))
	}
	if err != nil {
		c.stop()
	}
	return c, err
}

func (c *cluster) start(id int32, own ...string) error {
	home := filepath.Join(c.directory, fmt.Sprint(id))
	lines := append(append(own, fmt.Sprint("node.id=", id), "log.dirs="+home), settings...)
	if err := os.WriteFile(home+".properties", []byte(strings.Join(lines, "\n")), 0o600); err != nil {
		return err
	}
	format := c.java("kafka.tools.StorageTool", "format", "-t", clusterID, "-c", home+".properties")
	if output, err := format.CombinedOutput(); err != nil {
		return fmt.Errorf("formatting node %d: %w\n%s", id, err, output)
	}
	out, err := os.Create(home + ".out")
	if err != nil {
		return err
	}
	defer out.Close()
	node := c.java("kafka.Kafka", home+".properties")
	node.Stdout, node.Stderr = out, out
	if err := node.Start(); err != nil {
		return err
	}
	c.processes = append(c.processes, node)
	return nil
}

func (c *cluster) java(args ...string) *exec.Cmd {
	logging := "-Dlog4j2.configurationFile=" + filepath.Join(c.classpath, "..", "..", "log4j2.properties")
	options := []string{"-Xmx512m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", logging, "-cp", c.classpath}
	return exec.Command("java", append(options, args...)...)
}

func (c *cluster) stop() {
	for _, process := range c.processes {
		_ = process.Process.Kill()
		_ = process.Wait()
	}
}

func listen() net.Listener {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		panic(err)
	}
	return listener
}

func freeAddress() string {
	listener := listen()
	defer listener.Close()
	return listener.Addr().String()
}

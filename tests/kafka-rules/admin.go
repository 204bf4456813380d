package main

import (
	"fmt"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// try sends one request to a broker, on a connection of its own.
func try[R kmsg.Response](c *cluster, broker int32, version int16, request kmsg.Request) (response R, err error) {
	connection, err := net.Dial("tcp", c.addresses[broker])
	if err != nil {
		return response, err
	}
	defer connection.Close()
	return exchange[R](connection, version, request)
}

func exchange[R kmsg.Response](connection net.Conn, version int16, request kmsg.Request) (response R, err error) {
	_ = connection.SetDeadline(time.Now().Add(2 * time.Minute))
	request.SetVersion(version)
	_, _ = connection.Write(kmsg.NewRequestFormatter().AppendRequest(nil, request, 0))
	frame, err := readFrame(connection)
	if err != nil {
		return response, err
	}
	body := frame[8:]
	if request.IsFlexible() {
		body = body[1:]
	}
	response = request.ResponseKind().(R)
	return response, response.ReadFrom(body)
}

func ask[R kmsg.Response](c *cluster, broker int32, version int16, request kmsg.Request) R {
	response, err := try[R](c, broker, version, request)
	if err != nil {
		giveUp("%s to broker %d: %v", kmsg.NameForKey(request.Key()), broker, err)
	}
	return response
}

func (c *cluster) liveBrokers() int {
	live := len(c.addresses)
	for broker := range c.addresses {
		response, err := try[*kmsg.MetadataResponse](c, broker, 7, &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{}})
		if err != nil {
			return 0
		}
		live = min(live, len(response.Brokers))
	}
	return live
}

// A topic has one partition.
type topic struct {
	*cluster
	name string
}

func (c *cluster) create(name string, replicas []int32, configs ...string) topic {
	t := topic{c, name}
	t.requestCreation(1, replicas, configs...)
	for broker := range c.addresses {
		t.awaitState(broker, replicas[0], replicas...)
	}
	return t
}

func (t topic) requestCreation(through int32, replicas []int32, configs ...string) {
	wanted := kmsg.CreateTopicsRequestTopic{Topic: t.name, NumPartitions: -1, ReplicationFactor: -1}
	wanted.ReplicaAssignment = []kmsg.CreateTopicsRequestTopicReplicaAssignment{{Replicas: replicas}}
	for _, config := range configs {
		key, value, _ := strings.Cut(config, "=")
		wanted.Configs = append(wanted.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: key, Value: &value})
	}
	ask[*kmsg.CreateTopicsResponse](t.cluster, through, 4, &kmsg.CreateTopicsRequest{Topics: []kmsg.CreateTopicsRequestTopic{wanted}, TimeoutMillis: 30_000})
}

// id is the topic's id as one broker knows it, or zero.
func (t topic) id(broker int32) [16]byte {
	request := &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{Topic: &t.name}}}
	return ask[*kmsg.MetadataResponse](t.cluster, broker, 10, request).Topics[0].TopicID
}

// recreate deletes the topic and creates it again, on and through a broker that hears from the controller.
func (t topic) recreate(broker int32) {
	ask[*kmsg.DeleteTopicsResponse](t.cluster, broker, 3, &kmsg.DeleteTopicsRequest{TopicNames: []string{t.name}, TimeoutMillis: 30_000})
	await("the deletion of "+t.name, func() bool { return t.id(broker) == [16]byte{} })
	t.requestCreation(broker, []int32{broker})
	t.awaitState(broker, broker, broker)
}

// state is the partition as one broker knows it.
func (t topic) state(broker int32) (state kmsg.MetadataResponseTopicPartition) {
	request := &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{Topic: &t.name}}}
	if partitions := ask[*kmsg.MetadataResponse](t.cluster, broker, 7, request).Topics[0].Partitions; len(partitions) > 0 {
		state = partitions[0]
	}
	return state
}

func (t topic) awaitState(broker, leader int32, isr ...int32) {
	await(fmt.Sprintf("broker %d to see %s led by %d with ISR %v", broker, t.name, leader, isr), func() bool {
		state := t.state(broker)
		return state.Leader == leader && slices.Equal(slices.Sorted(slices.Values(state.ISR)), slices.Sorted(slices.Values(isr)))
	})
}

// reorder makes a replica the preferred one, through a broker that hears from the controller.
func (t topic) reorder(through, preferred int32) {
	others := slices.DeleteFunc(t.state(through).Replicas, func(id int32) bool { return id == preferred })
	partitions := []kmsg.AlterPartitionAssignmentsRequestTopicPartition{{Replicas: append([]int32{preferred}, others...)}}
	topics := []kmsg.AlterPartitionAssignmentsRequestTopic{{Topic: t.name, Partitions: partitions}}
	ask[*kmsg.AlterPartitionAssignmentsResponse](t.cluster, through, 0, &kmsg.AlterPartitionAssignmentsRequest{TimeoutMillis: 30_000, Topics: topics})
}

// elect holds a preferred election, which is clean: it takes only a member of the ISR.
func (t topic) elect(through, leader int32) {
	t.reorder(through, leader)
	await(fmt.Sprintf("broker %d to lead %s", leader, t.name), func() bool {
		topics := []kmsg.ElectLeadersRequestTopic{{Topic: t.name, Partitions: []int32{0}}}
		ask[*kmsg.ElectLeadersResponse](t.cluster, through, 1, &kmsg.ElectLeadersRequest{Topics: topics, TimeoutMillis: 30_000})
		return t.state(through).Leader == leader
	})
}

func (t topic) deleteRecords(broker int32, before int64) {
	partitions := []kmsg.DeleteRecordsRequestTopicPartition{{Offset: before}}
	topics := []kmsg.DeleteRecordsRequestTopic{{Topic: t.name, Partitions: partitions}}
	ask[*kmsg.DeleteRecordsResponse](t.cluster, broker, 1, &kmsg.DeleteRecordsRequest{Topics: topics, TimeoutMillis: 1000})
}

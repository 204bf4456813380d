package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"
)

// What a release lists, and the APIs of features that are off.
var featuresArea = newArea("features")

func (t *T) featuresListed(version int16) *kmsg.ApiVersionsResponse {
	return call[*kmsg.ApiVersionsResponse](t.broker(1), protocolVersionsRequest(version))
}

func (t *T) featuresNoteLevels(version int16) {
	var supported, finalised []string
	reply := t.featuresListed(version)
	for _, it := range reply.SupportedFeatures {
		supported = append(supported, fmt.Sprintf("%s:%d-%d", it.Name, it.MinVersion, it.MaxVersion))
	}
	for _, it := range reply.FinalizedFeatures {
		finalised = append(finalised, fmt.Sprintf("%s:%d-%d", it.Name, it.MinVersionLevel, it.MaxVersionLevel))
	}
	slices.Sort(supported)
	slices.Sort(finalised)
	t.note("v%d: supported %v, finalised %v", version, supported, finalised)
}

type featureLevel = kmsg.UpdateFeaturesRequestFeatureUpdate

// featuresTry only validates, so that the cases can share a cluster.
func (t *T) featuresTry(version int16, updates ...featureLevel) string {
	request := &kmsg.UpdateFeaturesRequest{Version: version, TimeoutMillis: 10_000, FeatureUpdates: updates, ValidateOnly: true}
	reply := call[*kmsg.UpdateFeaturesResponse](t.broker(1), request)
	var results []string
	for _, it := range reply.Results {
		results = append(results, it.Feature+":"+errorName(it.ErrorCode))
	}
	slices.Sort(results)
	return fmt.Sprint(errorName(reply.ErrorCode), " ", results)
}

func init() {
	const up, down, unsafeDown = 1, 2, 3

	featuresArea.add("every-api", func(t *T) {
		var ranges []string
		reply := t.featuresListed(3)
		slices.SortFunc(reply.ApiKeys, func(a, b kmsg.ApiVersionsResponseApiKey) int { return int(a.ApiKey - b.ApiKey) })
		for _, api := range reply.ApiKeys {
			ranges = append(ranges, fmt.Sprintf("%d:%d-%d", api.ApiKey, api.MinVersion, api.MaxVersion))
		}
		for line := range slices.Chunk(ranges, 16) {
			t.note("%s", strings.Join(line, " "))
		}
		t.note("franz-go calls it %s", kversion.FromApiVersionsResponse(reply).VersionGuess())
	})

	featuresArea.add("levels", func(t *T) {
		t.featuresNoteLevels(3)
		if slices.Contains(protocolRanges(t.featuresListed(3), kmsg.ApiVersions), "ApiVersions:0-4") {
			t.featuresNoteLevels(4)
		}
	})

	featuresArea.add("update", func(t *T) {
		var current int16
		for _, it := range t.featuresListed(3).FinalizedFeatures {
			if it.Name == "metadata.version" {
				current = it.MaxVersionLevel
			}
		}
		level := func(name string, level int16, kind int8) featureLevel {
			return featureLevel{Feature: name, MaxVersionLevel: level, UpgradeType: kind}
		}
		same := level("metadata.version", current, up)
		t.note("nothing: %s", t.featuresTry(1))
		t.note("the level in force: %s", t.featuresTry(1, same))
		t.note("one higher: %s", t.featuresTry(1, level("metadata.version", current+1, up)))
		t.note("one lower, as an upgrade: %s", t.featuresTry(1, level("metadata.version", current-1, up)))
		t.note("one lower: %s", t.featuresTry(1, level("metadata.version", current-1, down)))
		t.note("an unknown kind of change: %s", t.featuresTry(1, level("metadata.version", current, 9)))
		t.note("to 4: %s", t.featuresTry(1, level("metadata.version", 4, down)))
		t.note("an unknown feature beside a sound one: %s", t.featuresTry(1, same, level("no.such", 1, up)))
		t.note("an unknown feature, off: %s", t.featuresTry(1, level("no.such", 0, up)))
		t.note("transactions to 1: %s", t.featuresTry(1, level("transaction.version", 1, down)))
		t.note("transactions to -1: %s", t.featuresTry(1, level("transaction.version", -1, down)))
		t.note("v2: %s", t.featuresTry(2, same))
		t.note("to 7, unsafely: %s", t.featuresTry(2, level("metadata.version", 7, unsafeDown)))
	})

	featuresArea.add("replica-log-dirs", func(t *T) {
		p := t.topicOn([][]int32{{1}, {2}})[0]
		own := call[*kmsg.DescribeLogDirsResponse](t.broker(1), &kmsg.DescribeLogDirsRequest{Version: 2}).Dirs[0].Dir
		move := func(dir, topic string, index int32) string {
			topics := []kmsg.AlterReplicaLogDirsRequestDirTopic{{Topic: topic, Partitions: []int32{index}}}
			request := &kmsg.AlterReplicaLogDirsRequest{Version: 2, Dirs: []kmsg.AlterReplicaLogDirsRequestDir{{Dir: dir, Topics: topics}}}
			return errorName(call[*kmsg.AlterReplicaLogDirsResponse](t.broker(1), request).Topics[0].Partitions[0].ErrorCode)
		}
		t.note("where it is: %s", move(own, p.topic, 0))
		t.note("to another directory: %s", move("/no/such", p.topic, 0))
		t.note("another broker's replica: %s", move(own, p.topic, 1))
		t.note("an unknown partition: %s", move(own, p.topic, 2))
		t.note("an unknown topic: %s", move(own, unique("none"), 0))
	})

	featuresArea.add("voters-are-static", func(t *T) {
		other, directory := "other", [16]byte{1}
		add := func(cluster *string, directory [16]byte) string {
			listeners := []kmsg.AddRaftVoterRequestListener{{Name: "CONTROLLER", Host: "127.0.0.1", Port: 1}}
			request := &kmsg.AddRaftVoterRequest{ClusterID: cluster, TimeoutMillis: 1000, VoterID: 101, VoterDirectoryID: directory, Listeners: listeners}
			return errorName(call[*kmsg.AddRaftVoterResponse](t.broker(1), request).ErrorCode)
		}
		t.note("add: %s, to another cluster: %s, with no directory: %s", add(nil, directory), add(&other, directory), add(nil, [16]byte{}))
		remove := &kmsg.RemoveRaftVoterRequest{VoterID: 100, VoterDirectoryID: directory}
		t.note("remove: %s", errorName(call[*kmsg.RemoveRaftVoterResponse](t.broker(1), remove).ErrorCode))
	})

	featuresArea.add("share-groups-are-off", func(t *T) {
		c, group := t.broker(1), unique("share")
		t.note("heartbeat: %s", errorName(call[*kmsg.ShareGroupHeartbeatResponse](c, &kmsg.ShareGroupHeartbeatRequest{Version: 1, GroupID: group}).ErrorCode))
		t.note("describe: %s", errorName(call[*kmsg.ShareGroupDescribeResponse](c, &kmsg.ShareGroupDescribeRequest{Version: 1, GroupIDs: []string{group}}).Groups[0].ErrorCode))
		t.note("fetch: %s", errorName(call[*kmsg.ShareFetchResponse](c, &kmsg.ShareFetchRequest{Version: 1, GroupID: &group}).ErrorCode))
		t.note("acknowledge: %s", errorName(call[*kmsg.ShareAcknowledgeResponse](c, &kmsg.ShareAcknowledgeRequest{Version: 1, GroupID: &group}).ErrorCode))
		offsets := &kmsg.DescribeShareGroupOffsetsRequest{Groups: []kmsg.DescribeShareGroupOffsetsRequestGroup{{GroupID: group}}}
		t.note("describe offsets: %s", errorName(call[*kmsg.DescribeShareGroupOffsetsResponse](c, offsets).Groups[0].ErrorCode))
		t.note("alter offsets: %s", errorName(call[*kmsg.AlterShareGroupOffsetsResponse](c, &kmsg.AlterShareGroupOffsetsRequest{GroupID: group}).ErrorCode))
		t.note("delete offsets: %s", errorName(call[*kmsg.DeleteShareGroupOffsetsResponse](c, &kmsg.DeleteShareGroupOffsetsRequest{GroupID: group}).ErrorCode))
		topics := []kmsg.ReadShareGroupStateRequestTopic{{TopicID: t.topic().id, Partitions: []kmsg.ReadShareGroupStateRequestTopicPartition{{}}}}
		state := call[*kmsg.ReadShareGroupStateResponse](c, &kmsg.ReadShareGroupStateRequest{GroupID: group, Topics: topics})
		t.note("read state: %s", errorName(state.Topics[0].Partitions[0].ErrorCode))
	})
}

// franz-go's part in the codec matrix.
//
// Each codec has two topics. `sent-CODEC` keeps what producers send, and they send that codec. `recompressed-CODEC`
// demands the codec, and producers send another. Three clients write to every topic in turn, and all three read it
// back. This one also creates the topics and checks the codec that was stored, as clients fall back to none in silence.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

// In the order of their numbers in a batch's attributes.
var codecs = []struct {
	name, setting string
	codec         kgo.CompressionCodec
}{
	{"none", "uncompressed", kgo.NoCompression()},
	{"gzip", "gzip", kgo.GzipCompression()},
	{"snappy", "snappy", kgo.SnappyCompression()},
	{"lz4", "lz4", kgo.Lz4Compression()},
	{"zstd", "zstd", kgo.ZstdCompression()},
}

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}

func connect(option kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(kgo.SeedBrokers(strings.Split(os.Getenv("KAFKA_BOOTSTRAP_SERVERS"), ",")...), option)
	check(err)
	return client
}

// values are enough to fill several blocks of any codec.
func values(writer string) (all []string) {
	for number := range 200 {
		all = append(all, fmt.Sprintf("%s %d %s", writer, number, strings.Repeat("moot", 250)))
	}
	return all
}

func write(ctx context.Context) {
	for index, sent := range codecs {
		other := codecs[(index+1)%len(codecs)]
		client := connect(kgo.ProducerBatchCompression(sent.codec))
		for topic, setting := range map[string]string{"sent-" + sent.name: "producer", "recompressed-" + other.name: other.setting} {
			_, err := kadm.NewClient(client).CreateTopic(ctx, 1, 3, map[string]*string{"compression.type": &setting}, topic)
			check(err)
			var records []*kgo.Record
			for _, value := range values("franz-go") {
				records = append(records, &kgo.Record{Topic: topic, Value: []byte(value)})
			}
			check(client.ProduceSync(ctx, records...).FirstErr())
		}
		client.Close()
	}
}

func read(ctx context.Context, topic string, codec uint8) {
	client := connect(kgo.ConsumeTopics(topic))
	defer client.Close()
	expected := slices.Concat(values("franz-go"), values("confluent-kafka"), values("java"))
	var seen []string
	for len(seen) < len(expected) {
		fetches := client.PollFetches(ctx)
		check(fetches.Err())
		for record := range fetches.RecordsAll() {
			if stored := record.Attrs.CompressionType(); stored != codec {
				log.Panicf("%s holds %.20q in codec %d", topic, record.Value, stored)
			}
			seen = append(seen, string(record.Value))
		}
	}
	if !slices.Equal(seen, expected) {
		log.Panicf("%s does not hold what was written", topic)
	}
}

func main() {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
	defer cancel()
	if os.Args[1] == "write" {
		write(ctx)
		return
	}
	for number, codec := range codecs {
		read(ctx, "sent-"+codec.name, uint8(number))
		read(ctx, "recompressed-"+codec.name, uint8(number))
	}
}

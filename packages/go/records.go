package mootlogtest

import (
	"encoding/hex"
	"encoding/json"
	"time"
)

// A Record is one that its partition has committed. A null key or value is nil.
type Record struct {
	Partition  int32
	Offset     int64
	Timestamp  time.Time
	Key, Value []byte
	Headers    []Header
	// Aborted says whether its transaction was aborted.
	Aborted bool
}

// A Header is one header of a record.
type Header struct {
	Name  string
	Value []byte
}

// Seed writes a record for each value to partition 0.
func (c *Cluster) Seed(topic string, values ...string) {
	c.t.Helper()
	words := []string{"seed", topic, "partition=0"}
	for _, value := range values {
		words = append(words, "value-hex="+hex.EncodeToString([]byte(value)))
	}
	c.Ctl(words...)
}

// SeedKeyed writes one record to the partition where Kafka's Java producer sends its key. A nil value is null.
func (c *Cluster) SeedKeyed(topic, key string, value []byte) {
	c.t.Helper()
	word := "null"
	if value != nil {
		word = "value-hex=" + hex.EncodeToString(value)
	}
	c.Ctl("seed", topic, "partition=key", "key-hex="+hex.EncodeToString([]byte(key)), word)
}

// Records lists the topic's records, by partition and offset. Every partition needs a leader that is up.
func (c *Cluster) Records(topic string) (records []Record) {
	c.t.Helper()
	var reply struct {
		Records []struct {
			Partition         int32
			Offset, Timestamp int64
			Key, Value        data
			Headers           [][2]data
			Aborted           bool
		}
		More bool
	}
	c.check(json.Unmarshal(c.Ctl("records", topic, "limit=100000"), &reply))
	if reply.More {
		c.t.Fatalf("mootlog: %s has more records than one reply holds; read it with a consumer", topic)
	}
	for _, it := range reply.Records {
		var headers []Header
		for _, header := range it.Headers {
			headers = append(headers, Header{string(header[0]), header[1]})
		}
		at := time.UnixMilli(it.Timestamp)
		records = append(records, Record{it.Partition, it.Offset, at, it.Key, it.Value, headers, it.Aborted})
	}
	return records
}

// Values lists the values of the records that were not aborted, as text. A null one is empty.
func (c *Cluster) Values(topic string) (values []string) {
	c.t.Helper()
	for _, record := range c.Records(topic) {
		if !record.Aborted {
			values = append(values, string(record.Value))
		}
	}
	return values
}

// data is bytes as the server lists them: null, text, or {"hex": DIGITS}.
type data []byte

func (d *data) UnmarshalJSON(source []byte) error {
	var value any
	err := json.Unmarshal(source, &value)
	switch value := value.(type) {
	case string:
		*d = append(data{}, value...)
	case map[string]any:
		digits, _ := value["hex"].(string)
		*d, err = hex.DecodeString(digits)
	}
	return err
}

import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.channels.FileChannel;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardOpenOption;
import java.util.ArrayList;
import java.util.List;
import java.util.SplittableRandom;
import org.apache.kafka.common.Uuid;
import org.apache.kafka.common.compress.Compression;
import org.apache.kafka.common.metadata.FeatureLevelRecord;
import org.apache.kafka.common.metadata.PartitionChangeRecord;
import org.apache.kafka.common.metadata.PartitionRecord;
import org.apache.kafka.common.metadata.RegisterBrokerRecord;
import org.apache.kafka.common.metadata.TopicRecord;
import org.apache.kafka.common.protocol.ApiMessage;
import org.apache.kafka.common.protocol.ObjectSerializationCache;
import org.apache.kafka.metadata.MetadataRecordSerde;
import org.apache.kafka.raft.internals.BatchBuilder;
import org.apache.kafka.server.common.ApiMessageAndVersion;
import org.apache.kafka.server.common.MetadataVersion;

/**
 * {@code WriteLog FOLDER MEBIBYTES} writes a metadata log with Kafka's own classes, the same each time.
 *
 * <p>It creates 100,000 partitions on three brokers, and then changes them at random in batches of 1 to 200. Half of
 * the changes elect another leader, and the others shrink or restore the ISR.
 */
public final class WriteLog {
    private static final int TOPICS = 1000;
    private static final int PARTITIONS_PER_TOPIC = 100;
    private static final int BROKERS = 3;
    private static final int MAX_BATCH_RECORDS = 200;
    private static final long SEGMENT_BYTES = 1L << 30;

    private final SplittableRandom random = new SplittableRandom(1);
    private final Uuid[] topics = new Uuid[TOPICS];
    private final int[] leaders = new int[TOPICS * PARTITIONS_PER_TOPIC];
    private final boolean[] shrunk = new boolean[leaders.length];
    private final ByteBuffer buffer = ByteBuffer.allocate(1 << 20);
    private final Path folder;
    private FileChannel segment;
    private long segmentBytes;
    private long bytes;
    private long offset;

    private WriteLog(Path folder) {
        this.folder = folder;
    }

    public static void main(String[] args) throws IOException {
        WriteLog log = new WriteLog(Files.createDirectories(Path.of(args[0])));
        log.createCluster();
        for (long size = Long.parseLong(args[1]) << 20; log.bytes < size; ) {
            log.changePartitions();
        }
        log.segment.close();
    }

    private void createCluster() throws IOException {
        List<ApiMessage> records = new ArrayList<>();
        short level = MetadataVersion.IBP_3_6_IV2.featureLevel();
        records.add(new FeatureLevelRecord().setName(MetadataVersion.FEATURE_NAME).setFeatureLevel(level));
        for (int id = 1; id <= BROKERS; id++) {
            records.add(new RegisterBrokerRecord().setBrokerId(id).setBrokerEpoch(id).setFenced(false));
        }
        append(records);
        for (int topic = 0; topic < TOPICS; topic++) {
            topics[topic] = new Uuid(random.nextLong(), random.nextLong());
            records.clear();
            records.add(new TopicRecord().setName("topic-" + topic).setTopicId(topics[topic]));
            for (int index = 0; index < PARTITIONS_PER_TOPIC; index++) {
                int leader = index % BROKERS;
                leaders[topic * PARTITIONS_PER_TOPIC + index] = leader;
                List<Integer> replicas = startingWith(leader, BROKERS);
                records.add(new PartitionRecord().setTopicId(topics[topic]).setPartitionId(index).setReplicas(replicas)
                    .setIsr(replicas).setLeader(replicas.get(0)).setLeaderEpoch(0).setPartitionEpoch(0));
            }
            append(records);
        }
    }

    private void changePartitions() throws IOException {
        List<ApiMessage> records = new ArrayList<>();
        for (int left = 1 + random.nextInt(MAX_BATCH_RECORDS); left > 0; left--) {
            int partition = random.nextInt(leaders.length);
            PartitionChangeRecord change = new PartitionChangeRecord()
                .setTopicId(topics[partition / PARTITIONS_PER_TOPIC]).setPartitionId(partition % PARTITIONS_PER_TOPIC);
            if (random.nextBoolean()) {
                leaders[partition] = (leaders[partition] + 1) % BROKERS;
                change.setLeader(1 + leaders[partition]);
            } else {
                shrunk[partition] = !shrunk[partition];
            }
            records.add(change.setIsr(startingWith(leaders[partition], shrunk[partition] ? BROKERS - 1 : BROKERS)));
        }
        append(records);
    }

    private static List<Integer> startingWith(int leader, int count) {
        List<Integer> brokers = new ArrayList<>(count);
        for (int position = 0; position < count; position++) {
            brokers.add(1 + (leader + position) % BROKERS);
        }
        return brokers;
    }

    private void append(List<ApiMessage> records) throws IOException {
        if (segment == null || segmentBytes >= SEGMENT_BYTES) {
            if (segment != null) {
                segment.close();
            }
            Path path = folder.resolve(String.format("%020d.log", offset));
            segment = FileChannel.open(path, StandardOpenOption.CREATE_NEW, StandardOpenOption.WRITE);
            segmentBytes = 0;
        }
        long timestamp = 1_700_000_000_000L + offset;
        BatchBuilder<ApiMessageAndVersion> batch = new BatchBuilder<>(
            buffer.clear(), MetadataRecordSerde.INSTANCE, Compression.NONE, offset, timestamp, 1, buffer.capacity());
        for (ApiMessage record : records) {
            batch.appendRecord(new ApiMessageAndVersion(record, (short) 0), new ObjectSerializationCache());
        }
        int size = batch.build().writeFullyTo(segment);
        offset += records.size();
        segmentBytes += size;
        bytes += size;
    }
}

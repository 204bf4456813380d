import java.io.File;
import java.io.IOException;
import java.util.Arrays;
import org.apache.kafka.common.record.FileRecords;
import org.apache.kafka.common.utils.BufferSupplier;
import org.apache.kafka.common.utils.LogContext;
import org.apache.kafka.image.MetadataDelta;
import org.apache.kafka.image.MetadataImage;
import org.apache.kafka.image.MetadataProvenance;
import org.apache.kafka.image.TopicImage;
import org.apache.kafka.metadata.MetadataRecordSerde;
import org.apache.kafka.metadata.PartitionRegistration;
import org.apache.kafka.raft.Batch;
import org.apache.kafka.raft.KafkaRaftClient;
import org.apache.kafka.raft.internals.RecordsIterator;
import org.apache.kafka.server.common.ApiMessageAndVersion;

/**
 * {@code ReplayLog FOLDER} replays a metadata log with Kafka's own reader, delta and image, and prints one JSON object.
 *
 * <p>An untimed replay of the log's start warms the JVM. There is one delta for each segment, which is Kafka's best case.
 */
public final class ReplayLog {
    private static final long WARM_UP_RECORDS = 5_000_000;

    public static void main(String[] args) throws IOException {
        File[] segments = new File(args[0]).listFiles((folder, name) -> name.endsWith(".log"));
        Arrays.sort(segments);
        replay(segments, WARM_UP_RECORDS);
        long began = System.nanoTime();
        MetadataImage image = replay(segments, Long.MAX_VALUE);
        long nanos = System.nanoTime() - began;
        System.gc();
        long live = Runtime.getRuntime().totalMemory() - Runtime.getRuntime().freeMemory();
        System.out.println("{\"nanos\": " + nanos + ", \"live_bytes\": " + live + ", \"offset\": " + image.offset()
            + ", \"checksum\": " + checksum(image) + "}");
    }

    private static MetadataImage replay(File[] segments, long endOffset) throws IOException {
        MetadataImage image = MetadataImage.EMPTY;
        for (File segment : segments) {
            MetadataDelta delta = new MetadataDelta(image);
            long lastOffset = image.offset();
            try (FileRecords records = FileRecords.open(segment, false);
                RecordsIterator<ApiMessageAndVersion> batches = new RecordsIterator<>(records, MetadataRecordSerde.INSTANCE,
                    BufferSupplier.create(), KafkaRaftClient.MAX_BATCH_SIZE_BYTES, true, new LogContext())) {
                while (lastOffset < endOffset && batches.hasNext()) {
                    Batch<ApiMessageAndVersion> batch = batches.next();
                    for (ApiMessageAndVersion record : batch.records()) {
                        delta.replay(record.message());
                    }
                    lastOffset = batch.lastOffset();
                }
            }
            image = delta.apply(new MetadataProvenance(lastOffset, 1, 0, true));
        }
        return image;
    }

    /** The caller works out the same sum from what mootlog prints. */
    private static long checksum(MetadataImage image) {
        long sum = 0;
        for (TopicImage topic : image.topics().topicsById().values()) {
            for (int index : topic.partitions().keySet()) {
                PartitionRegistration state = topic.partitions().get(index);
                long value = (state.partitionEpoch * 31L + state.leaderEpoch) * 31 + state.leader;
                for (int broker : state.isr) {
                    value = value * 5 + broker;
                }
                sum += value * (index + 1);
            }
        }
        return sum;
    }
}

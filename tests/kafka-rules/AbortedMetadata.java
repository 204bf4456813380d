import java.lang.reflect.Proxy;
import java.util.ArrayList;
import java.util.List;
import java.util.OptionalInt;
import org.apache.kafka.common.Uuid;
import org.apache.kafka.common.metadata.AbortTransactionRecord;
import org.apache.kafka.common.metadata.BeginTransactionRecord;
import org.apache.kafka.common.metadata.NoOpRecord;
import org.apache.kafka.common.metadata.TopicRecord;
import org.apache.kafka.common.protocol.ApiMessage;
import org.apache.kafka.common.utils.Time;
import org.apache.kafka.image.MetadataImage;
import org.apache.kafka.image.loader.MetadataBatchLoader;
import org.apache.kafka.raft.Batch;
import org.apache.kafka.raft.LeaderAndEpoch;
import org.apache.kafka.server.common.ApiMessageAndVersion;
import org.apache.kafka.server.fault.FaultHandler;

/** Gives Kafka's metadata loader an aborted transaction and one more record, in one delivery and in two. */
public class AbortedMetadata {
    public static void main(String[] args) throws ReflectiveOperationException {
        System.out.println("topics after two deliveries: " + topics(true) + "; after one: " + topics(false));
    }

    static Object topics(boolean split) throws ReflectiveOperationException {
        MetadataImage[] image = {MetadataImage.EMPTY};
        FaultHandler faults = (message, cause) -> {
            throw new IllegalStateException(message, cause);
        };
        MetadataBatchLoader.MetadataUpdater publish = (delta, next, manifest) -> image[0] = next;
        // Between releases the first parameter's class has moved, and a filter of settings was added as the last.
        var constructor = MetadataBatchLoader.class.getConstructors()[0];
        Class<?>[] types = constructor.getParameterTypes();
        var arguments = new ArrayList<Object>(List.of(types[0].getConstructor().newInstance(), Time.SYSTEM, faults, publish));
        if (types.length > 4) {
            arguments.add(Proxy.newProxyInstance(types[4].getClassLoader(), new Class<?>[] {types[4]}, (self, method, given) -> true));
        }
        var loader = (MetadataBatchLoader) constructor.newInstance(arguments.toArray());
        var leader = new LeaderAndEpoch(OptionalInt.of(1), 1);
        List<ApiMessage> log = List.of(new BeginTransactionRecord(),
                new TopicRecord().setName("aborted").setTopicId(Uuid.randomUuid()), new AbortTransactionRecord(), new NoOpRecord());
        for (int offset = 0; offset < log.size(); offset++) {
            loader.loadBatch(Batch.data(offset, 1, 0, 1, List.of(new ApiMessageAndVersion(log.get(offset), (short) 0))), leader);
            if (offset == 3 || (split && offset == 2)) {
                loader.maybeFlushBatches(leader, true);
            }
        }
        return image[0].topics().topicsByName().keySet();
    }
}

package mootlog.junit;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.grack.nanojson.JsonArray;
import com.grack.nanojson.JsonObject;
import java.time.Instant;
import java.util.HexFormat;
import java.util.List;

/**
 * A record that its partition has committed. Its key and its value may be null.
 *
 * @param aborted whether its transaction was aborted
 */
public record KafkaRecord(
        int partition, long offset, Instant timestamp, byte[] key, byte[] value, List<Header> headers,
        boolean aborted) {

    /** One header of a record. Its value may be null. */
    public record Header(String name, byte[] value) {}

    /** The key as text, or null. */
    public String keyText() {
        return text(key);
    }

    /** The value as text, or null. */
    public String valueText() {
        return text(value);
    }

    static KafkaRecord read(JsonObject json) {
        List<Header> headers = json.getArray("headers").stream()
                .map(JsonArray.class::cast)
                .map(pair -> new Header(text(bytes(pair.get(0))), bytes(pair.get(1))))
                .toList();
        return new KafkaRecord(
                json.getInt("partition"), json.getLong("offset"), Instant.ofEpochMilli(json.getLong("timestamp")),
                bytes(json.get("key")), bytes(json.get("value")), headers, json.getBoolean("aborted"));
    }

    private static byte[] bytes(Object data) {
        if (data instanceof JsonObject digits) {
            return HexFormat.of().parseHex(digits.getString("hex"));
        }
        return data == null ? null : data.toString().getBytes(UTF_8);
    }

    private static String text(byte[] bytes) {
        return bytes == null ? null : new String(bytes, UTF_8);
    }
}

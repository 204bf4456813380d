package mootlog.junit;

import com.grack.nanojson.JsonObject;
import java.util.List;
import java.util.Locale;

/** What the brokers' evidence proves about the clients. */
public record Verdict(Outcome outcome, List<Finding> findings, String text) {

    /** A verdict in one word. */
    public enum Outcome {
        /** Clients did some work, all of it was judged, and nothing is wrong. */
        CLEAN,
        /** There is at least one finding. */
        FINDINGS,
        /** There is no finding, but one may be missing. */
        UNKNOWN,
        /** No client wrote, read or committed anything, or chaos was on and no fault came. */
        UNTESTED
    }

    /** Something that a client lost, doubled or skipped. */
    public record Finding(String kind, String clientId, long count, String evidence, String prevention) {}

    @Override
    public String toString() {
        return text;
    }

    static Verdict read(JsonObject json) {
        List<Finding> findings = json.getArray("findings").stream()
                .map(JsonObject.class::cast)
                .map(it -> new Finding(
                        it.getString("kind"), it.getString("client_id"), it.getLong("count"), it.getString("evidence"),
                        it.getString("prevention")))
                .toList();
        Outcome outcome = Outcome.valueOf(json.getString("outcome").toUpperCase(Locale.ROOT));
        return new Verdict(outcome, findings, json.getString("text"));
    }
}

package mootlog.junit;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.grack.nanojson.JsonObject;
import com.grack.nanojson.JsonParser;
import com.grack.nanojson.JsonParserException;
import com.grack.nanojson.JsonWriter;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStream;
import java.io.PrintWriter;
import java.net.HttpURLConnection;
import java.net.Proxy;
import java.net.URI;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;

/** A {@code mootlog fixture}. It ends when its standard input does, and so when the JVM dies. */
final class FixtureProcess {
    private static final int LATE_FAILURE = 3;

    final JsonObject ready;
    private final Process child;
    private final PrintWriter input;
    private final BufferedReader output;

    FixtureProcess(List<String> flags) {
        List<String> command = new ArrayList<>(List.of(Binary.find().toString(), "fixture"));
        command.addAll(flags);
        try {
            child = new ProcessBuilder(command).redirectError(ProcessBuilder.Redirect.INHERIT).start();
        } catch (IOException error) {
            throw new MootlogException("cannot run mootlog", error);
        }
        input = new PrintWriter(child.getOutputStream(), true, UTF_8);
        output = child.inputReader(UTF_8);
        try {
            ready = read();
        } catch (MootlogException error) {
            end();
            throw error;
        }
    }

    /** Takes a line or a list of words, and returns JSON. */
    String command(Object command) {
        try {
            var url = URI.create(ready.getString("control") + "/command").toURL();
            var http = (HttpURLConnection) url.openConnection(Proxy.NO_PROXY);
            byte[] body = JsonWriter.string(Map.of("command", command)).getBytes(UTF_8);
            http.setDoOutput(true);
            // Otherwise Java would silently send the command again after a broken connection.
            http.setFixedLengthStreamingMode(body.length);
            http.setRequestProperty("Connection", "close");
            if (!ready.isNull("token")) {
                http.setRequestProperty("Authorization", "Bearer " + ready.getString("token"));
            }
            try (var request = http.getOutputStream()) {
                request.write(body);
            }
            boolean isDone = http.getResponseCode() == HttpURLConnection.HTTP_OK;
            try (InputStream response = isDone ? http.getInputStream() : http.getErrorStream()) {
                String reply = new String(response.readAllBytes(), UTF_8);
                if (!isDone) {
                    throw new MootlogException(parse(reply).getString("error"));
                }
                return reply;
            }
        } catch (IOException error) {
            throw new MootlogException("the cluster did not answer", error);
        }
    }

    synchronized JsonObject ask(Map<String, Object> request) {
        // If the process has ended, the write is dropped, and its last line says why.
        input.println(JsonWriter.string(request));
        return read();
    }

    /** Returns whether its clients failed the verdict after the last test was judged. It prints that verdict. */
    boolean end() {
        input.close();
        try {
            return child.waitFor() == LATE_FAILURE;
        } catch (InterruptedException interrupted) {
            Thread.currentThread().interrupt();
            return false;
        }
    }

    static JsonObject parse(String json) {
        try {
            return JsonParser.object().from(json);
        } catch (JsonParserException error) {
            throw new MootlogException("cannot read mootlog's answer", error);
        }
    }

    private JsonObject read() {
        String line;
        try {
            line = output.readLine();
        } catch (IOException error) {
            throw new MootlogException("the cluster has stopped", error);
        }
        if (line == null) {
            throw new MootlogException("mootlog has ended; see its standard error");
        }
        JsonObject reply = parse(line);
        if (reply.has("error")) {
            throw new MootlogException(reply.getString("error"));
        }
        return reply;
    }
}

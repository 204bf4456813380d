import com.grack.nanojson.JsonParser;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardCopyOption;
import java.security.MessageDigest;
import java.util.Comparator;
import java.util.HexFormat;
import mootlog.junit.Binary;

/**
 * Puts programs among the jar's classes. They are those in the platforms' folders under MOOTLOG_BINARIES, or else the
 * one that MOOTLOG_BINARY names, or else one that Cargo builds.
 */
final class AddBinaries {
    private static final Path ROOT = Path.of("../..");

    public static void main(String[] arguments) throws Exception {
        Path classes = Path.of(arguments[0]);
        Path folder = Files.createDirectories(classes.resolve("mootlog/junit/bin"));
        try (var stale = Files.walk(folder)) {
            stale.sorted(Comparator.reverseOrder()).forEach(path -> path.toFile().delete());
        }
        String all = System.getenv().getOrDefault("MOOTLOG_BINARIES", "");
        String one = System.getenv().getOrDefault("MOOTLOG_BINARY", "");
        if (all.isEmpty()) {
            add(one.isEmpty() ? compiled() : Path.of(one), folder.resolve(Binary.platform()));
        } else {
            try (var files = Files.walk(Path.of(all), 2)) {
                for (Path program : files.filter(Files::isRegularFile).toList()) {
                    add(program, folder.resolve(program.getParent().getFileName()));
                }
            }
        }
        for (String name : new String[] {"LICENSE-APACHE", "LICENSE-MIT"}) {
            Files.copy(ROOT.resolve(name), classes.resolve("META-INF/" + name), StandardCopyOption.REPLACE_EXISTING);
        }
    }

    private static void add(Path program, Path folder) throws Exception {
        byte[] bytes = Files.readAllBytes(program);
        Files.write(Files.createDirectories(folder).resolve("program"), bytes);
        byte[] digest = MessageDigest.getInstance("SHA-256").digest(bytes);
        Files.writeString(folder.resolve("sha256"), HexFormat.of().formatHex(digest));
    }

    private static Path compiled() throws Exception {
        var builder = new ProcessBuilder(
                "cargo", "build", "--release", "--locked", "-p", "mootlog", "--message-format=json-render-diagnostics");
        Process cargo;
        try {
            cargo = builder.directory(ROOT.toFile()).redirectError(ProcessBuilder.Redirect.INHERIT).start();
        } catch (IOException error) {
            throw new IOException(
                    "building mootlog from its source needs Rust; or name a built one in MOOTLOG_BINARY", error);
        }
        String program = null;
        for (String line : cargo.inputReader().lines().toList()) {
            program = JsonParser.object().from(line).getString("executable", program);
        }
        if (cargo.waitFor() != 0 || program == null) {
            throw new IOException("Cargo could not build mootlog");
        }
        return Path.of(program);
    }
}

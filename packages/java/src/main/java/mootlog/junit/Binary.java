package mootlog.junit;

import static java.nio.charset.StandardCharsets.US_ASCII;

import java.io.IOException;
import java.io.InputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardCopyOption;
import java.util.Locale;

/** The {@code mootlog} program. */
public final class Binary {
    private static Path unpacked;

    private Binary() {}

    /** The program that MOOTLOG_BINARY names, or else the one in this jar, which is unpacked on first use. */
    public static synchronized Path find() {
        String named = System.getenv("MOOTLOG_BINARY");
        if (named != null && !named.isEmpty()) {
            return Path.of(named);
        }
        try {
            unpacked = unpacked == null ? unpack() : unpacked;
            return unpacked;
        } catch (IOException error) {
            throw new MootlogException("cannot unpack mootlog", error);
        }
    }

    /** This machine's platform, such as {@code linux-x64}. */
    public static String platform() {
        String system = System.getProperty("os.name").toLowerCase(Locale.ROOT);
        String processor = System.getProperty("os.arch").replaceAll("amd64|x86_64", "x64").replace("aarch64", "arm64");
        return system.replaceAll("^mac.*", "darwin").replaceAll("^windows.*", "win32") + "-" + processor;
    }

    /** The folder is named by the program's digest, so that each build is unpacked once. */
    private static Path unpack() throws IOException {
        Path folder = folderFor(new String(read("sha256"), US_ASCII));
        Path program = folder.resolve(platform().startsWith("win32") ? "mootlog.exe" : "mootlog");
        if (Files.isExecutable(program)) {
            return program;
        }
        Path partial = Files.createTempFile(folder, "mootlog", ".partial");
        try {
            Files.write(partial, read("program")).toFile().setExecutable(true);
            Files.move(partial, program, StandardCopyOption.ATOMIC_MOVE);
        } catch (IOException error) {
            Files.deleteIfExists(partial);
            // Windows does not replace a program that another JVM has just unpacked and is running.
            if (!Files.isExecutable(program)) {
                throw error;
            }
        }
        return program;
    }

    /** A container's user often has no home. Others can write to the temporary folder, so no name is reused there. */
    private static Path folderFor(String digest) throws IOException {
        Path home = Path.of(System.getProperty("user.home"));
        if (home.isAbsolute() && Files.isWritable(home)) {
            return Files.createDirectories(home.resolve(".cache/mootlog").resolve(digest));
        }
        Path folder = Files.createTempDirectory("mootlog");
        for (String name : new String[] {"", "mootlog", "mootlog.exe"}) {
            folder.resolve(name).toFile().deleteOnExit();
        }
        return folder;
    }

    private static byte[] read(String name) throws IOException {
        try (InputStream stream = Binary.class.getResourceAsStream("bin/" + platform() + "/" + name)) {
            if (stream == null) {
                throw new MootlogException("this jar has no program for " + platform() + "; set MOOTLOG_BINARY");
            }
            return stream.readAllBytes();
        }
    }
}

package mootlog.junit;

/** A cluster did not start, or refused a command. The message is the server's. */
public final class MootlogException extends RuntimeException {
    private static final long serialVersionUID = 1;

    MootlogException(String message) {
        super(message);
    }

    MootlogException(String message, Throwable cause) {
        super(message + ": " + cause.getMessage(), cause);
    }
}

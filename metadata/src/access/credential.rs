//! What is stored of a user's password (RFC 5802).

use std::fmt;

/// A SCRAM mechanism, by Kafka's number for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ScramMechanism(pub i8);

impl ScramMechanism {
    /// SCRAM-SHA-256.
    pub const SHA_256: Self = Self(1);
    /// SCRAM-SHA-512.
    pub const SHA_512: Self = Self(2);
    /// Both.
    pub const KNOWN: [Self; 2] = [Self::SHA_256, Self::SHA_512];
}

impl fmt::Display for ScramMechanism {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::SHA_256 => f.write_str("SCRAM-SHA-256"),
            Self::SHA_512 => f.write_str("SCRAM-SHA-512"),
            Self(other) => write!(f, "mechanism {other}"),
        }
    }
}

/// One user's credential for one mechanism. Its keys let a password be guessed, so `Debug` leaves them out.
#[derive(Clone, PartialEq, Eq)]
pub struct ScramCredential {
    /// The mechanism.
    pub mechanism: ScramMechanism,
    /// How often the password is hashed.
    pub iterations: i32,
    /// What it is hashed with.
    pub salt: Vec<u8>,
    /// Checks a client's proof.
    pub stored_key: Vec<u8>,
    /// Signs the broker's answer.
    pub server_key: Vec<u8>,
}

impl ScramCredential {
    /// The fewest iterations that Kafka takes.
    pub const MIN_ITERATIONS: i32 = 4096;
    /// The most.
    pub const MAX_ITERATIONS: i32 = 16_384;
}

impl fmt::Debug for ScramCredential {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} credential", self.mechanism)
    }
}

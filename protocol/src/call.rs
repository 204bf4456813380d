//! Who asked, and where the answer goes.

use std::fmt;
use std::sync::Arc;

use kafka_protocol::protocol::StrBytes;
use serde::{Deserialize, Serialize};

/// One client connection. Whoever drives the world picks the numbers, and uses none twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct ConnectionId(pub u64);

impl fmt::Display for ConnectionId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "c{}", self.0)
    }
}

/// One request. A reply to a request whose connection has closed goes nowhere.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct CallId {
    pub connection: ConnectionId,
    /// Counts the connection's requests.
    pub sequence: u64,
}

/// Who a client is, as ACLs name it: `User:alice`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Principal(Arc<str>);

impl Principal {
    const USER: &str = "User:";
    const ANONYMOUS: &str = "User:ANONYMOUS";

    pub fn user(name: &str) -> Self {
        Self([Self::USER, name].concat().into())
    }

    /// A client that has neither logged in nor shown a certificate.
    pub fn anonymous() -> Self {
        Self(Self::ANONYMOUS.into())
    }

    /// The cluster itself, which may do anything. No client can be it, since it is no user.
    pub fn cluster() -> Self {
        Self("Cluster:mootlog".into())
    }

    pub fn is_anonymous(&self) -> bool {
        &*self.0 == Self::ANONYMOUS
    }

    /// The user's name, unless it is the cluster.
    pub fn user_name(&self) -> Option<&str> {
        self.0.strip_prefix(Self::USER)
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

/// What a handler knows about a request besides its body.
///
/// As in Kafka, a connection's next request is not read until this one is answered, so every call needs a reply.
#[derive(Clone, Debug)]
pub struct Call {
    pub id: CallId,
    /// The version of the API, in which the reply is encoded too.
    pub version: i16,
    /// Empty if the client sent none.
    pub client_id: StrBytes,
    /// The client's address as Kafka shows it: `/127.0.0.1`.
    pub client_host: Arc<str>,
    /// The listener that the request came in on, which is the one that a reply advertises.
    pub listener: Arc<str>,
    pub principal: Principal,
}

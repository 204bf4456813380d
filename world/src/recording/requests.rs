//! What each connection lately asked, so that a reply which differs can be named.

use std::collections::{BTreeMap, VecDeque};

use mootlog_base::NodeId;
use mootlog_protocol::ConnectionId;
use mootlog_protocol::wire::SERVED;

use super::entry::Answer;
use crate::Input;

/// How many requests of one connection are remembered. Clients keep far fewer in flight.
const REMEMBERED: usize = 256;

#[derive(Debug, Default)]
pub(super) struct Requests(BTreeMap<ConnectionId, Client>);

#[derive(Debug)]
struct Client {
    broker: NodeId,
    /// The first eight bytes of each request: its API, version and correlation id.
    heads: VecDeque<[u8; 8]>,
}

impl Requests {
    pub(super) fn note(&mut self, input: &Input) {
        match input {
            Input::Connect { connection, broker, .. } => {
                self.0.insert(*connection, Client { broker: *broker, heads: VecDeque::new() });
            }
            Input::Bytes(connection, bytes) => {
                self.0.get_mut(connection).into_iter().for_each(|client| client.note(bytes))
            }
            Input::Close(connection) => self.forget(*connection),
            _ => {}
        }
    }

    pub(super) fn forget(&mut self, connection: ConnectionId) {
        self.0.remove(&connection);
    }

    pub(super) fn describe(&self, answer: Option<Answer>) -> String {
        match answer {
            Some(Answer::Reply { to, correlation, bytes, digest }) => {
                let api = self.0.get(&to).and_then(|client| client.api(correlation));
                format!(
                    "a reply to {} {correlation} on {} ({bytes} bytes, digest {digest:016x})",
                    api.as_deref().unwrap_or("request"),
                    self.name(to)
                )
            }
            Some(Answer::Close(connection)) => format!("the closing of {}", self.name(connection)),
            Some(Answer::Done { command, ok }) => {
                format!("the {} of command {}", if ok { "success" } else { "failure" }, command.0)
            }
            None => "nothing".into(),
        }
    }

    fn name(&self, connection: ConnectionId) -> String {
        let broker = self.0.get(&connection).map(|client| format!(" to broker {}", client.broker));
        format!("connection {}{}", connection.0, broker.unwrap_or_default())
    }
}

impl Client {
    /// The server passes on whole requests. Other bytes only make a name wrong or missing.
    fn note(&mut self, mut bytes: &[u8]) {
        while let Some((length, rest)) = bytes.split_first_chunk() {
            let Some((request, rest)) = rest.split_at_checked(u32::from_be_bytes(*length) as usize) else {
                return;
            };
            self.heads.extend(request.first_chunk::<8>());
            if self.heads.len() > REMEMBERED {
                self.heads.pop_front();
            }
            bytes = rest;
        }
    }

    fn api(&self, correlation: i32) -> Option<String> {
        let head = self.heads.iter().rfind(|head| head[4..] == correlation.to_be_bytes())?;
        let api = SERVED.iter().find(|api| api.key as i16 == i16::from_be_bytes([head[0], head[1]]))?;
        Some(format!("{} v{} request", api.name, i16::from_be_bytes([head[2], head[3]])))
    }
}

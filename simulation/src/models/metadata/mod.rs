//! What a metadata log replays to, and what the active controller must write and answer.

mod acls;
mod brokers;
mod cluster;
mod controller;
mod election;
mod mutations;
mod replay;
mod requests;
mod topics;

pub(super) use controller::ControllerModel;
pub(super) use replay::Replay;

const REPLAY: &str = "metadata-replay";
const CONTROLLER: &str = "controller-decision";

//! Keeps the `raft` crate away from the caller's random numbers.
//!
//! Whenever its term or role changes, `raft` draws an election timeout from `rand::thread_rng`, and it has no way to
//! turn that off. The number is never used, but a program that seeds its thread's generator would see its stream
//! move. So the few calls that can make such a change run on a thread of their own, while the caller waits.

use raft::eraftpb::{Message, MessageType};
use raft::{RawNode, StateRole};

use super::log::Log;

type Node = RawNode<Log>;

/// A sole voter is elected here, which saves every cluster's start a second thread.
pub(super) fn new(config: &raft::Config, log: Log) -> raft::Result<Node> {
    on_own_thread(|| {
        let mut node = RawNode::new(config, log, &super::logger::logger())?;
        if voters(&node) == 1 {
            node.campaign()?;
        }
        Ok(node)
    })
}

/// Asking for pre-votes changes no term. Only a sole voter wins at once.
pub(super) fn campaign(node: &mut Node) -> raft::Result<()> {
    call(node, voters(node) == 1, Node::campaign)
}

pub(super) fn step(node: &mut Node, message: Message) -> raft::Result<()> {
    let is_settled = matches!(node.raft.state, StateRole::Leader | StateRole::Follower);
    let is_routine =
        message.msg_type == MessageType::MsgRequestPreVote || (is_settled && message.term <= node.raft.term);
    call(node, !is_routine, |node| node.step(message))
}

/// A leader steps down when an election timeout passes without word from a majority.
pub(super) fn tick(node: &mut Node) -> bool {
    let raft = &node.raft;
    let may_change = if raft.state == StateRole::Leader {
        let heard = raft.prs().iter().filter(|(id, progress)| **id == raft.id || progress.recent_active);
        raft.election_elapsed + 1 >= raft.election_timeout() && heard.count() <= voters(node) / 2
    } else {
        voters(node) == 1
    };
    call(node, may_change, Node::tick)
}

fn voters(node: &Node) -> usize {
    node.raft.prs().iter().len()
}

fn call<T: Send>(node: &mut Node, may_change: bool, act: impl FnOnce(&mut Node) -> T + Send) -> T {
    if may_change {
        return on_own_thread(|| act(node));
    }
    let (term, role) = (node.raft.term, node.raft.state);
    let result = act(node);
    let has_changed = node.raft.term != term || ![role, StateRole::PreCandidate].contains(&node.raft.state);
    debug_assert!(!has_changed, "a {role:?} of term {term} has drawn from the caller's generator");
    result
}

/// Where no thread can be started, the work is done on this one. Its result is the same.
fn on_own_thread<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    let mut work = Some(work);
    let mut run = || work.take().expect("it runs once")();
    let ended = std::thread::scope(|scope| {
        std::thread::Builder::new().spawn_scoped(scope, &mut run).map(|thread| thread.join())
    });
    ended.map_or_else(|_| run(), |result| result.unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
}

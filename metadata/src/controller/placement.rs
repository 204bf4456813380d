//! Chooses the brokers for new partitions.

use mootlog_base::{ApiError, ErrorCode, NodeId, Rng};

use crate::MetadataImage;

#[derive(Debug)]
struct Candidate {
    id: NodeId,
    /// The same number for all the brokers of one rack. Those that name no rack share one.
    rack: usize,
    active: bool,
    replicas_placed: usize,
}

/// The replicas of `partitions` new partitions, the preferred leader first.
///
/// Leadership goes round the active brokers in stripes, each stripe in a new order so that a failed broker's
/// load does not all fall on one neighbour. Followers spread over racks first. A fenced broker is used only
/// where no active one will do.
pub(super) fn place(
    image: &MetadataImage,
    partitions: usize,
    replication_factor: usize,
    rng: &mut Rng,
) -> Result<Vec<Vec<NodeId>>, ApiError> {
    let mut brokers = candidates(image);
    let active = brokers.iter().filter(|broker| broker.active).count();
    if active == 0 || replication_factor > brokers.len() {
        let why = match active {
            0 => "no broker is active".into(),
            _ => format!("only {} broker(s) are registered", brokers.len()),
        };
        let reason = format!("a replication factor of {replication_factor} cannot be reached: {why}");
        return Err(ErrorCode::INVALID_REPLICATION_FACTOR.because(reason));
    }
    let place_one = |partition| {
        let leader = partition % active;
        if leader == 0 {
            rng.shuffle(&mut brokers[..active]);
        }
        replicas_led_by(leader, replication_factor, &mut brokers)
    };
    Ok((0..partitions).map(place_one).collect())
}

/// Every registered broker, the active ones first.
fn candidates(image: &MetadataImage) -> Vec<Candidate> {
    let racks: Vec<_> = image.brokers().map(|broker| &broker.rack).collect();
    let mut candidates = Vec::from_iter(image.brokers().map(|broker| Candidate {
        id: broker.id,
        rack: racks.iter().take_while(|rack| ***rack != broker.rack).count(),
        active: broker.is_active(),
        replicas_placed: 0,
    }));
    candidates.sort_by_key(|broker| !broker.active);
    candidates
}

fn replicas_led_by(leader: usize, count: usize, brokers: &mut [Candidate]) -> Vec<NodeId> {
    let mut replicas = Vec::with_capacity(count);
    let mut in_rack = vec![0; brokers.len()];
    let mut next = Some(leader);
    while let Some(chosen) = next.filter(|_| replicas.len() < count) {
        replicas.push(brokers[chosen].id);
        in_rack[brokers[chosen].rack] += 1;
        brokers[chosen].replicas_placed += 1;
        next = (leader..brokers.len())
            .chain(0..leader)
            .filter(|at| !replicas.contains(&brokers[*at].id))
            .min_by_key(|at| {
                let broker = &brokers[*at];
                (in_rack[broker.rack], !broker.active, broker.replicas_placed)
            });
    }
    replicas
}

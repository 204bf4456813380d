//! A leader commits at once what every replica that matters has fetched (KAFKA-13091, KAFKA-15021).

use std::collections::BTreeMap;

use mootlog_base::{NodeId, Offset};
use mootlog_world::{Event, World};

use super::{CheckResult, Checker, require};
use crate::ledger::{Ledger, ReplicaChange};

#[derive(Debug, Default)]
pub(super) struct StalledWatermark {
    /// Where each broker's image ends.
    pub(super) applied: BTreeMap<NodeId, Offset>,
}

impl Checker for StalledWatermark {
    fn name(&self) -> &'static str {
        "watermark-stalled"
    }

    fn event(&mut self, _: &Ledger, _: &World, event: &Event) -> CheckResult {
        if let Event::Applied { broker, end_offset, .. } = event {
            self.applied.insert(*broker, *end_offset);
        }
        Ok(())
    }

    fn replica(&mut self, ledger: &Ledger, change: &ReplicaChange) -> CheckResult {
        let view = &change.after;
        let Some(leading) = view.leading.as_ref().filter(|it| it.isr.len() >= it.min_isr) else {
            return Ok(());
        };
        // A replica outside the ISR may be waited for only if it could join.
        let may_join = |id: NodeId| {
            let image = self.applied.get(&view.broker).and_then(|offset| ledger.image_at(*offset));
            image.is_none_or(|image| image.is_active(id))
        };
        let behind = leading.followers.iter().filter(|(_, log_end)| *log_end <= view.high_watermark);
        let mut awaited = behind.filter(|(id, _)| leading.maximal_isr.contains(id) || may_join(*id));
        require!(
            view.high_watermark == view.log_end || awaited.next().is_some(),
            view.partition,
            "leader {} holds the high watermark at {} of {}, and waits for no replica that is or could be in sync",
            view.broker,
            view.high_watermark,
            view.log_end
        );
        Ok(())
    }
}

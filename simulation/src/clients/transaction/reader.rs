//! A consumer that reads every partition of a topic from offset 0, at `read_committed`.

use mootlog_base::Offset;

use super::feed::Feed;
use crate::actor::{Actor, Context, FetchOptions, Reply, Router};
use crate::clients::group::Topic;
use crate::engine::Simulation;
use crate::outcome::SimulationError;
use crate::plan::FetchBytes;

#[derive(Debug)]
struct Reader {
    topic: Topic,
    max_bytes: i32,
    router: Router,
    feeds: Vec<Feed>,
}

pub(crate) fn spawn(
    simulation: &mut Simulation,
    name: &str,
    topic: &str,
    max_bytes: Option<FetchBytes>,
) -> Result<(), SimulationError> {
    let max_bytes = max_bytes.map_or(FetchOptions::default().max_bytes, |it| it.0 as i32);
    let topic = Topic::named(simulation, topic)?;
    simulation.spawn_client(name, move || Reader {
        feeds: topic.partitions.iter().map(|id| Feed::new(*id, Offset::ZERO)).collect(),
        topic: topic.clone(),
        max_bytes,
        router: Router::default(),
    })
}

impl Reader {
    fn pump(&mut self, cx: &mut Context<'_>) {
        self.feeds.iter_mut().for_each(|feed| feed.ask(cx, &mut self.router, &self.topic, self.max_bytes));
    }
}

impl Actor for Reader {
    fn start(&mut self, cx: &mut Context<'_>) {
        self.pump(cx);
    }

    fn reply(&mut self, cx: &mut Context<'_>, reply: Reply) {
        self.router.take(&reply);
        for feed in &mut self.feeds {
            feed.take(cx, &mut self.router, &self.topic, &reply);
        }
        self.pump(cx);
    }

    fn timer(&mut self, cx: &mut Context<'_>, _: u64) {
        self.pump(cx);
    }
}

//! Waiting for the application to finish its input, so that it is not judged half way.

use std::time::Duration;

use mootlog_base::MonoTime;
use tokio::time::{Instant, sleep};

use crate::{Cluster, Error, Finding, FindingKind, TopicName, Wait};

const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// A report reads the pipeline's topics and holds up the cluster, which gets this many times as long in between.
const POLL_RATIO: u32 = 10;
/// How long the application has to end the transactions that it is in when the test ends.
const COMMIT: Duration = Duration::from_secs(2);
/// Consumers commit every five seconds by default, so one that has been quiet for longer has no commit to come.
const COMMIT_INTERVAL: Duration = Duration::from_secs(6);
/// How long output that is missing may still come from a producer that retries, once the input is all committed.
const DELIVERY: Duration = Duration::from_secs(12);

/// Returns once the output is complete and no repeat is to be expected, or once no more output is.
pub(super) async fn finished(cluster: &Cluster, inputs: &[TopicName]) -> Result<(), Error> {
    let (mut written, mut quiet_since) = (0, Instant::now());
    loop {
        let (asked, report) = (Instant::now(), cluster.report()?);
        let pause = POLL_INTERVAL.max(POLL_RATIO * asked.elapsed());
        if std::mem::replace(&mut written, report.seen.records_written) != written
            || report.unsettled.is_some()
        {
            quiet_since = Instant::now();
        }
        let is_finished =
            match (report.count(FindingKind::MissingOutput), is_all_committed(cluster, inputs).await?) {
                (0, true) => true,
                (0, false) => quiet_since.elapsed() >= COMMIT_INTERVAL,
                (_, is_committed) => is_committed && quiet_since.elapsed() >= DELIVERY,
            };
        if is_finished {
            return Ok(());
        }
        sleep(pause).await;
    }
}

/// Gives the open transactions a moment to end, and returns the cluster's time from before that.
pub(super) async fn transactions_ended(cluster: &Cluster) -> Result<MonoTime, Error> {
    let (began, now) = (Instant::now(), MonoTime::from_micros((cluster.state()?.elapsed_ms + 1) * 1000));
    let is_older = |it: &Finding| it.kind == FindingKind::OpenTransaction && it.at < now;
    while began.elapsed() < COMMIT && cluster.report()?.findings.iter().any(is_older) {
        sleep(POLL_INTERVAL).await;
    }
    Ok(now)
}

/// Whether some group reads each input, and every group that does has committed all of it.
async fn is_all_committed(cluster: &Cluster, inputs: &[TopicName]) -> Result<bool, Error> {
    let (groups, mut all) = (cluster.groups()?, true);
    for topic in inputs {
        let mut readers =
            groups.iter().filter(|group| group.lag.iter().any(|it| it.partition.topic == *topic)).peekable();
        all &= readers.peek().is_some();
        for group in readers {
            all &= cluster
                .wait_async(Wait::caught_up(&group.summary.id, topic).within(Duration::ZERO))
                .await
                .is_ok();
        }
    }
    Ok(all)
}

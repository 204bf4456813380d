//! The producers and consumers of a seed, and what they write.

use mootlog_base::Rng;
use mootlog_storage::Codec;

use super::{Script, Shape, one_of};

/// `p0` is always there, so that a fault can be aimed at a write.
pub(super) fn draw(shape: &Shape, rng: &mut Rng, script: &mut Script) {
    let producers = rng.range(1..=3);
    for producer in 0..producers {
        script.at(shape.start, format!("producer p{producer} {}", producer_options(rng)));
    }
    for consumer in 0..rng.range(1..=2) {
        let limit = if rng.one_in(4) { " max-bytes=300" } else { "" };
        script.at(shape.start, format!("consumer c{consumer} {}{limit}", shape.any_partition(rng)));
    }
    let (keys, mut batches) = (if rng.one_in(2) { " keys=20" } else { "" }, rng.range(90..=140));
    while batches > 0 {
        // A burst fills a producer's requests in flight.
        let (mut at, burst) = (shape.any_time(rng), one_of(rng, &[1, 1, 1, 2, 6]).min(batches));
        let (producer, partition) = (rng.below(producers), shape.any_partition(rng));
        for _ in 0..burst {
            script.at(at, format!("send p{producer} {partition} records={}{keys}", rng.range(1..=20)));
            at += rng.below(3);
        }
        batches -= burst;
    }
    for stranger in 0..one_of(rng, &[0, 2, 6]) {
        script.at(shape.any_time(rng), odd_request(shape, stranger, rng));
    }
}

/// A consumer that has the broker wait until there is enough to read.
pub(super) fn draw_bulk_consumer(shape: &Shape, rng: &mut Rng, script: &mut Script) {
    if rng.one_in(3) {
        let (least, most) = (rng.range(2..=4000), one_of(rng, &["", "", "max-bytes=2000"]));
        let partition = shape.any_partition(rng);
        script.at(shape.start, format!("consumer bulk {partition} min-bytes={least} {most} wait=1s"));
    }
}

fn producer_options(rng: &mut Rng) -> String {
    let acks = one_of(
        rng,
        &["idempotent", "idempotent", "idempotent", "idempotent", "acks=all", "acks=all", "acks=1", "acks=0"],
    );
    let codec = if rng.one_in(5) { one_of(rng, &Codec::ALL) } else { Codec::None };
    format!(
        "{acks} codec={codec} in-flight={} timeout={}",
        one_of(rng, &[1, 2, 5, 5]),
        one_of(rng, &["100ms", "500ms", "2s"])
    )
}

/// What a careful client would not send, or not to that broker.
fn odd_request(shape: &Shape, number: u64, rng: &mut Rng) -> String {
    let partition = shape.any_partition(rng);
    match rng.below(5) {
        0 => format!("produce {partition} codec={} damaged timeout=1s", one_of(rng, &Codec::ALL)),
        1 => format!(
            "produce {partition} producer-id={} sequence={} timeout=1s",
            1_000_000 + number,
            rng.below(50)
        ),
        2 => format!("produce {partition} to={} acks=1", shape.any_broker(rng)),
        3 => format!("fetch {partition} to={} offset={}", shape.any_broker(rng), rng.below(500)),
        _ => format!("delete-records {partition}"),
    }
}

//! An exactly-once copier on the krafka client, and the classic way to get one wrong.
//!
//! `cargo run --release --example copier` tries 1,000 seeds, and then shows the faulty copier's failure.

use std::sync::Arc;
use std::time::Duration;

use krafka::consumer::{AutoOffsetReset, Consumer, IsolationLevel};
use krafka::{Kafka, Record, producer::TopicPartitionOffset};
use mootlog::simulation::{Simulation, SimulationBuilder};
use mootlog_tokio::{Error, Host, Processes};

mootlog_tokio::install!();

async fn place_orders(host: Host) -> Result<(), Error> {
    let producer = Kafka::builder(host.bootstrap().join(",")).connect().await?.producer().build().await?;
    for order in 0..20 {
        _ = producer.send(Record::new("orders", "tea").key(order.to_string())).await?;
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
    Ok(())
}

/// krafka does not ask again for a leader that stays down, nor for a coordinator that was down when it last asked.
async fn renew_metadata(consumer: Arc<Consumer>) {
    loop {
        _ = consumer.fetch_metadata(Some("orders")).await;
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}

async fn copy(host: Host, offsets_in_transaction: bool) -> Result<(), Error> {
    let kafka = Kafka::builder(host.bootstrap().join(",")).metadata_max_age(Duration::from_secs(5));
    let kafka = kafka.client_id("copier").connect().await?;
    let producer = kafka.producer().build_transactional("copier").await?;
    let consumer =
        kafka.consumer("copier").enable_auto_commit(false).isolation_level(IsolationLevel::ReadCommitted);
    // A rebalance waits out a lost member's session, which by default is longer than krafka waits for a reply.
    let consumer =
        consumer.session_timeout(Duration::from_secs(6)).heartbeat_interval(Duration::from_secs(1));
    let consumer = consumer.auto_offset_reset(AutoOffsetReset::Earliest).build().await?;
    consumer.subscribe(["orders"]).await?;
    let consumer = Arc::new(consumer);
    tokio::spawn(renew_metadata(consumer.clone()));
    loop {
        let orders = consumer.poll(Duration::from_secs(1)).await?;
        let Some(last) = orders.last() else { continue };
        producer.begin()?;
        for order in &orders {
            _ = producer
                .send(Record::new("invoices", "paid").key(order.key.clone().ok_or("no key")?))
                .await?;
        }
        if offsets_in_transaction {
            let group = consumer.group_metadata().await.ok_or("not in the group")?;
            producer.send_offsets(&[TopicPartitionOffset::new("orders", 0, last.offset + 1)], &group).await?;
            producer.commit().await?;
        } else {
            producer.commit().await?;
            consumer.commit().await?;
        }
    }
}

fn test(offsets_in_transaction: bool) -> SimulationBuilder {
    Simulation::builder()
        .topic("orders", 1, 3)
        .topic("invoices", 1, 3)
        .service("shop", place_orders)
        .service("copier", move |host| copy(host, offsets_in_transaction))
        .expect("orders -> invoices exactly-once".parse().unwrap())
        .check("all-paid", |end| {
            match end.records("invoices", 0).iter().any(|it| it.key == Some("19".into())) {
                true => Ok(()),
                false => Err("the last order has no invoice".into()),
            }
        })
}

fn main() {
    let seeds = std::env::args().nth(1).map_or(1000, |count| count.parse().expect("a number of seeds"));
    test(true).assert_passes(0..seeds);
    let found = test(false).search(0..1000).unwrap().expect("the faulty copier fails");
    println!(
        "The copier passes {seeds} seeds. With its offsets outside the transaction, it fails on {found}"
    );
    assert!(found.failure.checker == "repeated-output" && found.steps <= 2);
}

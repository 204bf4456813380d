//! krafka hashes with ahash, and compresses gzip on the blocking pool.

use std::collections::BTreeSet;
use std::time::Duration;

use krafka::consumer::AutoOffsetReset;
use krafka::{Compression, Kafka, Record};
use mootlog_tokio::{Error, Host};

use crate::{COUNT, PACE, unwritten};

async fn connect(host: &Host) -> krafka::Result<Kafka> {
    Kafka::builder(host.bootstrap().join(",")).client_id(host.name()).connect().await
}

pub async fn write(host: &Host) -> Result<(), Error> {
    let producer = connect(host).await?.producer().compression(Compression::Gzip).build().await?;
    for number in unwritten(host) {
        _ = producer.send(Record::new("numbers", vec![number])).await?;
        host.store("next", vec![number + 1]).await;
        tokio::time::sleep(PACE).await;
    }
    Ok(())
}

pub async fn read(host: &Host) -> Result<(), Error> {
    let consumer = connect(host).await?.consumer_without_group().enable_auto_commit(false);
    let consumer = consumer.auto_offset_reset(AutoOffsetReset::Earliest).build().await?;
    consumer.assign("numbers", vec![0]).await?;
    let mut seen = BTreeSet::new();
    while seen.len() < COUNT.into() {
        seen.extend(consumer.poll(Duration::from_secs(1)).await?.into_iter().map(|record| record.value));
    }
    Ok(())
}

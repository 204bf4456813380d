//! rskafka has no groups, and draws on `rand` and `select!`.

use std::collections::BTreeSet;

use mootlog_tokio::{Error, Host};
use rskafka::client::ClientBuilder;
use rskafka::client::partition::{Compression, PartitionClient, UnknownTopicHandling};
use rskafka::record::Record;

use crate::{COUNT, PACE, unwritten};

async fn connect(host: &Host) -> Result<PartitionClient, Error> {
    let client = ClientBuilder::new(host.bootstrap()).client_id(host.name()).build().await?;
    Ok(client.partition_client("numbers", 0, UnknownTopicHandling::Retry).await?)
}

pub async fn write(host: &Host) -> Result<(), Error> {
    let partition = connect(host).await?;
    for number in unwritten(host) {
        let now = std::time::SystemTime::UNIX_EPOCH.elapsed()?.as_millis() as i64;
        let timestamp = rskafka::chrono::DateTime::from_timestamp_millis(now).ok_or("no date")?;
        let record = Record { key: None, value: Some(vec![number]), headers: Default::default(), timestamp };
        partition.produce(vec![record], Compression::NoCompression).await?;
        host.store("next", vec![number + 1]).await;
        tokio::time::sleep(PACE).await;
    }
    Ok(())
}

pub async fn read(host: &Host) -> Result<(), Error> {
    let (partition, mut offset, mut seen) = (connect(host).await?, 0, BTreeSet::new());
    while seen.len() < COUNT.into() {
        for fetched in partition.fetch_records(offset, 1..1 << 20, 500).await?.0 {
            offset = fetched.offset + 1;
            seen.insert(fetched.record.value);
        }
    }
    Ok(())
}

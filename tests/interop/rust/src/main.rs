//! The tour, with rust-rdkafka.

use std::env;
use std::error::Error;
use std::fmt::Display;
use std::ops::Range;
use std::process::Command;
use std::time::{Duration, Instant};

use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::client::DefaultClientContext;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};

type Result<T = ()> = std::result::Result<T, Box<dyn Error>>;

const TOPIC: &str = "tour";
const PARTITIONS: i32 = 4;
const PATIENCE: Duration = Duration::from_secs(60);

fn ctl(words: &[&str]) -> Result {
    let status = Command::new(env::var("MOOTLOG")?).arg("ctl").args(words).status()?;
    if status.success() { Ok(()) } else { Err(format!("ctl {words:?}: {status}").into()) }
}

/// Says that something went wrong which Kafka allows. The tour's own faults must cause nothing of the kind.
fn recovered(setback: impl Display) {
    println!("recovered: {setback}");
}

fn config() -> Result<ClientConfig> {
    Ok(ClientConfig::new().set("bootstrap.servers", env::var("KAFKA_BOOTSTRAP_SERVERS")?).clone())
}

fn consumer(group: &str) -> Result<BaseConsumer> {
    Ok(config()?
        .set("group.id", group)
        .set("auto.offset.reset", "earliest")
        .set("enable.auto.commit", "false")
        .set("isolation.level", "read_committed")
        .create()?)
}

fn write(producer: &BaseProducer, numbers: Range<i32>) -> Result {
    for number in numbers {
        let value = number.to_string();
        let record = BaseRecord::<(), _>::to(TOPIC).partition(number % PARTITIONS).payload(&value);
        producer.send(record).map_err(|(error, _)| error)?;
    }
    Ok(producer.flush(PATIENCE)?)
}

/// The group's members, and what they have read from each partition.
#[derive(Default)]
struct Group {
    members: Vec<BaseConsumer>,
    seen: [Vec<i32>; PARTITIONS as usize],
    next_offsets: [i64; PARTITIONS as usize],
}

impl Group {
    fn join(&mut self) -> Result {
        let member = consumer("tourists")?;
        member.subscribe(&[TOPIC])?;
        self.members.push(member);
        Ok(())
    }

    fn poll_until(&mut self, what: &str, done: impl Fn(&Self) -> bool) -> Result {
        let deadline = Instant::now() + PATIENCE;
        while !done(self) {
            assert!(Instant::now() < deadline, "gave up waiting for {what}");
            for member in &self.members {
                while let Some(polled) = member.poll(Duration::from_millis(50)) {
                    match polled {
                        Ok(message) => {
                            let number = message.payload_view::<str>().ok_or("no value")??.parse()?;
                            let (partition, offset) =
                                (usize::try_from(message.partition())?, message.offset());
                            if offset < self.next_offsets[partition] {
                                recovered(format!("offset {offset} of partition {partition} came again"));
                            } else {
                                self.next_offsets[partition] = offset + 1;
                                self.seen[partition].push(number);
                            }
                        }
                        // Each lost connection is reported here, and the client recovers by itself.
                        Err(error) => eprintln!("{error}"),
                    }
                }
            }
        }
        Ok(())
    }

    fn read(&mut self, total: i32) -> Result {
        self.poll_until("the records", |group| group.seen.concat().len() >= total as usize)?;
        for (partition, seen) in (0..).zip(&self.seen) {
            assert_eq!(*seen, Vec::from_iter((partition..total).step_by(PARTITIONS as usize)));
        }
        for member in &self.members {
            member.commit_consumer_state(CommitMode::Sync).unwrap_or_else(recovered);
        }
        Ok(())
    }
}

fn transact() -> Result {
    let ledger = consumer("ledger")?;
    let mut offsets = TopicPartitionList::new();
    offsets.add_partition_offset(TOPIC, 0, Offset::Offset(42))?;
    let producer: BaseProducer = config()?.set("transactional.id", "tour").create()?;
    let is_committed = || {
        let mut wanted = TopicPartitionList::new();
        wanted.add_partition(TOPIC, 0);
        ledger.committed_offsets(wanted, PATIENCE).map(|it| it.elements()[0].offset() == Offset::Offset(42))
    };
    producer.init_transactions(PATIENCE)?;
    // An earlier attempt may have committed without hearing of it.
    if is_committed()? {
        return Ok(());
    }
    producer.begin_transaction()?;
    write(&producer, 900..950)?;
    producer.abort_transaction(PATIENCE)?;
    producer.begin_transaction()?;
    write(&producer, 400..450)?;
    ctl(&["kill", "1"])?;
    write(&producer, 450..500)?;
    producer.send_offsets_to_transaction(&offsets, &ledger.group_metadata().ok_or("no group")?, PATIENCE)?;
    producer.commit_transaction(PATIENCE)?;
    assert!(is_committed()?);
    Ok(())
}

fn main() -> Result {
    let admin: AdminClient<DefaultClientContext> = config()?.create()?;
    let topic = NewTopic::new(TOPIC, PARTITIONS, TopicReplication::Fixed(3));
    let created = futures_executor::block_on(admin.create_topics([&topic], &AdminOptions::new()))?;
    assert_eq!(created, [Ok(TOPIC.to_owned())]);
    let producer: BaseProducer = config()?.set("enable.idempotence", "true").create()?;
    write(&producer, 0..100)?;
    let mut group = Group::default();
    group.join()?;
    group.read(100)?;

    group.join()?;
    let has_two = |member: &BaseConsumer| member.assignment().is_ok_and(|assigned| assigned.count() == 2);
    group.poll_until("the rebalance", |group| group.members.iter().all(has_two))?;

    for broker in 1..=3 {
        ctl(&["kill", &broker.to_string()])?;
        write(&producer, 100 * broker..100 * broker + 100)?;
        group.read(100 * broker + 100)?;
        ctl(&["start", &broker.to_string()])?;
        ctl(&["settle"])?;
    }

    let deadline = Instant::now() + PATIENCE;
    while transact().map_err(recovered).is_err() {
        assert!(Instant::now() < deadline, "gave up on the transaction");
    }
    group.read(500)?;

    group.members.clear();
    write(&producer, 500..600)?;
    group.join()?;
    group.read(600)
}

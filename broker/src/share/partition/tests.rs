use std::collections::BTreeMap;

use mootlog_base::ErrorCode;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::AckType::{Accept, Gap, Reject, Release, Renew};
use super::*;

const LOCK: Duration = Duration::from_secs(30);

/// A share partition over a log whose batches all have one length.
struct Queue {
    partition: SharePartition,
    limits: Limits,
    batch: i64,
    log: Range<i64>,
    now: MonoTime,
}

impl Queue {
    fn new(records: i64, batch: i64) -> Self {
        let limits = Limits {
            lock_duration: LOCK,
            deliveries: 5,
            window: 100,
            has_portions: true,
            may_renew: true,
            has_dead_letters: false,
        };
        Self {
            partition: SharePartition::load(Offset::ZERO, &[]),
            limits,
            batch,
            log: 0..records,
            now: MonoTime::ZERO,
        }
    }

    fn acquire(&mut self, member: &str, max_records: i64, is_exact: bool) -> Vec<Acquired> {
        let Some(from) = self.partition.next_offset(&self.limits) else { return Vec::new() };
        let bases =
            (from.0.max(self.log.start) / self.batch * self.batch..self.log.end).step_by(self.batch as usize);
        let extent = |base| Extent { offsets: Offset(base)..Offset(base + self.batch), is_aborted: false };
        let stored = Vec::from_iter(bases.take(500).map(extent));
        let holder = Holder {
            member: member.into(),
            client: "".into(),
            connection: ConnectionId(1),
            lock_duration: LOCK,
        };
        let lock = Lock { holder: holder.into(), until: self.now + LOCK };
        self.partition.acquire(&lock, Wish { max_records, batch_size: 500, is_exact }, &stored, &self.limits)
    }

    /// Each range's first offset, the offset after it, and its delivery count.
    fn take(&mut self, member: &str) -> Vec<(i64, i64, i16)> {
        let acquired = self.acquire(member, 500, false);
        acquired.iter().map(|it| (it.offsets.start.0, it.offsets.end.0, it.delivery_count)).collect()
    }

    fn begin(&mut self, member: &str, offsets: Range<i64>, kind: AckType) -> Result<Update, ErrorCode> {
        let range =
            AckRange { first: Offset(offsets.start), last: Offset(offsets.end - 1), types: vec![kind] };
        self.partition.acknowledge(member, &[range], &self.limits, self.now).map_err(|error| error.code)
    }

    fn mark(&mut self, member: &str, offsets: Range<i64>, kind: AckType) -> Result<(), ErrorCode> {
        self.begin(member, offsets, kind).map(|update| self.partition.conclude(&update, true))
    }

    fn wait(&mut self, span: Duration) -> Update {
        self.now += span;
        let update = self.partition.expire(self.now, &self.limits);
        self.partition.conclude(&update, true);
        update
    }
}

#[test]
fn records_near_the_limit_come_in_ever_smaller_portions() {
    let mut queue = Queue::new(8, 8);
    let sizes = [(); 5].map(|()| {
        let [(first, end, _)] = queue.take("a")[..] else { panic!("one range is due") };
        queue.mark("a", first..end, Release).unwrap();
        end - first
    });
    assert_eq!(sizes, [8, 8, 8, 4, 1]);
    assert_eq!(queue.partition.start(), Offset(1));
}

#[test]
fn an_outcome_that_is_not_stored_is_undone_and_hidden_until_then() {
    let mut queue = Queue::new(2, 2);
    queue.take("a");
    let update = queue.begin("a", 0..2, Release).unwrap();
    assert_eq!(queue.take("b"), []);
    assert_eq!(queue.mark("a", 0..2, Accept), Err(ErrorCode::INVALID_RECORD_STATE));
    assert!(queue.wait(LOCK / 2).changes.is_empty());
    queue.partition.conclude(&update, false);
    assert_eq!(queue.take("b"), []);
    assert_eq!(queue.partition.next_expiry(), Some(MonoTime::ZERO + LOCK));
    assert_eq!(queue.mark("a", 0..2, Accept), Ok(()));
}

#[test]
fn a_new_leader_delivers_what_has_no_stored_outcome() {
    let stored =
        |offset, state| StateBatch { first: Offset(offset), last: Offset(offset), state, delivery_count: 2 };
    let batches =
        [(0, DeliveryState::Acknowledged), (2, DeliveryState::Available), (3, DeliveryState::Archived)];
    let partition = SharePartition::load(Offset::ZERO, &batches.map(|(offset, state)| stored(offset, state)));
    let mut queue = Queue { partition, ..Queue::new(6, 6) };
    assert_eq!(queue.partition.start(), Offset(1));
    assert_eq!(queue.take("a"), [(1, 2, 1), (2, 3, 3), (4, 6, 1)]);
}

#[test]
fn offsets_that_compaction_took_do_not_hold_back_the_window() {
    let mut queue = Queue::new(1010, 10);
    queue.acquire("a", 10, false);
    queue.mark("a", 0..10, Release).unwrap();
    queue.log.start = 1000;
    assert_eq!(queue.take("a"), [(1000, 1010, 1)]);
    assert_eq!(queue.partition.start(), Offset(1000));
}

#[test]
fn a_batch_that_the_log_start_cuts_comes_whole_only_if_that_passed_a_window() {
    for (first_take, expected) in [(10, 20), (0, 25)] {
        let mut queue = Queue::new(30, 10);
        queue.acquire("a", first_take, false);
        queue.partition.skip_to(Offset(25));
        assert_eq!(queue.take("b"), [(expected, 30, 1)]);
        assert_eq!(queue.mark("b", expected..30, Accept), Ok(()));
        assert_eq!(queue.partition.start(), Offset(30));
    }
}

#[test]
fn an_offset_holds_back_the_window_until_its_dead_letter_is_written() {
    let mut queue = Queue::new(3, 3);
    queue.limits.has_dead_letters = true;
    queue.take("a");
    for (offset, kind) in [(0, Gap), (1, Reject), (2, Accept)] {
        queue.mark("a", offset..offset + 1, kind).unwrap();
    }
    assert_eq!(Vec::from_iter(queue.partition.archiving()), [(Offset(1)..Offset(2), 1)]);
    assert_eq!((queue.partition.start(), queue.partition.finished_count()), (Offset(1), 1));
    queue.partition.archive(Offset(1)..Offset(2));
    queue.partition.conclude(&Update::default(), true);
    assert_eq!(queue.partition.start(), Offset(3));
}

#[test]
fn memory_follows_the_records_in_flight() {
    let mut queue = Queue::new(20_000, 50);
    while let [(first, end, _)] = queue.take("a")[..] {
        (first..end).rev().for_each(|offset| queue.mark("a", offset..offset + 1, Accept).unwrap());
        assert_eq!(queue.partition.size(), 0);
    }
    assert_eq!(queue.partition.start(), Offset(20_000));
}

#[derive(Clone, Debug)]
enum Step {
    Take(usize, i64, bool),
    /// Of the offsets that the member holds, some from this place on. The outcome may fail to be stored.
    Mark(usize, usize, usize, AckType, bool),
    Close(usize),
    Wait(u64),
}

fn step() -> impl Strategy<Value = Step> {
    let kind = prop::sample::select(&[Gap, Accept, Release, Release, Reject, Renew][..]);
    prop_oneof![
        3 => (0..3usize, 0..30i64, any::<bool>()).prop_map(|(m, most, exact)| Step::Take(m, most, exact)),
        4 => (0..3usize, 0..20usize, 1..20usize, kind, prop::bool::weighted(0.9))
            .prop_map(|(m, from, count, kind, stored)| Step::Mark(m, from, count, kind, stored)),
        1 => (0..3usize).prop_map(Step::Close),
        1 => (1..40u64).prop_map(Step::Wait),
    ]
}

/// One offset, as the KIP describes it.
#[derive(Clone, Copy, Debug, Default)]
struct Modelled {
    lock: Option<(usize, MonoTime)>,
    count: i16,
    is_finished: bool,
}

impl Modelled {
    fn release(&mut self, limit: i16) {
        (self.lock, self.is_finished) = (None, self.count >= limit);
    }
}

fn play(queue: &mut Queue, model: &mut BTreeMap<i64, Modelled>, step: &Step) {
    const MEMBERS: [&str; 3] = ["a", "b", "c"];
    let (limit, now) = (queue.limits.deliveries, queue.now);
    match *step {
        Step::Take(member, most, is_exact) => {
            let acquired = queue.acquire(MEMBERS[member], most, is_exact);
            assert!(!is_exact || acquired.iter().map(|it| length(&it.offsets)).sum::<i64>() <= most);
            for (offset, count) in acquired
                .iter()
                .flat_map(|it| (it.offsets.start.0..it.offsets.end.0).map(|at| (at, it.delivery_count)))
            {
                let known = model.entry(offset).or_default();
                assert!(
                    known.lock.is_none() && !known.is_finished && count == known.count + 1 && count <= limit
                );
                *known = Modelled { lock: Some((member, now + LOCK)), count, is_finished: false };
            }
        }
        Step::Mark(member, from, count, kind, is_stored) => {
            let holds = |it: &Modelled| it.lock.is_some_and(|(holder, _)| holder == member);
            let Some((&first, _)) = model.iter().filter(|(_, it)| holds(it)).nth(from) else { return };
            let offsets = first..first + count as i64;
            let update = queue.begin(MEMBERS[member], offsets.clone(), kind);
            assert_eq!(update.is_ok(), offsets.clone().all(|at| model.get(&at).is_some_and(holds)));
            let Ok(update) = update else { return };
            queue.partition.conclude(&update, is_stored);
            model.range_mut(offsets).for_each(|(_, it)| match kind {
                Renew => it.lock = Some((member, now + LOCK)),
                _ if !is_stored => {}
                Release => it.release(limit),
                Gap | Accept | Reject => (it.lock, it.is_finished) = (None, true),
            });
        }
        Step::Close(member) => {
            let update = queue.partition.release(MEMBERS[member], &queue.limits);
            queue.partition.conclude(&update, true);
            model
                .values_mut()
                .filter(|it| it.lock.is_some_and(|lock| lock.0 == member))
                .for_each(|it| it.release(limit));
        }
        Step::Wait(seconds) => {
            queue.wait(Duration::from_secs(seconds));
            model
                .values_mut()
                .filter(|it| it.lock.is_some_and(|lock| lock.1 <= queue.now))
                .for_each(|it| it.release(limit));
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(932), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn each_offset_has_one_holder_and_is_finished_in_the_end(
        steps in prop::collection::vec(step(), 0..80),
        batch in prop::sample::select(&[1i64, 4, 15][..]),
        deliveries in 2..7i16,
    ) {
        let (mut queue, mut model) = (Queue::new(60, batch), BTreeMap::new());
        queue.limits = Limits { deliveries, window: 25, ..queue.limits };
        let drain = [Step::Take(0, 30, false), Step::Wait(30)];
        for step in steps.iter().chain(drain.iter().cycle().take(2 * 60 * 6)) {
            play(&mut queue, &mut model, step);
            let start = (0..).find(|at| !model.get(at).is_some_and(|it| it.is_finished)).unwrap();
            prop_assert_eq!(queue.partition.start(), Offset(start));
            let finished = model.range(start..).filter(|(_, it)| it.is_finished).count();
            prop_assert_eq!(queue.partition.finished_count() as usize, finished);
            prop_assert!(queue.partition.end() - Offset(start) < 25 + batch);
        }
        prop_assert_eq!(queue.partition.start(), Offset(60));
    }
}

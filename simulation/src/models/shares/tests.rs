//! Each promise with a history that breaks it, and each excuse with a near miss.

use std::time::Duration;

use mootlog_base::{LeaderEpoch, MonoTime, Offset};

use super::deliveries::Acknowledgement::{self, Finish, Gap, Release, Renew};
use super::deliveries::Answer::{self, Confirmed, Refused, Unknown};
use super::deliveries::*;

const LIMITS: Limits = Limits { lock: Duration::from_millis(1000), deliveries: 3 };
const OFFSET: Offset = Offset(7);

fn ms(millis: u64) -> MonoTime {
    MonoTime::ZERO + Duration::from_millis(millis)
}

/// A request that is answered at once.
fn at(member: &'static str, epoch: i32, millis: u64) -> Exchange {
    Exchange {
        member: member.into(),
        asked: ms(millis),
        answered: ms(millis),
        epochs: [LeaderEpoch(epoch); 2],
    }
}

/// One record, of which `a` took the first delivery at time 0 in epoch 1.
struct History(Deliveries, Circumstances);

impl History {
    fn new() -> Self {
        let mut history = Self(Deliveries::default(), Circumstances::default());
        assert_eq!(history.gives(at("a", 1, 0), 1), None);
        history
    }

    fn gives(&mut self, fetch: Exchange, count: i16) -> Option<&'static str> {
        self.0.deliver(&fetch, (OFFSET, count), LIMITS, self.1).err().map(|it| it.model)
    }

    fn says(&mut self, request: Exchange, said: Acknowledgement, answer: Answer) -> Option<&'static str> {
        let held = self.0.begin(&request, OFFSET, said);
        self.0.end(&request, (OFFSET, said), held, answer, LIMITS).err().map(|it| it.model)
    }

    fn after(request: Exchange, said: Acknowledgement, answer: Answer) -> Self {
        let mut history = Self::new();
        assert_eq!(history.says(request, said, answer), None);
        history
    }
}

#[test]
fn a_record_has_one_holder_until_its_lock_runs_out() {
    assert_eq!(History::new().gives(at("b", 1, 999), 2), Some(DOUBLE_DELIVERY));
    assert_eq!(History::new().gives(at("b", 1, 1000), 2), None);
}

#[test]
fn an_offset_is_counted_while_it_is_compacted_away() {
    for (gap, expected) in [(OFFSET, None), (OFFSET.next(), Some(DELIVERY_COUNT))] {
        let mut history = History::new();
        history.0.count_gap(gap, 2);
        assert_eq!(history.gives(at("b", 2, 1), 3), expected, "{gap}");
    }
}

#[test]
fn a_lock_does_not_outlive_its_leader_epoch() {
    assert_eq!(History::new().gives(at("b", 2, 1), 1), None);
    let across = Exchange { epochs: [LeaderEpoch(1), LeaderEpoch(2)], ..at("b", 1, 1) };
    assert_eq!(History::new().gives(across, 1), None);
    assert_eq!(History::new().gives(at("b", 1, 1), 2), Some(DOUBLE_DELIVERY));
}

#[test]
fn only_its_holder_can_end_a_lock() {
    assert_eq!(History::after(at("a", 1, 10), Release, Unknown).gives(at("b", 1, 20), 2), None);
    assert_eq!(
        History::after(at("c", 1, 10), Release, Confirmed).gives(at("b", 1, 20), 2),
        Some(DOUBLE_DELIVERY)
    );
    for (member, epoch, expected) in
        [("a", 1, None), ("c", 1, Some(DOUBLE_DELIVERY)), ("a", 2, Some(DOUBLE_DELIVERY))]
    {
        let mut history = History::new();
        history.0.close(&member.into(), LeaderEpoch(epoch), ms(10));
        assert_eq!(history.gives(at("b", 1, 20), 2), expected, "{member} in epoch {epoch}");
    }
}

#[test]
fn only_a_confirmed_renewal_lengthens_a_lock() {
    assert_eq!(
        History::after(at("a", 1, 500), Renew, Confirmed).gives(at("b", 1, 1499), 2),
        Some(DOUBLE_DELIVERY)
    );
    assert_eq!(History::after(at("a", 1, 500), Renew, Confirmed).gives(at("b", 1, 1500), 2), None);
    assert_eq!(History::after(at("a", 1, 500), Renew, Refused).gives(at("b", 1, 1000), 2), None);
}

#[test]
fn a_late_answer_may_tell_of_a_lock_that_had_ended_before_the_next_began() {
    for (asked, closed, expected) in
        [(1000, None, None), (1001, None, Some(DOUBLE_DELIVERY)), (1001, Some(ms(2000)), None)]
    {
        let mut history = History::new();
        history.1.unseen = 1;
        assert_eq!(history.gives(at("b", 1, 2000), 3), None);
        history.1.closed = closed;
        assert_eq!(
            history.gives(Exchange { answered: ms(2100), ..at("c", 1, asked) }, 2),
            expected,
            "{asked}"
        );
    }
}

#[test]
fn a_finished_record_returns_only_if_that_was_not_confirmed() {
    for (epoch, said) in [(1, Finish), (2, Finish), (2, Gap)] {
        assert_eq!(
            History::after(at("a", 1, 10), said, Confirmed).gives(at("b", epoch, 2000), 2),
            Some(RETURNED)
        );
        assert_eq!(History::after(at("a", 1, 10), said, Unknown).gives(at("b", epoch, 2000), 2), None);
    }
}

#[test]
fn a_confirmation_counts_only_within_the_lock() {
    assert_eq!(History::after(at("a", 1, 999), Finish, Confirmed).gives(at("b", 2, 2000), 1), Some(RETURNED));
    assert_eq!(History::after(at("a", 1, 1000), Finish, Confirmed).gives(at("b", 2, 2000), 1), None);
}

#[test]
fn only_a_deposed_leader_may_deliver_what_is_finished() {
    assert_eq!(History::after(at("a", 1, 10), Finish, Confirmed).gives(at("b", 0, 2000), 1), None);
    let mut history = History::new();
    assert_eq!(history.gives(at("b", 2, 5), 1), None);
    assert_eq!(history.says(at("a", 1, 10), Finish, Confirmed), Some(RETURNED));
}

#[test]
fn a_count_repeats_only_where_it_was_not_stored() {
    assert_eq!(History::new().gives(at("b", 2, 2000), 1), None);
    assert_eq!(
        History::after(at("a", 1, 10), Release, Confirmed).gives(at("b", 2, 2000), 1),
        Some(DELIVERY_COUNT)
    );
    assert_eq!(History::after(at("a", 1, 10), Release, Confirmed).gives(at("b", 2, 2000), 2), None);
    for (last_closed, expected) in
        [(None, Some(DELIVERY_COUNT)), (Some(500), Some(DELIVERY_COUNT)), (Some(1500), None)]
    {
        let mut history = History::new();
        assert_eq!(history.gives(at("a", 1, 1000), 2), None);
        history.1.last_closed = last_closed.map(ms);
        assert_eq!(history.gives(at("b", 1, 2000), 2), expected, "{last_closed:?}");
    }
}

#[test]
fn a_count_rises_by_one_for_each_fetch_and_never_passes_the_limit() {
    for (unseen, count, is_wrong) in [(0, 0, true), (0, 2, false), (0, 3, true), (1, 3, false), (2, 4, true)]
    {
        let mut history = History::new();
        history.1.unseen = unseen;
        assert_eq!(
            history.gives(at("b", 2, 2000), count),
            is_wrong.then_some(DELIVERY_COUNT),
            "{unseen} {count}"
        );
    }
}

#[test]
fn a_release_at_the_limit_finishes_the_record() {
    let mut history = History::new();
    assert_eq!([history.gives(at("a", 1, 1000), 2), history.gives(at("a", 1, 2000), 3)], [None; 2]);
    assert_eq!(history.says(at("a", 1, 2010), Release, Confirmed), None);
    assert_eq!(history.gives(at("b", 2, 3000), 3), Some(RETURNED));
}

#[test]
fn a_record_is_owed_until_it_may_be_finished_or_at_its_limit() {
    let is_done = |history: History, unseen| history.0.may_be_done(OFFSET, LIMITS, unseen);
    assert!(is_done(History::after(at("a", 1, 10), Finish, Unknown), 0));
    for (said, answer) in [(Finish, Refused), (Release, Confirmed), (Gap, Confirmed)] {
        assert!(!is_done(History::after(at("a", 1, 10), said, answer), 0), "{said:?}");
    }
    assert_eq!([1, 2].map(|unseen| is_done(History::new(), unseen)), [false, true]);
    for (offset, said, expected) in
        [(OFFSET, Finish, true), (OFFSET, Release, false), (OFFSET.next(), Finish, false)]
    {
        let mut unanswered = History::new();
        unanswered.0.may_be_stored(offset, said);
        assert_eq!(is_done(unanswered, 0), expected, "{said:?} of {offset}");
    }
}

//! The library as someone else's test uses it.

use std::time::Duration;

use mootlog_base::{NodeId, Offset, TopicPartition};
use mootlog_simulation::kafka_protocol::messages::{ApiVersionsRequest, ApiVersionsResponse};
use mootlog_simulation::{
    Acks, Actor, Context, Fault, FetchOptions, Reply, Router, Simulation, SimulationBuilder,
};
use mootlog_storage::BatchBuilder;
use mootlog_world::{CommandReply, Families, Family};

const PAUSE: Duration = Duration::from_millis(100);
const COUNT: u8 = 30;

fn numbers() -> TopicPartition {
    TopicPartition::new("numbers", 0)
}

/// Writes each number below [`COUNT`] until it is acknowledged.
struct Writer {
    acks: Acks,
    router: Router,
    next: u8,
}

impl Actor for Writer {
    fn start(&mut self, cx: &mut Context<'_>) {
        self.next = cx.stored("next").map_or(0, |stored| stored[0]);
        cx.set_timer(PAUSE, 0);
    }

    fn timer(&mut self, cx: &mut Context<'_>, _: u64) {
        match self.router.route(cx, &numbers()) {
            _ if self.next == COUNT => {}
            Some(route) => {
                let batch = BatchBuilder::new().record(cx.now().wall, None, Some(&[self.next])).build();
                cx.produce(&route, batch, self.acks, PAUSE);
            }
            None => cx.set_timer(PAUSE, 0),
        }
    }

    fn reply(&mut self, cx: &mut Context<'_>, reply: Reply) {
        if self.router.take(&reply) {
            return;
        } else if reply.produced().is_ok() {
            self.next += 1;
            cx.store("next", vec![self.next]);
        } else {
            self.router.forget(&numbers());
        }
        cx.set_timer(PAUSE, 0);
    }

    fn pending(&self) -> Option<String> {
        (self.next < COUNT).then(|| format!("has yet to write {}", self.next))
    }
}

/// Reads from the start until it meets the last number.
#[derive(Default)]
struct Reader {
    router: Router,
    position: Offset,
    seen: Vec<u8>,
}

impl Actor for Reader {
    fn start(&mut self, cx: &mut Context<'_>) {
        cx.set_timer(PAUSE, 0);
    }

    fn timer(&mut self, cx: &mut Context<'_>, _: u64) {
        match self.router.route(cx, &numbers()) {
            Some(route) => _ = cx.fetch(&route, self.position, FetchOptions::default()),
            None => cx.set_timer(PAUSE, 0),
        }
    }

    fn reply(&mut self, cx: &mut Context<'_>, reply: Reply) {
        if self.router.take(&reply) {
            return;
        }
        match reply.fetched() {
            Ok(fetched) => {
                self.seen.extend(fetched.records(self.position).into_iter().map(|it| it.value.unwrap()[0]));
                self.position = fetched.next_offset().unwrap_or(self.position);
            }
            Err(_) => self.router.forget(&numbers()),
        }
        cx.set_timer(PAUSE, 0);
    }

    fn pending(&self) -> Option<String> {
        (!self.seen.contains(&(COUNT - 1))).then(|| "has not read the last number".into())
    }
}

fn first_missing(seen: &[u8]) -> Result<(), String> {
    (0..COUNT)
        .find(|number| !seen.contains(number))
        .map_or(Ok(()), |number| Err(format!("{number} is missing")))
}

fn writing(acks: Acks) -> SimulationBuilder {
    Simulation::builder()
        .topic("numbers", 1, 3)
        .duration(Duration::from_secs(4))
        .actor("writer", move || Writer { acks, router: Router::default(), next: 0 })
        .check("all-written", |end| {
            assert_eq!(end.stored("writer", "next").unwrap()[0], COUNT);
            first_missing(&Vec::from_iter(
                end.records("numbers", 0).into_iter().map(|it| it.value.unwrap()[0]),
            ))
        })
}

#[test]
fn acks_all_survives_every_fault() {
    writing(Acks::All)
        .actor("reader", Reader::default)
        .check("all-read", |end| first_missing(&end.actor::<Reader>("reader").unwrap().seen))
        .assert_passes(0..30);
}

#[test]
fn acks_one_loses_a_write_to_an_isolated_leader() {
    let test = writing(Acks::Leader).faults([Fault::Isolation]);
    let found = test.search(0..200).unwrap().expect("some seed isolates the leader for long enough");
    assert_eq!((found.failure.checker.as_str(), found.steps), ("all-written", 1), "{found}");
    assert!(found.scenario.contains("isolate") && found.scenario.contains("truncated"), "{found}");
    assert_eq!(test.play(&found.scenario).unwrap().outcome.failure, Some(found.failure));
}

#[test]
fn a_seed_decides_a_run() {
    let digest = |seed| {
        let mut simulation = writing(Acks::All).start(seed).unwrap();
        ["advance 1s", "kill leader:numbers-0", "finish"]
            .iter()
            .for_each(|line| _ = simulation.run(line).unwrap());
        simulation.outcome().digest
    };
    assert_eq!(digest(1), digest(1));
    assert_ne!(digest(1), digest(2));
}

/// Sends ApiVersions v0 as bytes.
struct Raw(Option<usize>);

impl Actor for Raw {
    fn start(&mut self, cx: &mut Context<'_>) {
        let (broker, frame) = (cx.any_broker(), [0, 0, 0, 10, 0, 18, 0, 0, 0, 0, 0, 0, 0xff, 0xff]);
        cx.send_frame(broker, frame[..].into(), Some(PAUSE));
    }

    fn reply(&mut self, _: &mut Context<'_>, reply: Reply) {
        self.0 = Some(reply.decode::<ApiVersionsResponse>().unwrap().api_keys.len());
    }
}

#[test]
fn an_actor_can_speak_in_bytes() {
    let mut simulation = Simulation::builder().actor("raw", || Raw(None)).start(0).unwrap();
    simulation.run("advance 1s").unwrap();
    assert!(simulation.actor::<Raw>("raw").unwrap().0 > Some(10));
}

#[test]
fn a_panic_or_a_stall_of_an_actor_is_a_failure() {
    let stuck = Simulation::builder().brokers(1).faults([]).actor("reader", Reader::default);
    let stuck = stuck.search([0]).unwrap().unwrap().failure;
    assert!(stuck.checker == "liveness" && stuck.evidence.contains("the last number"), "{stuck}");

    let broken = Simulation::builder().actor("broken", || -> Raw { panic!("no config") });
    let broken = broken.search([0]).unwrap().unwrap().failure;
    assert!(broken.checker == "panic" && broken.evidence.contains("no config"), "{broken}");
}

#[test]
fn a_mistake_in_the_builder_is_an_error_that_names_it() {
    let builder = Simulation::builder;
    for (test, word) in [
        (builder().brokers(0), "brokers=0"),
        (builder().config("min.insync.replica", 2), "min.insync.replica"),
        (builder().config("brokers", 2), "\"brokers\""),
        (builder().topic("numbers", 1, 4), "4"),
        (builder().actor("my reader", Reader::default), "my reader"),
        (builder().actor("twin", Reader::default).actor("twin", Reader::default), "twin"),
        (builder().duration(Duration::MAX), "hour"),
        (builder().longest(Duration::MAX), "minute"),
        (builder().controllers(0), "controllers=0"),
        (builder().latency(PAUSE..=Duration::ZERO), "ends before it starts"),
        (builder().client_latency(PAUSE..=2 * PAUSE), "over 100ms"),
        (builder().addresses(["kafka:9092"]), "3 brokers"),
        (builder().brokers(1).addresses(["kafka"]), "host:port"),
        (builder().brokers(2).addresses(["kafka:1", "KAFKA:1"]), "two brokers"),
    ] {
        let error = test.search([0]).unwrap_err().to_string();
        assert!(error.contains(word), "{error}");
    }
}

/// A second after it starts, sends more requests at once than a broker reads ahead. It waits a day for each reply.
#[derive(Default)]
struct Flood {
    replies: usize,
}

impl Actor for Flood {
    fn start(&mut self, cx: &mut Context<'_>) {
        cx.set_timer(Duration::from_secs(1), 0);
    }

    fn timer(&mut self, cx: &mut Context<'_>, _: u64) {
        for length in 1..=200 {
            let request = ApiVersionsRequest::default()
                .with_client_software_name("a".repeat(length * 50).into())
                .with_client_software_version("1".into());
            cx.request(NodeId(1), &request, 3, Duration::from_secs(24 * 3600));
        }
    }

    fn reply(&mut self, _: &mut Context<'_>, reply: Reply) {
        self.replies += usize::from(reply.decode::<ApiVersionsResponse>().is_ok_and(|it| it.error_code == 0));
    }

    fn pending(&self) -> Option<String> {
        (self.replies != 200).then(|| format!("has {} replies", self.replies))
    }
}

#[test]
fn every_request_is_answered_when_frames_are_split_joined_and_held_up() {
    for fault in ["heal", "pause 1", "stall-requests 1 1h", "stall-replies 1 1h"] {
        let story = format!(
            "mootlog-scenario 2\n> cluster brokers=1 client-latency=0s..2ms split-frames\n> {fault}\n> advance 2s\n> finish"
        );
        let played = Simulation::builder().actor("flood", Flood::default).play(&story).unwrap();
        assert_eq!(played.outcome.failure, None, "{fault}");
    }
}

#[test]
fn a_counterexample_keeps_the_cluster_of_its_builder() {
    let test = Simulation::builder().brokers(1).check("never", |_| Err("it always fails".into()));
    let scenario = test.search([3]).unwrap().unwrap().scenario;
    assert!(
        scenario.contains("> cluster brokers=1 seed=3 latency=0s..1ms client-latency=0s..2ms\n"),
        "{scenario}"
    );
}

#[test]
fn the_families_of_a_hunt_strike_at_requests_and_the_verdict_judges() {
    let test = |acks| writing(acks).families(Families::from_iter([Family::Brokers]));
    test(Acks::All).assert_passes(0..8);

    let unchecked = Simulation::builder()
        .topic("numbers", 1, 3)
        .actor("writer", || Writer { acks: Acks::Leader, router: Router::default(), next: 0 })
        .families(Families::from_iter([Family::Brokers]));
    let found = unchecked.search(0..100).unwrap().expect("some seed elects a follower that lags");
    assert_eq!((found.failure.checker.as_str(), found.steps), ("lost", 1), "{found}");
    assert!(found.scenario.contains("> on ") && found.to_string().contains("acks=all"), "{found}");
    assert_eq!(unchecked.run_seed(found.seed).unwrap().failure.unwrap().checker, "lost");
    for lenient in [unchecked.clone().verdict(false), unchecked.allow("lost".parse().unwrap())] {
        assert_eq!(lenient.play(&found.scenario).unwrap().outcome.failure, None);
    }
}

#[test]
fn an_invariant_fails_at_the_moment_that_it_breaks() {
    let test = writing(Acks::All).faults([]).invariant("few", |now| match now.records("numbers", 0).len() {
        ..3 => Ok(()),
        count => Err(format!("{count} records")),
    });
    let failure = test.run_seed(0).unwrap().failure.unwrap();
    assert_eq!((failure.checker.as_str(), failure.evidence.as_str()), ("few", "3 records"));
}

#[test]
fn a_command_returns_its_reply() {
    let mut simulation = writing(Acks::All).controllers(3).start(0).unwrap();
    assert_eq!(simulation.run("advance 10s"), Ok(CommandReply::Done {}));
    let Ok(CommandReply::Report(report)) = simulation.run("report") else { panic!("there is no report") };
    assert_eq!(report.seen.records_written, u64::from(COUNT));
    simulation.run("kill 102").unwrap();
}

/// Sets three timers, of which the first cancels the second.
#[derive(Default)]
struct Alarms(Vec<u64>);

impl Actor for Alarms {
    fn start(&mut self, cx: &mut Context<'_>) {
        (1..=3).for_each(|token| cx.set_timer(PAUSE * token as u32, token));
    }

    fn timer(&mut self, cx: &mut Context<'_>, token: u64) {
        self.0.push(token);
        cx.cancel_timer(2);
    }

    fn reply(&mut self, _: &mut Context<'_>, _: Reply) {}
}

#[test]
fn a_cancelled_timer_never_fires_even_if_it_came_due_in_a_freeze() {
    for fault in ["heal", "freeze alarms 1s"] {
        let mut simulation =
            Simulation::builder().brokers(1).actor("alarms", Alarms::default).start(0).unwrap();
        [fault, "advance 2s"].iter().for_each(|line| _ = simulation.run(line).unwrap());
        assert_eq!(simulation.actor::<Alarms>("alarms").unwrap().0, [1, 3], "{fault}");
    }
}

#[test]
fn the_aftermath_tells_committed_records_from_aborted_ones_and_the_story_has_no_internal_topic() {
    let test = Simulation::builder().topic("in", 1, 3).topic("out", 1, 3).check("copied", |end| {
        assert_eq!(end.topic_records("out").len(), 12);
        assert!(!end.aborted_records("out", 0).is_empty());
        assert_eq!(
            Vec::from_iter(end.group_offsets("in-to-out")),
            [(TopicPartition::new("in", 0), Offset(12))]
        );
        Ok(())
    });
    let writes = String::from_iter((5..17).map(|second| format!("> at {second}s produce in-0\n")));
    let story =
        format!("mootlog-scenario 2\n> cluster\n> copier copier in out abort=2\n{writes}> at 30s finish");
    let played = test.play(&story).unwrap();
    assert_eq!(played.outcome.failure, None);
    assert!(!played.text.contains("__"), "{}", played.text);
}

#[test]
fn a_story_is_in_order_of_time_and_one_in_the_older_order_still_plays() {
    let (test, head) =
        (Simulation::builder(), "mootlog-scenario 2\n> cluster\n> create-topic t replicas=1,2\n");
    let created = "t-0 leader=1 leader-epoch=0 partition-epoch=0 replicas=1,2 isr=1,2\n> at 1s kill 2\n";
    let fenced = "t-0 leader=1 leader-epoch=0 partition-epoch=1 replicas=1,2 isr=1\n";
    let older = test.play(&format!("{head}{created}> at 9s heal\n{fenced}")).unwrap();
    assert_eq!((older.text, older.mismatch), (format!("{head}{created}{fenced}> at 9s heal\n"), None));
    assert!(test.play(&format!("{head}{created}> at 9s heal\n")).unwrap().mismatch.is_some());
}

/// Writes one record in its first life, and does not look at the reply.
#[derive(Default)]
struct Careless(Router);

impl Actor for Careless {
    fn start(&mut self, cx: &mut Context<'_>) {
        cx.set_timer(PAUSE, 0);
    }

    fn timer(&mut self, cx: &mut Context<'_>, _: u64) {
        match self.0.route(cx, &numbers()) {
            _ if cx.stored("sent").is_some() => {}
            Some(route) => {
                let batch = BatchBuilder::new().record(cx.now().wall, None, Some(&[0])).build();
                cx.produce(&route, batch, Acks::All, PAUSE);
                cx.store("sent", "");
            }
            None => cx.set_timer(PAUSE, 0),
        }
    }

    fn reply(&mut self, _: &mut Context<'_>, reply: Reply) {
        self.0.take(&reply);
    }
}

#[test]
fn a_crash_or_a_pause_excuses_only_the_actor_that_it_strikes() {
    let test = Simulation::builder().topic("numbers", 1, 3).verdict(true);
    let test = test.actor("other", || Raw(None)).actor("careless", Careless::default);
    for (fault, is_excused) in [
        ("crash careless", true),
        ("freeze careless 1s", true),
        ("crash other", false),
        ("freeze other 1s", false),
        ("kill-app", false),
        ("pause-app 1s", false),
    ] {
        let steps =
            format!("rule error NOT_ENOUGH_REPLICAS api=Produce times=1\n> at 1s {fault}\n> at 1m finish");
        let played = test.play(&format!("mootlog-scenario 2\n> cluster\n> {steps}")).unwrap();
        let checker = played.outcome.failure.map(|failure| failure.checker);
        assert_eq!(checker.is_none(), is_excused, "{}", played.text);
        assert!(checker.is_none_or(|it| it == "gave-up" || it == "stalled"), "{}", played.text);
    }
}

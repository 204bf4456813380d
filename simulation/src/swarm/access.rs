//! The logins, ACLs and quotas of a seed, if it has any. They bear only on its guests and its admin client.

use mootlog_base::Rng;

use super::{Script, Shape, one_of};

/// The other clients keep the first listener, on which nobody logs in.
const SETTINGS: &str = "listeners=PLAINTEXT://:9092,GUESTS://:19092 \
    listener.security.protocol.map=PLAINTEXT:PLAINTEXT,GUESTS:SASL_PLAINTEXT sasl.enabled.mechanisms=PLAIN \
    listener.name.guests.plain.sasl.jaas.config=\"Guests required user_ann=ann user_bea=bea;\" \
    authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer super.users=User:ANONYMOUS";
const GUESTS: &[&str] = &["ann", "bea"];

/// Returns the broker settings that they need.
pub(super) fn draw(shape: &Shape, rng: &mut Rng, script: &mut Script) -> String {
    if !rng.one_in(6) {
        return String::new();
    }
    for guest in GUESTS {
        script.at(shape.start, format!("guest {guest} {} requests=40", shape.any_partition(rng)));
    }
    script.at(shape.start, format!("grant {} write", one_of(rng, &["ann", "*"])));
    for _ in 0..rng.range(2..=12) {
        let (guest, topic) = (one_of(rng, GUESTS), shape.any_topic(rng).name);
        let rights = format!(
            "{} {} topic={} {}",
            one_of(rng, &[guest, guest, "*"]),
            one_of(rng, &["write", "write", "all", "read"]),
            one_of(rng, &[topic, topic, "or*", "*", "other"]),
            one_of(rng, &["", "", "", "host=10.0.0.1"])
        );
        let change = match rng.below(9) {
            0 | 1 => format!("grant {rights}"),
            2 => format!("deny {rights}"),
            3 | 4 => format!("revoke {rights}"),
            5 => format!("rotate-password {guest}"),
            6 => "restore-access".into(),
            7 => format!("expire-sessions user={guest}"),
            _ => format!("quota user={guest} producer_byte_rate={}", one_of(rng, &["50", "400", "none"])),
        };
        script.at(shape.any_time(rng), change);
    }
    let more = ["", "", "connections.max.reauth.ms=900", "allow.everyone.if.no.acl.found=true"];
    let settings = format!("{SETTINGS} {}", one_of(rng, &more));
    if rng.one_in(2) {
        draw_admin(shape, rng, script);
    }
    settings
}

fn draw_admin(shape: &Shape, rng: &mut Rng, script: &mut Script) {
    script.at(shape.start, "admin admin".into());
    for change in 0..rng.range(1..=3) {
        let at = if change == 0 { shape.start } else { shape.any_time(rng) };
        let rate = one_of(rng, &["0.5", "2", "5", "none"]);
        script.at(at, format!("quota client=admin controller_mutation_rate={rate}"));
    }
}

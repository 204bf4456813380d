//! The settings in force for a share group (KIP-932).

use std::time::Duration;

use mootlog_base::TopicName;

use super::definition::Value;
use super::{GroupView, group};

/// What one share group runs with: its own settings, over the broker's.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ShareSettings {
    pub session_timeout: Duration,
    pub heartbeat_interval: Duration,
    /// The least time between two assignments.
    pub assignment_interval: Duration,
    pub lock_duration: Duration,
    pub delivery_limit: i16,
    pub max_locks: usize,
    pub offset_reset: OffsetReset,
    pub reads_committed: bool,
    pub may_renew: bool,
    pub dead_letter_topic: Option<TopicName>,
    /// Whether a dead letter has its record's key and value.
    pub copies_dead_letters: bool,
}

/// Where a share group begins in a partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OffsetReset {
    Latest,
    Earliest,
    /// At the first record that is at most this old.
    ByDuration(Duration),
}

impl GroupView<'_> {
    /// Its settings as a share group.
    pub fn share(&self) -> ShareSettings {
        let has_interval = self.broker.settings.release.behaviour().assigns_at_intervals;
        let assignment_interval = self.value(&group::SHARE_ASSIGNMENT_INTERVAL).millis();
        ShareSettings {
            session_timeout: self.value(&group::SHARE_SESSION_TIMEOUT).millis(),
            heartbeat_interval: self.value(&group::SHARE_HEARTBEAT_INTERVAL).millis(),
            assignment_interval: if has_interval { assignment_interval } else { Duration::ZERO },
            lock_duration: self.value(&group::SHARE_LOCK_DURATION).millis(),
            delivery_limit: self.value(&group::SHARE_DELIVERY_LIMIT).short(),
            max_locks: self.value(&group::SHARE_MAX_LOCKS).size(),
            offset_reset: OffsetReset::of(self.value(&group::SHARE_OFFSET_RESET))
                .expect("its rule has read it"),
            reads_committed: self.value(&group::SHARE_ISOLATION_LEVEL) == Value::Text("read_committed"),
            may_renew: self.value(&group::SHARE_RENEW).flag(),
            dead_letter_topic: self.value(&group::DEAD_LETTER_TOPIC).text().map(TopicName::from),
            copies_dead_letters: self.value(&group::DEAD_LETTER_COPY).flag(),
        }
    }
}

impl OffsetReset {
    pub(super) fn of(value: Value<'_>) -> Result<Self, String> {
        let read = match value {
            Value::Text("latest") => Some(Self::Latest),
            Value::Text("earliest") => Some(Self::Earliest),
            Value::Text(text) => {
                text.strip_prefix("by_duration:").and_then(java_duration).map(Self::ByDuration)
            }
            _ => None,
        };
        read.ok_or_else(|| "latest, earliest, or by_duration: with a time such as PT1H30M or P7D".into())
    }
}

/// Reads what Java's `Duration.parse` does, `PnDTnHnMn.nS` with a sign anywhere, unless it is negative.
fn java_duration(text: &str) -> Option<Duration> {
    const SECOND: i128 = 1_000_000_000;
    let text = text.to_ascii_uppercase();
    let (sign, parts) = text.split_once('P').filter(|(sign, _)| ["", "+", "-"].contains(sign))?;
    let (mut days, mut time) = parts.split_once('T').unwrap_or((parts, ""));
    let take = |rest: &mut &str, unit: char, seconds: i128| {
        let Some((number, after)) = rest.split_once(unit) else { return Some(0) };
        *rest = after;
        let (whole, fraction) = number.split_once(['.', ',']).filter(|_| unit == 'S').unwrap_or((number, ""));
        let is_fraction = fraction.len() <= 9 && fraction.bytes().all(|it| it.is_ascii_digit());
        let nanos: i128 = format!("{fraction:0<9}").parse().ok().filter(|_| is_fraction)?;
        let nanos = if whole.starts_with('-') { -nanos } else { nanos };
        Some(i128::from(whole.parse::<i64>().ok()?) * seconds * SECOND + nanos)
    };
    let nanos = take(&mut days, 'D', 86_400)? + take(&mut time, 'H', 3600)? + take(&mut time, 'M', 60)?;
    let nanos = (nanos + take(&mut time, 'S', 1)?) * if sign == "-" { -1 } else { 1 };
    let is_whole = days.is_empty() && time.is_empty() && parts.ends_with(['D', 'H', 'M', 'S']) && nanos >= 0;
    let seconds = i64::try_from(nanos / SECOND).ok().filter(|_| is_whole)?;
    Some(Duration::new(seconds.unsigned_abs(), (nanos % SECOND) as u32))
}

#[cfg(test)]
mod tests {
    use mootlog_base::ErrorCode;
    use mootlog_metadata::ConfigResource;
    use mootlog_metadata::quorum::ConfigSchema;

    use super::*;
    use crate::Release;
    use crate::settings::Settings;

    #[test]
    fn a_duration_is_read_as_java_reads_it() {
        let seconds =
            [("PT1H", 3600.0), ("p2dt1m", 172_860.0), ("PT1,5S", 1.5), ("-PT-1M", 60.0), ("PT1H-1S", 3599.0)];
        for (text, seconds) in seconds {
            assert_eq!(java_duration(text), Some(Duration::from_secs_f64(seconds)), "{text}");
        }
        let refused =
            "-PT1H PT-0.1S P PT P1DT P1W P1M PT1 PT1M1H PT1.5H PT0.1234567890S 1H P9223372036854775807D";
        refused.split(' ').for_each(|text| assert_eq!(java_duration(text), None, "{text}"));
    }

    #[test]
    fn a_group_is_held_to_the_bounds_of_the_broker() {
        let mut settings = Settings::new(Release::V4_4, 3);
        let takes = |settings: &Settings, name: &str, value: &str| {
            let configs = [(name.into(), value.into())].into();
            let verdict = settings.validate(&ConfigResource::Group("g".into()), &configs);
            verdict.inspect_err(|error| assert_eq!(error.code, ErrorCode::INVALID_CONFIG)).is_ok()
        };
        for (name, low, high) in [
            ("share.session.timeout.ms", 45_000, 60_000),
            ("share.heartbeat.interval.ms", 5000, 15_000),
            ("share.assignment.interval.ms", 0, 15_000),
            ("share.record.lock.duration.ms", 15_000, 60_000),
            ("share.delivery.count.limit", 2, 10),
            ("share.partition.max.record.locks", 100, 4000),
        ] {
            let taken =
                [low - 1, low, high, high + 1].map(|value| takes(&settings, name, &value.to_string()));
            assert_eq!(taken, [false, true, true, false], "{name}");
        }
        _ = settings.set("group.share.min.session.timeout.ms", "1000").unwrap();
        assert!(takes(&settings, "share.session.timeout.ms", "5001"));
        assert!(
            !takes(&settings, "share.session.timeout.ms", "5000"),
            "it must exceed the heartbeat interval"
        );
        _ = settings.set("group.share.record.lock.duration.ms", "2000").unwrap();
        assert!(
            settings.check().unwrap_err().to_string().contains("group.share.min.record.lock.duration.ms")
        );
    }
}

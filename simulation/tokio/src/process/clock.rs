//! The C library's clocks, read from the simulation's.

use std::ffi::c_int;
use std::time::Duration;

use libc::timespec;
use mootlog_base::MonoTime;

use super::guest::Guest;

/// The monotonic clock starts here, so that a program can subtract some days from it.
const UPTIME: Duration = Duration::from_secs(1 << 24);

/// None for the clock of another process or thread.
pub(super) fn read_clock(guest: &Guest, clock: c_int) -> Option<Duration> {
    let now = guest.now();
    match clock {
        libc::CLOCK_REALTIME | libc::CLOCK_REALTIME_COARSE | libc::CLOCK_TAI => {
            Some(Duration::from_micros(now.wall.0 as u64 * 1000 + now.mono.as_micros() % 1000))
        }
        _ => (clock >= 0).then(|| UPTIME + (now.mono - MonoTime::ZERO)),
    }
}

/// The end of a span, or the moment at which a clock shows `time`.
pub(super) fn deadline(guest: &Guest, time: &timespec, clock: Option<c_int>) -> MonoTime {
    let time =
        Duration::from_secs(time.tv_sec.max(0) as u64) + Duration::from_nanos(time.tv_nsec.max(0) as u64);
    guest.after(time.saturating_sub(clock.and_then(|clock| read_clock(guest, clock)).unwrap_or_default()))
}

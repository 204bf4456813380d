//! Making a log older than the clock says.

use std::time::Duration;

use mootlog_base::{Now, WallTime};

use super::Log;
use crate::DiskError;

impl Log {
    /// Treats what the log holds as `span` older, for rolling, retention, compaction and the expiry of producers.
    ///
    /// Records keep their timestamps, and later ones are as fresh as they say. An active segment that is now too
    /// old is rolled. The added age is kept in memory only.
    pub fn age(&mut self, span: Duration, now: Now) -> Result<(), DiskError> {
        self.repair()?;
        let Some(files) = &mut self.files else { return Ok(()) };
        files.segments.iter_mut().for_each(|segment| segment.age(span));
        files.producers.age(span);
        let active = self.segments().last().expect("a log with files has a segment");
        let began = if active.first_timestamp() < WallTime(0) {
            active.first_write()
        } else {
            active.first_timestamp()
        };
        if active.size() > 0 && now.wall - began > self.max_age(active) {
            let files = self.files.as_mut().expect("they were just aged");
            files.seal(&self.epochs, files.end())?;
            files.add_segment(files.end())?;
        }
        Ok(())
    }
}

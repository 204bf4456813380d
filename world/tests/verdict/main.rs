//! Each kind of finding, the near misses that are none, and the chaos that brings them about.

mod causes;
mod chaos;
mod reactions;
mod reads;
mod report;
mod retries;
mod rig;
mod shares;
mod timeline;
mod transactions;
mod writes;

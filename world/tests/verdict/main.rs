//! Each kind of finding, the near misses that are none, and the chaos that brings them about.

mod causes;
mod chaos;
mod reads;
mod rig;
mod writes;

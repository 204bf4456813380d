//! The `mootlog` command.

fn main() {}

//! A binary that lacks `install!`.

#![cfg(all(target_os = "linux", target_env = "gnu", any(target_arch = "x86_64", target_arch = "aarch64")))]

use mootlog_simulation::Simulation;
use mootlog_tokio::Processes;

#[test]
fn the_error_says_what_is_missing() {
    let error = Simulation::builder().process("idle", |_| async { Ok(()) }).run_seed(0).unwrap_err();
    assert!(error.to_string().contains("install!"), "{error}");
}

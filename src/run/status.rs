//! The exit statuses that `run` gives in place of the program's.

/// A script's step failed or was left pending, or the cluster or the application could not go on.
pub(super) const FAILED: u8 = 1;
/// Under `--strict`, the verdict has a finding.
pub(super) const FINDINGS: u8 = 3;
/// Under `--strict`, nothing was tested or the verdict is unknown.
pub(super) const INCONCLUSIVE: u8 = 5;
/// The program outlasted `--timeout`. It is the status of `timeout`.
pub(super) const HUNG: u8 = 124;
/// As in a shell.
pub(super) const NOT_RUNNABLE: u8 = 126;
/// As in a shell.
pub(super) const NOT_FOUND: u8 = 127;

//! How much an in-memory cluster may store unless it is told.

const FALLBACK_BYTES: u64 = 8 << 30;

/// Half of what the machine or its container has, where Linux says so.
pub(crate) fn default_limit() -> u64 {
    let number = |path: &str, word: usize| -> Option<u64> {
        std::fs::read_to_string(path).ok()?.split_whitespace().nth(word)?.parse().ok()
    };
    let machine = number("/proc/meminfo", 1).map(|kibibytes| kibibytes.saturating_mul(1024));
    let container = number("/sys/fs/cgroup/memory.max", 0);
    machine.into_iter().chain(container).min().map_or(FALLBACK_BYTES, |bytes| bytes / 2)
}

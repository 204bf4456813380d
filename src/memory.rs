//! How much an in-memory cluster may store unless it is told.

use std::path::Path;
use std::sync::LazyLock;

use procfs_core::process::MountInfo;
use procfs_core::{FromRead, ProcessCGroups};

const FALLBACK_BYTES: u64 = 8 << 30;

/// Half of what the machine or its container has, where Linux says so.
pub(crate) fn default_limit() -> u64 {
    static LIMIT: LazyLock<u64> = LazyLock::new(|| {
        let (groups, mounts) = (Path::new("/proc/self/cgroup"), Path::new("/proc/self/mountinfo"));
        let limits = machine_bytes().into_iter().chain(cgroup_limit(groups, mounts));
        limits.min().map_or(FALLBACK_BYTES, |bytes| bytes / 2)
    });
    *LIMIT
}

// The field is narrower on a 32-bit system.
#[allow(clippy::unnecessary_cast)]
fn machine_bytes() -> Option<u64> {
    #[cfg(target_os = "linux")]
    return Some(rustix::system::sysinfo()).map(|it| it.totalram as u64 * u64::from(it.mem_unit));
    #[cfg(not(target_os = "linux"))]
    None
}

/// The tightest memory limit of the process's control group and of those above it, in cgroup v1 or v2.
fn cgroup_limit(groups: &Path, mounts: &Path) -> Option<u64> {
    let (groups, mounts) = (ProcessCGroups::from_file(groups).ok()?, std::fs::read(mounts).ok()?);
    // A controller belongs to one hierarchy. That of v2 lists no controllers.
    let v1 = groups.0.iter().find(|group| group.controllers.iter().any(|it| it == "memory"));
    let group = v1.or_else(|| groups.0.iter().find(|group| group.hierarchy == 0))?;
    let limit_in = |mount: MountInfo| {
        let file = match (mount.fs_type.as_str(), v1) {
            ("cgroup", Some(_)) if mount.super_options.contains_key("memory") => "memory.limit_in_bytes",
            ("cgroup2", None) => "memory.max",
            _ => return None,
        };
        let folders = Path::new(&group.pathname).strip_prefix(&mount.root).ok()?.ancestors();
        let texts =
            folders.filter_map(|it| std::fs::read_to_string(mount.mount_point.join(it).join(file)).ok());
        texts.filter_map(|text| text.trim().parse().ok()).min()
    };
    // A host may have thousands of mounts, and parsing them all would slow the start.
    let mounts = String::from_utf8_lossy(&mounts);
    let lines = mounts.lines().filter(|line| line.contains(" - cgroup"));
    lines.filter_map(|line| limit_in(MountInfo::from_line(line).ok()?)).min()
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    /// `mount` is a mount's root, its type and its options.
    fn limit(groups: &str, mount: [&str; 3], files: &[(&str, &str)]) -> Option<u64> {
        let folder = tempfile::tempdir().unwrap();
        let ([root, kind, options], top) = (mount, folder.path());
        let mounts = format!("30 25 0:26 {root} {} rw - {kind} cgroup {options}\n", top.display());
        for (path, text) in [("groups", groups), ("mounts", &mounts)].iter().chain(files) {
            std::fs::create_dir_all(top.join(path).parent().unwrap()).unwrap();
            std::fs::write(top.join(path), text).unwrap();
        }
        cgroup_limit(&top.join("groups"), &top.join("mounts"))
    }

    #[test]
    fn the_tightest_limit_above_the_process_holds() {
        let files = [("a/memory.max", "700\n"), ("a/b/memory.max", "max\n"), ("c/memory.max", "5\n")];
        assert_eq!(limit("0::/a/b\n", ["/", "cgroup2", "rw"], &files), Some(700));
        assert_eq!(limit("0::/\n", ["/", "cgroup2", "rw"], &files), None);
    }

    #[test]
    fn a_container_sees_its_own_v1_group_as_the_top() {
        let files = [("memory.limit_in_bytes", "900\n"), ("job/memory.limit_in_bytes", "300\n")];
        let groups = "4:memory:/docker/abc/job\n0::/\n";
        assert_eq!(limit(groups, ["/docker/abc", "cgroup", "rw,memory"], &files), Some(300));
    }
}

//! What the command asks of the operating system so that a cluster starts small and grows fast.

/// A write keeps its buffer, so a cluster in memory is always taking fresh pages. This takes them 2 MiB at a time.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Until this is dropped the process gets no huge pages, which would double the memory of an idle cluster.
#[derive(Debug)]
pub(crate) struct SmallPages {
    #[cfg(target_os = "linux")]
    were_huge: bool,
}

impl SmallPages {
    pub(crate) fn begin() -> Self {
        #[cfg(target_os = "linux")]
        use nix::sys::prctl::{get_thp_disable, set_thp_disable};
        Self {
            #[cfg(target_os = "linux")]
            were_huge: get_thp_disable() == Ok(false) && set_thp_disable(true).is_ok(),
        }
    }
}

impl Drop for SmallPages {
    fn drop(&mut self) {
        #[cfg(target_os = "linux")]
        if self.were_huge {
            _ = nix::sys::prctl::set_thp_disable(false);
        }
    }
}

/// A shell's usual limit of open files is near a thousand, and may be raised without privileges.
pub(crate) fn allow_many_connections() {
    #[cfg(unix)]
    {
        use nix::sys::resource::{Resource, getrlimit, setrlimit};
        if let Ok((soft, hard)) = getrlimit(Resource::RLIMIT_NOFILE) {
            _ = setrlimit(Resource::RLIMIT_NOFILE, soft.max(hard.min(1 << 17)), hard);
        }
    }
}

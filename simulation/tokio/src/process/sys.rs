//! The C library's functions as a process sees them. This is the only module of the project with `unsafe`.
//!
//! A function that the binary defines takes the place of the C library's for all of its code. Each one here serves a
//! process's thread from the simulation, or returns `None` to have the call passed on. Its callers keep the C
//! function's contract, which is what "the contract" means below.

use std::ffi::{CStr, CString, c_char, c_int, c_long, c_uint, c_void};
use std::io::Write;
use std::os::fd::{FromRawFd, RawFd};
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicPtr, AtomicU32, Ordering::Relaxed};
use std::task::Waker;
use std::time::Duration;
use std::{future, mem, pin, ptr, slice, task};

use libc::{addrinfo, epoll_event, pthread_attr_t, pthread_t, sockaddr, socklen_t, timespec};

use super::clock::{deadline, read_clock};
use super::guest::{Abandoned, Guest, Work, forget_waker, note_wake, with_guest};
use super::machine::{Effect, Wait};
use super::network::{Socket, read_address, write_address};
use super::{logging, random};

/// Above any that the kernel gives, so that a signal to it reaches nobody.
const PROCESS_ID: c_int = (1 << 22) + 1;
/// How long another test may really hold a lock in a static, such as that of standard output.
const STATIC_LOCK_WAIT: timespec = timespec { tv_sec: 0, tv_nsec: 500_000_000 };

type Start = extern "C" fn(*mut c_void) -> *mut c_void;

macro_rules! interpose {
    ($(fn $name:ident($($argument:ident: $kind:ty),*) -> $result:ty $body:block)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: $kind),*) -> $result {
            static NEXT: AtomicPtr<c_void> = AtomicPtr::new(ptr::null_mut());
            let simulated: Option<$result> = $body;
            // SAFETY: the name ends in NUL, and names a function of glibc's with this signature. `syscall` is
            // variadic, but on these two processors its integer arguments are passed as fixed ones are.
            simulated.unwrap_or_else(|| unsafe {
                if NEXT.load(Relaxed).is_null() {
                    NEXT.store(libc::dlsym(libc::RTLD_NEXT, concat!(stringify!($name), "\0").as_ptr().cast()), Relaxed);
                }
                mem::transmute::<*mut c_void, unsafe extern "C" fn($($kind),*) -> $result>(NEXT.load(Relaxed))($($argument),*)
            })
        }
    )*};
}

interpose! {
    fn clock_gettime(clock: c_int, out: *mut timespec) -> c_int {
        with_guest(|guest| {
            or_end(guest.work(Work::ReadClock));
            let time = read_clock(guest, clock)?;
            // SAFETY: by the contract, `out` can be written.
            unsafe { out.write(timespec { tv_sec: time.as_secs() as _, tv_nsec: time.subsec_nanos().into() }) };
            Some(0)
        })
    }

    fn clock_nanosleep(clock: c_int, flags: c_int, time: *const timespec, left: *mut timespec) -> c_int {
        with_guest(|guest| {
            let from = (flags & libc::TIMER_ABSTIME != 0).then_some(clock);
            // SAFETY: by the contract, `time` is null or can be read.
            let until = deadline(guest, unsafe { time.as_ref() }?, from);
            or_end(guest.work(Work::Poll).and_then(|()| guest.wait(Wait::Deadline, Some(until))));
            Some(0)
        })
    }

    fn nanosleep(time: *const timespec, left: *mut timespec) -> c_int {
        // SAFETY: the two functions have the same contract for these arguments.
        with_guest(|_| Some(())).map(|()| unsafe { clock_nanosleep(libc::CLOCK_MONOTONIC, 0, time, left) })
    }

    fn sched_yield() -> c_int {
        with_guest(|guest| {
            or_end(guest.work(Work::Yield));
            None
        })
    }

    fn exit(status: c_int) -> () {
        // Rust lets only one thread ever call this, so the binary cannot go on. It must not look like a pass.
        with_guest(|_| {
            let why = "a simulated process has called `exit`, which ends the whole test binary: have it return instead";
            _ = writeln!(std::io::stderr(), "mootlog-tokio: {why}");
            // SAFETY: it takes no pointer.
            unsafe { libc::_exit(101) }
        })
    }

    fn getpid() -> c_int {
        with_guest(|_| Some(PROCESS_ID))
    }

    fn getrandom(buffer: *mut u8, size: usize, flags: c_uint) -> isize {
        random::simulated(size).map(|bytes| {
            // SAFETY: by the contract, `size` bytes at `buffer` can be written.
            unsafe { ptr::copy_nonoverlapping(bytes.as_ptr(), buffer, size) };
            size as isize
        })
    }

    fn syscall(number: c_long, a: c_long, b: c_long, c: c_long, d: c_long, e: c_long, f: c_long) -> c_long {
        match number {
            // SAFETY: the system call has the function's contract.
            libc::SYS_getrandom => with_guest(|_| Some(())).map(|()| unsafe { getrandom(a as _, b as _, c as _) as _ }),
            // SAFETY: the caller keeps the contract of futex(2).
            libc::SYS_futex => with_guest(|guest| unsafe { futex(guest, a as _, b as _, c as _, d as _) }),
            _ => None,
        }
    }

    fn epoll_wait(epoll: c_int, events: *mut epoll_event, most: c_int, timeout_ms: c_int) -> c_int {
        with_guest(|guest| {
            let until = u64::try_from(timeout_ms).ok().map(|ms| guest.after(Duration::from_millis(ms)));
            or_end(guest.work(Work::Poll));
            loop {
                // SAFETY: these are the caller's own arguments.
                let count = unsafe { epoll_wait(epoll, events, most, 0) };
                if count != 0 || until.is_some_and(|at| at <= guest.now().mono) {
                    return Some(count);
                }
                or_end(guest.wait(Wait::Events(epoll), until));
            }
        })
    }

    fn eventfd(initial: c_uint, flags: c_int) -> c_int {
        // SAFETY: it takes no pointer.
        with_guest(|guest| Some(unsafe { eventfd(initial, flags) }).filter(|it| *it >= 0).inspect(|it| guest.add_waker(*it)))
    }

    fn write(descriptor: c_int, bytes: *const c_void, size: usize) -> isize {
        (size == size_of::<u64>()).then(|| note_wake(descriptor)).and(None)
    }

    fn pthread_create(handle: *mut pthread_t, attributes: *const pthread_attr_t, start: Start, argument: *mut c_void) -> c_int {
        with_guest(|guest| {
            or_end(guest.work(Work::Connect));
            let child = Guest::new(&guest.machine);
            let (id, packet) = (child.id, Box::into_raw(Box::new((child, start, argument))));
            // SAFETY: these are the caller's own arguments, and `run_thread` takes such a packet. If no thread has
            // started, the packet is still ours. If one has, `handle` has been written.
            unsafe {
                let error = pthread_create(handle, attributes, run_thread, packet.cast());
                match error {
                    0 => guest.state().threads.get_mut(&id)?.handle = Some(*handle),
                    _ => drop(Box::from_raw(packet)),
                }
                Some(error)
            }
        })
    }

    fn pthread_join(handle: pthread_t, result: *mut *mut c_void) -> c_int {
        with_guest(|guest| {
            let is_simulated = guest.state().has_thread(handle);
            is_simulated.then(|| or_end(guest.wait(Wait::Join(handle), None))).and(None)
        })
    }

    fn thrd_create(handle: *mut c_void, start: *const c_void, argument: *mut c_void) -> c_int {
        const THRD_ERROR: c_int = 2;
        with_guest(|guest| {
            let why = "has started a thread in C, as librdkafka does. Those cannot be simulated: use `mootlog hunt`";
            guest.state().push(Effect::Escape(why.into()));
            or_end(guest.wait(Wait::Deadline, None));
            Some(THRD_ERROR)
        })
    }

    fn getaddrinfo(name: *const c_char, service: *const c_char, hints: *const addrinfo, found: *mut *mut addrinfo) -> c_int {
        with_guest(|guest| {
            // SAFETY: by the contract, a name that is not null is a C string.
            let name = (!name.is_null()).then(|| unsafe { CStr::from_ptr(name) })?;
            let ip = guest.state().resolve(&name.to_string_lossy()).and_then(|ip| CString::new(ip.to_string()).ok());
            // SAFETY: these are the caller's own arguments, with an address for the name, which needs no lookup.
            Some(ip.map_or(libc::EAI_NONAME, |ip| unsafe { getaddrinfo(ip.as_ptr(), service, hints, found) }))
        })
    }

    fn socket(domain: c_int, kind: c_int, protocol: c_int) -> c_int {
        with_guest(|guest| {
            let mut pair = [0; 2];
            // SAFETY: it writes two descriptors.
            if unsafe { libc::socketpair(libc::AF_UNIX, kind | libc::SOCK_CLOEXEC, 0, pair.as_mut_ptr()) } < 0 {
                return Some(-1);
            }
            // SAFETY: nobody else has this new descriptor.
            let far_end = unsafe { UnixStream::from_raw_fd(pair[1]) };
            _ = far_end.set_nonblocking(true);
            guest.state().network.open(pair[0], far_end, kind & 0xf == libc::SOCK_STREAM);
            Some(pair[0])
        })
    }

    fn connect(descriptor: c_int, address: *const sockaddr, size: socklen_t) -> c_int {
        with_guest(|guest| {
            or_end(guest.work(Work::Connect));
            // SAFETY: by the contract, the address has this size.
            let to = read_address(unsafe { slice::from_raw_parts(address.cast(), size as usize) });
            let connected = to.ok_or(libc::ECONNREFUSED).and_then(|to| guest.state().connect(descriptor, to));
            Some(connected.map_or_else(fail, |()| 0))
        })
    }

    fn sendto(descriptor: c_int, bytes: *const c_void, length: usize, flags: c_int, to: *const sockaddr, size: socklen_t) -> isize {
        with_guest(|guest| {
            // SAFETY: by the contract, an address that is not null has this size.
            let to = (!to.is_null()).then(|| read_address(unsafe { slice::from_raw_parts(to.cast(), size as usize) }))?;
            guest.state().tell_outside(to.map_or("a local socket".into(), |to| to.to_string()));
            Some(fail(libc::ENETUNREACH) as isize)
        })
    }

    fn bind(descriptor: c_int, address: *const sockaddr, size: socklen_t) -> c_int {
        // SAFETY: by the contract, the address has this size.
        let read = || read_address(unsafe { slice::from_raw_parts(address.cast(), size as usize) });
        with_socket(descriptor, |socket| read().map(|address| socket.bind(address))).map(|_| 0)
    }

    fn listen(descriptor: c_int, backlog: c_int) -> c_int {
        with_socket(descriptor, |_| 0)
    }

    fn setsockopt(descriptor: c_int, level: c_int, name: c_int, value: *const c_void, size: socklen_t) -> c_int {
        with_socket(descriptor, |_| 0)
    }

    fn getsockname(descriptor: c_int, out: *mut sockaddr, size: *mut socklen_t) -> c_int {
        // SAFETY: `put_address` has the same contract.
        with_socket(descriptor, |socket| unsafe { put_address(Some(socket.local), out, size) })
    }

    fn getpeername(descriptor: c_int, out: *mut sockaddr, size: *mut socklen_t) -> c_int {
        // SAFETY: `put_address` has the same contract.
        with_socket(descriptor, |socket| unsafe { put_address(socket.peer, out, size) })
    }

    fn close(descriptor: c_int) -> c_int {
        with_guest(|guest| {
            forget_waker(descriptor);
            guest.state().network.sockets.remove(&descriptor)?;
            // SAFETY: it takes no pointer. A child that another test is just starting may hold the socket open.
            unsafe { libc::shutdown(descriptor, libc::SHUT_RDWR) };
            None
        })
    }
}

fn with_socket<T>(descriptor: RawFd, act: impl FnOnce(&mut Socket) -> T) -> Option<T> {
    with_guest(|guest| guest.state().network.sockets.get_mut(&descriptor).map(act))
}

/// # Safety
///
/// `size` can be read and written, and so many bytes at `out` can be written.
unsafe fn put_address(
    address: Option<std::net::SocketAddr>,
    out: *mut sockaddr,
    size: *mut socklen_t,
) -> c_int {
    let Some(bytes) = address.map(write_address) else { return fail(libc::ENOTCONN) };
    // SAFETY: the caller promises both.
    unsafe {
        ptr::copy(bytes.as_ptr(), out.cast(), bytes.len().min(size.replace(bytes.len() as _) as usize))
    };
    0
}

fn fail(errno: c_int) -> c_int {
    // SAFETY: every thread has an `errno`.
    unsafe { *libc::__errno_location() = errno };
    -1
}

fn or_end(waited: Result<(), Abandoned>) {
    if waited.is_err() {
        // SAFETY: this ends the thread and frees nothing, so whatever borrows from its stack stays valid.
        unsafe { syscall(libc::SYS_exit, 0, 0, 0, 0, 0, 0) };
    }
}

/// Rust's locks, channels and parked threads all wait here. A wait is simulated if a thread of the process or a
/// timeout may end it. Any other is for a foreign thread, and takes no simulated time.
///
/// # Safety
///
/// The arguments are those of futex(2).
unsafe fn futex(
    guest: &Guest,
    address: usize,
    operation: c_int,
    value: u32,
    timeout: *const timespec,
) -> Option<c_long> {
    let real = |operation: c_int, timeout: *const timespec| {
        let operation = c_long::from(operation | libc::FUTEX_PRIVATE_FLAG);
        // SAFETY: the address is the caller's, and the timeout is null or can be read.
        unsafe { syscall(libc::SYS_futex, address as _, operation, value.into(), timeout as _, 0, 0) }
    };
    let clock = match operation & libc::FUTEX_CMD_MASK {
        libc::FUTEX_WAKE => {
            let woken = guest.wake(address).min(value as usize) as c_long;
            return (woken > 0).then(|| woken.max(real(libc::FUTEX_WAKE, ptr::null())));
        }
        libc::FUTEX_WAIT => None,
        libc::FUTEX_WAIT_BITSET if operation & libc::FUTEX_CLOCK_REALTIME != 0 => Some(libc::CLOCK_REALTIME),
        libc::FUTEX_WAIT_BITSET => Some(libc::CLOCK_MONOTONIC),
        _ => return None,
    };
    // SAFETY: a wait's timeout is null or can be read.
    let until = unsafe { timeout.as_ref() }.map(|time| deadline(guest, time, clock));
    if until.is_none() {
        if guest.state().threads.len() == 1 {
            return None;
        }
        // SAFETY: it only writes the description, for which zeros are valid.
        let is_static = unsafe { libc::dladdr(address as _, &mut mem::zeroed()) } != 0;
        if is_static && real(libc::FUTEX_WAIT, &STATIC_LOCK_WAIT) == 0 {
            return Some(0);
        }
    }
    let is_late = || until.is_some_and(|at| at <= guest.now().mono);
    if futex_word(address) == value {
        or_end(guest.work(Work::Yield));
        if !is_late() {
            or_end(guest.wait(Wait::Futex(address, value), until));
        }
    }
    Some(if is_late() && futex_word(address) == value { fail(libc::ETIMEDOUT).into() } else { 0 })
}

/// Only for an address on which a thread is waiting.
pub(super) fn futex_word(address: usize) -> u32 {
    // SAFETY: that thread keeps the word alive, and a futex is only ever changed atomically.
    unsafe { AtomicU32::from_ptr(address as _) }.load(Relaxed)
}

extern "C" fn run_thread(packet: *mut c_void) -> *mut c_void {
    // SAFETY: `pthread_create` has given up this box to us.
    let (guest, start, argument) = *unsafe { Box::from_raw(packet.cast::<(Guest, Start, *mut c_void)>()) };
    or_end(guest.enter());
    let _capture = logging::capture_this_thread();
    seed_select();
    start(argument)
}

/// For each descriptor, whether it has something to read or has been closed.
pub(super) fn readable(descriptors: impl IntoIterator<Item = RawFd>) -> Vec<bool> {
    let mut polls = Vec::from_iter(descriptors.into_iter().map(|fd| libc::pollfd {
        fd,
        events: libc::POLLIN,
        revents: 0,
    }));
    // SAFETY: the array has this length.
    while unsafe { libc::poll(polls.as_mut_ptr(), polls.len() as _, 0) } < 0 && last_was_interrupted() {}
    polls.iter().map(|poll| poll.revents != 0).collect()
}

fn last_was_interrupted() -> bool {
    std::io::Error::last_os_error().kind() == std::io::ErrorKind::Interrupted
}

/// Has the kernel refuse real sockets to this thread and all that it starts, for code that goes round the C library.
/// A sandbox may not allow that, and the functions above then stand alone.
pub(super) fn forbid_network() {
    let step = |code: u32, jt, k| libc::sock_filter { code: code as u16, jt, jf: 0, k };
    let jump_if = |number: c_long, ahead| step(libc::BPF_JMP | libc::BPF_JEQ, ahead, number as u32);
    let mut filter = [
        step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0),
        jump_if(libc::SYS_socket, 3),
        jump_if(libc::SYS_connect, 2),
        jump_if(libc::SYS_io_uring_setup, 1),
        step(libc::BPF_RET, 0, libc::SECCOMP_RET_ALLOW),
        step(libc::BPF_RET, 0, libc::SECCOMP_RET_ERRNO | libc::EACCES as u32),
    ];
    let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_mut_ptr() };
    // SAFETY: the kernel copies the program, and both calls affect only this thread.
    unsafe {
        syscall(libc::SYS_prctl, libc::PR_SET_NO_NEW_PRIVS.into(), 1, 0, 0, 0, 0);
        syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER.into(), 0, &raw const program as _, 0, 0, 0);
    }
}

/// Seeds the generator with which `select!` and `watch` choose, on this thread.
///
/// tokio seeds it from a counter that all threads share, and takes a seed only under `--cfg tokio_unstable`. Its state
/// is the eight bytes of thread-local storage that a `select!` changes. If a later tokio changes others, nothing is
/// written, and the reruns tell.
pub(super) fn seed_select() {
    let select = || {
        let choice = async { tokio::select!(() = future::ready(()) => {}, () = future::ready(()) => {}) };
        _ = pin::pin!(choice).poll(&mut task::Context::from_waker(Waker::noop()));
    };
    extern "C" fn find_locals(object: *mut libc::dl_phdr_info, _: usize, found: *mut c_void) -> c_int {
        // SAFETY: the loader describes an object with so many headers, and `found` is the pair below.
        unsafe {
            let headers = slice::from_raw_parts((*object).dlpi_phdr, (*object).dlpi_phnum.into());
            let size =
                headers.iter().find(|it| it.p_type == libc::PT_TLS).map_or(0, |it| it.p_memsz as usize);
            found.cast::<(*mut u8, usize)>().write(((*object).dlpi_tls_data.cast(), size));
        }
        // The first object is the program itself.
        1
    }
    let mut found = (ptr::null_mut::<u8>(), 0_usize);
    // SAFETY: the callback takes such a pair.
    unsafe { libc::dl_iterate_phdr(Some(find_locals), (&raw mut found).cast()) };
    let ((locals, size), seed) = (found, with_guest(|guest| Some(guest.state().entropy.choices.next_u64())));
    let size = if locals.is_null() { 0 } else { size };
    // SAFETY: these bytes are mapped, and only this thread uses them.
    let byte = |place: usize| unsafe { locals.add(place).read_volatile() };
    // Nothing is allocated between the looks, since an allocator has thread-locals too.
    let (mut before, mut changed) = (vec![0; size], vec![false; size]);
    select();
    (0..size).for_each(|place| before[place] = byte(place));
    for _ in 0..6 {
        select();
        (0..size).for_each(|place| changed[place] |= before[place] != byte(place));
    }
    let first = changed
        .iter()
        .position(|it| *it)
        .filter(|first| changed.iter().rposition(|it| *it) == Some(first + 7));
    if let Some((first, seed)) = first.zip(seed) {
        // SAFETY: they are two integers in a `Cell` that nobody is using, and any value but zero is a valid state.
        unsafe { locals.add(first).cast::<[u8; 8]>().write_volatile((seed | 1).to_ne_bytes()) };
    }
}

pub(super) fn check_installed() -> Result<(), &'static str> {
    // SAFETY: the name is a C string.
    let [first, next] =
        [libc::RTLD_DEFAULT, libc::RTLD_NEXT].map(|it| unsafe { libc::dlsym(it, c"getrandom".as_ptr()) });
    if !random::is_installed() {
        Err("a process needs `mootlog_tokio::install!();` once in its test binary")
    } else if first == next {
        Err("this binary is linked so that mootlog-tokio cannot replace the C library's `getrandom`")
    } else {
        Ok(())
    }
}

//! The tests' calls into the C library: ways to crash or damage a process on purpose, signals, and
//! `fork`.

#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::ffi::CStr;
use std::sync::atomic::Ordering::SeqCst;

pub use libc::{SIGCONT, SIGINT, SIGKILL, SIGSTOP, SIGTERM, SIGTSTP, SIGUSR1};

/// Sends a signal. Use it only on processes that the test itself has started.
pub fn kill(pid: u32, signal: i32) {
    // SAFETY: the call takes only integers.
    unsafe { libc::kill(pid as i32, signal) };
}

pub fn is_root() -> bool {
    // SAFETY: the call takes nothing.
    unsafe { libc::geteuid() == 0 }
}

pub fn segfault() {
    // SAFETY: none; the fault is the purpose.
    unsafe { std::ptr::without_provenance_mut::<u8>(8).write_volatile(1) };
}

/// Frees a block twice, so that the C library aborts while it holds the allocator's lock.
pub fn free_twice() {
    // SAFETY: none; the fault is the purpose.
    unsafe {
        let (block, _after) =
            (std::hint::black_box(libc::malloc(5000)), std::hint::black_box(libc::malloc(5000)));
        libc::free(block);
        libc::free(std::hint::black_box(block));
    }
}

/// Overwrites the return addresses on the stack and then aborts, as after a stack protector's
/// check.
pub fn smash_the_stack() {
    let mut buffer = [0u8; 16];
    // SAFETY: none; the fault is the purpose.
    unsafe {
        libc::memset(std::hint::black_box(buffer.as_mut_ptr().cast()), 0x41, 512);
        libc::abort();
    }
}

/// Whether a thread of this process is asleep in its SIGSEGV handler. Such a thread blocks SIGSEGV
/// and no other signal.
pub fn is_held_in_a_crash() -> bool {
    let statuses = std::fs::read_dir("/proc/self/task")
        .unwrap()
        .flatten()
        .flat_map(|it| std::fs::read_to_string(it.path().join("status")));
    statuses
        .into_iter()
        .any(|status| status.contains("SigBlk:\t0000000000000400") && status.contains("State:\tS"))
}

pub fn block_signals() {
    let mut all = std::mem::MaybeUninit::uninit();
    // SAFETY: the first call fills the set that the second reads.
    unsafe {
        libc::sigfillset(all.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_BLOCK, all.as_ptr(), std::ptr::null_mut());
    }
}

/// Exits at once with `_exit`, which runs no exit handlers and flushes nothing.
pub fn exit_with(code: i32) {
    // SAFETY: the call takes only an integer.
    unsafe { libc::_exit(code) }
}

pub fn ignore_sigterm() {
    // SAFETY: no handler is installed.
    unsafe { libc::signal(libc::SIGTERM, libc::SIG_IGN) };
}

/// Changes the named piece of process-wide state, so that the worker is unfit for another test.
pub fn disturb(what: &str) {
    // SAFETY: the calls take only integers, and one `rlimit`.
    unsafe {
        match what {
            "alarm" => _ = libc::alarm(600),
            "descriptor" => _ = libc::fcntl(1, libc::F_SETFL, libc::O_NONBLOCK),
            "limit" => {
                _ = libc::setrlimit(
                    libc::RLIMIT_NOFILE,
                    &libc::rlimit { rlim_cur: 50, rlim_max: 50 },
                )
            }
            "signal" => _ = libc::signal(libc::SIGPIPE, libc::SIG_DFL),
            "umask" => _ = libc::umask(0o777),
            _ => panic!("there is no way to disturb {what}"),
        }
    }
}

pub fn close(fd: i32) {
    // SAFETY: none; pulling a descriptor away from its owner is the purpose.
    unsafe { libc::close(fd) };
}

pub fn write(fd: i32, bytes: &[u8]) {
    // SAFETY: the pointer and the length are those of one slice.
    unsafe { libc::write(fd, bytes.as_ptr().cast(), bytes.len()) };
}

/// Returns the number of unread bytes in a pipe.
pub fn unread(fd: i32) -> i32 {
    let mut count = 0;
    // SAFETY: this `ioctl` writes one `int`.
    unsafe { libc::ioctl(fd, libc::FIONREAD, &mut count) };
    count
}

pub fn printf(text: &CStr) {
    // SAFETY: the format takes one string.
    unsafe { libc::printf(c"%s".as_ptr(), text.as_ptr()) };
}

/// Forks, and returns `true` in the child.
pub fn fork() -> bool {
    // SAFETY: the callers' children only sleep or return.
    unsafe { libc::fork() == 0 }
}

/// Runs `body` in a forked child, and returns the child's exit status.
pub fn in_a_fork(body: impl FnOnce()) -> std::process::ExitStatus {
    let mut status = 0;
    // SAFETY: the child runs only `body`, and the parent's call writes one `int`.
    unsafe {
        match libc::fork() {
            0 => {
                body();
                libc::_exit(0)
            }
            child => while libc::waitpid(child, &mut status, 0) < 0 {},
        }
    }
    std::os::unix::process::ExitStatusExt::from_raw(status)
}

/// Installs a handler for `signal` that does nothing, in place of a language runtime's handler.
pub fn handle(signal: i32) {
    extern "C" fn nothing(_: i32) {}
    // SAFETY: the handler does nothing.
    unsafe { libc::signal(signal, nothing as extern "C" fn(i32) as usize) };
}

/// Does what OpenJDK does at startup: installs two signal handlers, and raises the limit on open
/// files.
pub fn start_like_a_jvm() {
    extern "C" fn suspend(_: i32) {
        write(2, b"the runtime's handler has run\n");
    }
    handle(libc::SIGPIPE);
    let mut files = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: the handler only writes, and the other calls take one `rlimit`.
    unsafe {
        libc::signal(JVM_SIGNAL, suspend as extern "C" fn(i32) as usize);
        libc::getrlimit(libc::RLIMIT_NOFILE, &mut files);
        libc::setrlimit(libc::RLIMIT_NOFILE, &libc::rlimit { rlim_cur: files.rlim_max, ..files });
    }
}

/// A signal that OpenJDK handles: `SIGRTMAX - 2` on Linux.
const JVM_SIGNAL: i32 = 62;

/// Makes `command` start its program with an interval timer set, as a sampling profiler does.
pub fn start_under_a_timer(command: &mut std::process::Command) {
    let time = libc::timeval { tv_sec: 600, tv_usec: 0 };
    let timer = libc::itimerval { it_interval: time, it_value: time };
    // SAFETY: the call reads one timer.
    let set = move || unsafe {
        libc::setitimer(libc::ITIMER_REAL, &timer, std::ptr::null_mut());
        Ok(())
    };
    // SAFETY: the closure neither allocates nor locks.
    unsafe { std::os::unix::process::CommandExt::pre_exec(command, set) };
}

/// Sends this thread the real-time signal that [`start_like_a_jvm`] handles.
pub fn signal_the_runtime() {
    // SAFETY: the call takes only an integer.
    unsafe { libc::raise(JVM_SIGNAL) };
}

/// Whether the timer from [`start_under_a_timer`] is still running.
pub fn has_timer() -> bool {
    // SAFETY: all zeros is a valid timer, and the call only writes it.
    unsafe {
        let mut timer: libc::itimerval = std::mem::zeroed();
        libc::getitimer(libc::ITIMER_REAL, &mut timer);
        timer.it_value.tv_sec > 0
    }
}

/// A global allocator that counts allocations and deallocations.
pub struct CountingAllocator(pub std::sync::atomic::AtomicUsize);

// SAFETY: each call is passed on to the system's allocator.
unsafe impl GlobalAlloc for CountingAllocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        self.0.fetch_add(1, SeqCst);
        // SAFETY: the caller's promises are the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        self.0.fetch_add(1, SeqCst);
        // SAFETY: the caller's promises are the same.
        unsafe { System.dealloc(block, layout) }
    }
}

pub fn set_variable(name: &str) {
    // SAFETY: no other thread of the worker reads the environment.
    unsafe { std::env::set_var(name, "1") };
}

pub fn at_exit(handler: extern "C" fn()) {
    // SAFETY: the handler lives as long as the process.
    unsafe { libc::atexit(handler) };
}

pub fn read_freed_memory() {
    // SAFETY: none; a memory checker is to find it.
    unsafe {
        let block = libc::malloc(64).cast::<u8>();
        libc::free(block.cast());
        std::hint::black_box(block.add(32).read_volatile());
    }
}

/// Makes file permissions apply to the program that `command` starts, even if it runs as root.
#[cfg(target_os = "linux")]
pub fn obey_permissions(command: &mut std::process::Command) {
    const CAP_DAC_OVERRIDE: libc::c_ulong = 1;
    // SAFETY: the call takes only integers. It fails for users other than root, to whom permissions
    // apply anyway.
    let drop_override = || unsafe {
        libc::prctl(libc::PR_CAPBSET_DROP, CAP_DAC_OVERRIDE);
        Ok(())
    };
    // SAFETY: the closure neither allocates nor locks.
    unsafe { std::os::unix::process::CommandExt::pre_exec(command, drop_override) };
}

//! Takes stack traces of this process's threads on Linux, without a debugger.
//!
//! Nothing that allocates or locks may run in the thread that crashed or hangs. So its signal
//! handler only publishes a pointer to its saved registers (the `ucontext_t`), and waits. A healthy
//! thread then raises a signal for itself, and swaps those registers in for its own saved ones
//! while it takes a backtrace. The unwinder follows them onto the other thread's stack.

use std::backtrace::Backtrace;
use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::mem::MaybeUninit;
use std::ptr::null_mut;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicPtr};
use std::sync::{Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};
use std::{fs, thread};

use libc::{
    SA_ONSTACK, SA_SIGINFO, SIG_DFL, SIGABRT, SIGBUS, SIGSEGV, SIGTRAP, siginfo_t, ucontext_t,
};

use crate::sys::Trace;
use crate::sys::system::procfs;
use crate::sys::system::signals::action;

const CRASHES: [c_int; 6] = [SIGSEGV, SIGBUS, libc::SIGILL, libc::SIGFPE, SIGABRT, SIGTRAP];

/// How long a thread waits in its signal handler. The wait is limited, because the thread that
/// reads the stack may need a lock that the waiting thread holds.
const HOLD_LIMIT: Duration = Duration::from_secs(4);
/// How long to wait for a thread to enter its signal handler. A thread that is blocked in a driver
/// may never do so.
const ANSWER_LIMIT: Duration = Duration::from_millis(250);

type Handler = extern "C" fn(c_int, *mut siginfo_t, *mut c_void);

/// A thread's kernel id.
#[derive(Clone, Copy, PartialEq)]
pub struct Thread(c_int);

/// A thread's start time, for ordering threads: the kernel's clock tick, with the thread id to
/// break ties.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub struct ThreadStartTime(u64, c_int);

impl ThreadStartTime {
    /// Returns a time that sorts after the threads created before `caller`, and before every thread
    /// that `caller` creates from now on.
    pub fn now(caller: Thread) -> Self {
        let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        // SAFETY: `clock_gettime` writes one `timespec`.
        unsafe { libc::clock_gettime(libc::CLOCK_BOOTTIME, &mut time) };
        // SAFETY: `sysconf` takes only an integer. rustix would instead read the kernel's auxiliary
        // vector, which crashes under valgrind.
        let ticks = unsafe { libc::sysconf(libc::_SC_CLK_TCK) } as u64;
        Self(time.tv_sec as u64 * ticks + time.tv_nsec as u64 * ticks / 1_000_000_000, caller.0)
    }
}

/// A slot in which one thread at a time waits in its signal handler, while another thread inspects
/// it.
struct Hold {
    thread: AtomicI32,
    context: AtomicPtr<ucontext_t>,
    /// Cleared when the context is no longer needed, which releases the waiting thread.
    is_needed: AtomicBool,
    is_unwinding: AtomicBool,
}

/// Holds the first thread that crashed.
static CRASHED: Hold = Hold::new();
/// Holds a running thread that [`Thread::visit`] has interrupted.
static VISITED: Hold = Hold::new();
/// The id of the thread that is exiting the process, or 0.
static EXITING: AtomicI32 = AtomicI32::new(0);
/// The id of the thread that is reading another thread's stack, or 0.
static READING: AtomicI32 = AtomicI32::new(0);

/// The id of the process that installed the crash handlers, and the handlers that were there
/// before. The id lets a forked child see that no thread will report its crash.
static WATCH: OnceLock<(u32, [libc::sighandler_t; CRASHES.len()])> = OnceLock::new();

impl Hold {
    const fn new() -> Self {
        Self {
            thread: AtomicI32::new(0),
            context: AtomicPtr::new(null_mut()),
            is_needed: AtomicBool::new(true),
            is_unwinding: AtomicBool::new(false),
        }
    }

    /// Publishes the calling thread's `context`, and waits until it is released or time runs out.
    fn enter(&self, context: *mut c_void) {
        self.is_unwinding.store(thread::panicking(), SeqCst);
        self.context.store(context.cast(), SeqCst);
        wait_until(HOLD_LIMIT, || !self.is_needed.load(SeqCst));
        // If another thread has taken the context, it is still reading this stack. Give it more
        // time.
        if self.context.swap(null_mut(), SeqCst).is_null() {
            wait_until(HOLD_LIMIT, || !self.is_needed.load(SeqCst));
        }
    }

    fn take(&self) -> Option<*mut ucontext_t> {
        Some(self.context.swap(null_mut(), SeqCst)).filter(|context| !context.is_null())
    }
}

/// Polls `is_done` for up to `limit`, and returns whether it became true. This only reads the clock
/// and sleeps, so a signal handler may call it.
fn wait_until(limit: Duration, mut is_done: impl FnMut() -> bool) -> bool {
    let start = Instant::now();
    while start.elapsed() < limit {
        if is_done() {
            return true;
        }
        thread::sleep(Duration::from_micros(500));
    }
    false
}

fn install(signal: c_int, handler: Handler, flags: c_int) {
    // SAFETY: all zeros is a valid action, and each of our handlers is safe where its signal can
    // come.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        (action.sa_sigaction, action.sa_flags) = (handler as usize, flags | SA_SIGINFO);
        libc::sigaction(signal, &action, null_mut());
    }
}

/// Installs `handler` on a real-time signal that nothing else in the process handles, and returns
/// that signal. A fixed number would not do: OpenJDK, for one, uses such a signal.
fn install_on_spare_signal(handler: Handler, flags: c_int) -> Option<c_int> {
    let is_spare =
        |&signal: &c_int| [SIG_DFL, handler as usize].contains(&action(signal).sa_sigaction);
    // Leave out `SIGRTMAX`, which valgrind and QEMU reserve for themselves.
    let signal = (libc::SIGRTMIN()..libc::SIGRTMAX()).rev().find(is_spare)?;
    install(signal, handler, flags);
    Some(signal)
}

/// Returns whether `action` looks like the Rust standard library's stack overflow handler.
fn is_std_overflow_handler(signal: c_int, action: &libc::sigaction) -> bool {
    let others = libc::SA_RESETHAND | libc::SA_NODEFER | libc::SA_RESTART;
    matches!(signal, SIGSEGV | SIGBUS)
        && action.sa_sigaction != libc::SIG_IGN
        && action.sa_flags & (SA_SIGINFO | SA_ONSTACK | others) == SA_SIGINFO | SA_ONSTACK
}

/// Installs handlers that make a crashing thread wait for [`report_crash`], and then die as it
/// would have. A signal that a library already handles is left alone, because language runtimes use
/// some faults in normal operation.
pub fn watch_for_crashes() {
    let watch = |signal| {
        let earlier = action(signal);
        if earlier.sa_sigaction == SIG_DFL || is_std_overflow_handler(signal, &earlier) {
            install(signal, on_crash, SA_ONSTACK);
        }
        earlier.sa_sigaction
    };
    WATCH.get_or_init(|| (std::process::id(), CRASHES.map(watch)));
}

extern "C" fn on_crash(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
    // Some libraries, such as signal-hook, chain to the handler that they replaced. The signal is
    // then theirs, and not a crash.
    if matches!(signal, SIGABRT | SIGTRAP)
        && action(signal).sa_sigaction != on_crash as Handler as usize
    {
        return;
    }
    let watch = WATCH.get();
    if watch.is_some_and(|&(process, _)| process == std::process::id()) {
        hold_for_report(context);
    }
    let earlier =
        watch.zip(CRASHES.iter().position(|&it| it == signal)).map(|((_, all), at)| all[at]);
    // SAFETY: the only handler that we replace is an `SA_SIGINFO` one, which has the type
    // `Handler`. The other calls take only integers.
    unsafe {
        match earlier {
            Some(SIG_DFL) | None => {
                libc::signal(signal, SIG_DFL);
                libc::raise(signal);
            }
            Some(handler) => std::mem::transmute::<usize, Handler>(handler)(signal, info, context),
        }
    }
}

fn hold_for_report(context: *mut c_void) {
    let own = Thread::current().0;
    if READING.load(SeqCst) == own {
        // We crashed while reading a corrupt stack. Release that stack's thread and wait, so that
        // the process dies of the original signal.
        CRASHED.is_needed.store(false, SeqCst);
        return thread::sleep(HOLD_LIMIT);
    }
    if CRASHED.thread.compare_exchange(0, own, SeqCst, SeqCst).is_ok() {
        // Do not wait while another thread is exiting, or the process could exit with success.
        if [0, own].contains(&EXITING.load(SeqCst)) {
            CRASHED.enter(context);
        }
        CRASHED.is_needed.store(false, SeqCst);
    }
    // A second thread that crashes must wait too, or it would end the process before the first
    // crash is reported.
    wait_until(HOLD_LIMIT, || !CRASHED.is_needed.load(SeqCst));
}

/// Marks the calling thread as exiting. From now on, a crash of any other thread ends the process
/// at once.
pub fn prepare_to_exit() {
    EXITING.store(Thread::current().0, SeqCst);
    wait_out_a_crash();
}

/// Blocks while a crash is being reported. The other threads keep running during that time, and
/// must not report a pass.
///
/// Returns at once if no thread has crashed. After a crash it returns only if another signal
/// handler has kept the process alive.
pub fn wait_out_a_crash() {
    static HAS_SURVIVED: AtomicBool = AtomicBool::new(false);
    if CRASHED.thread.load(SeqCst) != 0 && !HAS_SURVIVED.load(SeqCst) {
        wait_until(2 * HOLD_LIMIT, || !CRASHED.is_needed.load(SeqCst));
        thread::sleep(HOLD_LIMIT);
        HAS_SURVIVED.store(true, SeqCst);
    }
}

/// If a thread has crashed, passes it to `name` and its stack trace to `report`, and then lets it
/// die. `name` is called first, because reading a corrupt stack can end the process.
pub fn report_crash(name: impl FnOnce(Thread), report: impl FnOnce(Trace)) {
    if let Some(context) = CRASHED.take() {
        let thread = Thread(CRASHED.thread.load(SeqCst));
        name(thread);
        report(thread.trace(Some(backtrace_from(context))));
        CRASHED.is_needed.store(false, SeqCst);
    }
}

/// Returns the stack traces of all threads but the calling one. A thread that does not respond, or
/// is not reached within `limit`, gets no backtrace.
pub fn other_stacks(limit: Duration) -> Vec<Trace> {
    let names = fs::read_dir("/proc/self/task").into_iter().flatten().flatten();
    let threads = names.filter_map(|entry| Some(Thread(entry.file_name().to_str()?.parse().ok()?)));
    let start = Instant::now();
    let trace = |thread: Thread| {
        thread.trace((start.elapsed() < limit).then(|| thread.visit(backtrace_from)).flatten())
    };
    threads.filter(|&thread| thread != Thread::current()).map(trace).collect()
}

impl Thread {
    pub fn current() -> Self {
        // SAFETY: `gettid` takes no arguments, and cannot fail.
        Self(unsafe { libc::syscall(libc::SYS_gettid) } as c_int)
    }

    pub fn birth(self) -> Option<ThreadStartTime> {
        // `starttime` is field 22 of proc_pid_stat(5), and field 3 is the first after the name.
        let stat = procfs::read(self.directory(), "stat")?;
        Some(ThreadStartTime(
            stat.rsplit_once(") ")?.1.split(' ').nth(22 - 3)?.parse().ok()?,
            self.0,
        ))
    }

    /// Returns whether the thread is unwinding from a panic. Only the thread itself can tell, so
    /// this interrupts it with a signal.
    pub fn is_unwinding(self) -> bool {
        self.visit(|_| VISITED.is_unwinding.load(SeqCst)) == Some(true)
    }

    /// Returns the thread's directory, relative to `/proc`.
    fn directory(self) -> String {
        format!("self/task/{}", self.0)
    }

    fn trace(self, backtrace: Option<Backtrace>) -> Trace {
        let name = procfs::read(self.directory(), "comm").unwrap_or_default();
        Trace { thread: self, name: name.trim_end().to_owned(), backtrace }
    }

    fn signal(self, signal: c_int) -> bool {
        // SAFETY: `tgkill` takes only integers, and reaches only threads of this process.
        unsafe { libc::syscall(libc::SYS_tgkill, std::process::id(), self.0, signal) == 0 }
    }

    fn blocks(self, signal: c_int) -> bool {
        let mask = procfs::field(self.directory(), "status", "SigBlk:");
        let mask = mask.and_then(|mask| u128::from_str_radix(&mask, 16).ok());
        mask.is_some_and(|mask| mask >> (signal - 1) & 1 == 1)
    }

    /// Interrupts the thread and holds it in a signal handler, while `look` inspects its saved
    /// registers. Returns `None` if the thread does not respond.
    fn visit<T>(self, look: impl FnOnce(*mut ucontext_t) -> T) -> Option<T> {
        extern "C" fn on_visit(_: c_int, _: *mut siginfo_t, context: *mut c_void) {
            // The signal may come long after we have stopped waiting for it.
            if VISITED.thread.compare_exchange(Thread::current().0, -1, SeqCst, SeqCst).is_ok() {
                // SAFETY: the address is that of this thread's own `errno`.
                let errno = unsafe { *libc::__errno_location() };
                VISITED.enter(context);
                VISITED.thread.store(0, SeqCst);
                // SAFETY: as above.
                unsafe { *libc::__errno_location() = errno };
            }
        }
        static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
        let _alone = ONE_AT_A_TIME.lock().unwrap_or_else(PoisonError::into_inner);
        let signal = install_on_spare_signal(on_visit, SA_ONSTACK | libc::SA_RESTART)?;
        VISITED.is_needed.store(true, SeqCst);
        VISITED.thread.store(self.0, SeqCst);
        if !self.blocks(signal) && self.signal(signal) {
            wait_until(ANSWER_LIMIT, || !VISITED.context.load(SeqCst).is_null());
        }
        let seen = VISITED.take().map(look);
        VISITED.is_needed.store(false, SeqCst);
        if VISITED.thread.compare_exchange(self.0, 0, SeqCst, SeqCst).is_err() {
            wait_until(HOLD_LIMIT, || VISITED.thread.load(SeqCst) == 0);
        }
        seen
    }
}

thread_local! {
    /// The other thread's context, passed from `backtrace_from` to `on_own_signal`.
    static BORROWED: Cell<*mut ucontext_t> = const { Cell::new(null_mut()) };
    /// The backtrace, passed back from `on_own_signal`.
    static TAKEN: Cell<Option<Backtrace>> = const { Cell::new(None) };
}

/// The name of the last frame that belongs to taking the backtrace. The inspected thread's frames
/// follow it.
pub const LAST_OWN_FRAME: &str = "stacks::on_own_signal";

#[inline(never)]
extern "C" fn on_own_signal(_: c_int, _: *mut siginfo_t, own: *mut c_void) {
    let (own, borrowed) = (own.cast::<ucontext_t>(), BORROWED.replace(null_mut()));
    if !borrowed.is_null() {
        // SAFETY: both contexts live until their handlers return, and ours is restored before this
        // one does. The signal interrupted nothing but `backtrace_from`, so allocating is safe.
        unsafe {
            let saved = (&raw const (*own).uc_mcontext).read_volatile();
            (&raw mut (*own).uc_mcontext).write_volatile((*borrowed).uc_mcontext);
            TAKEN.set(Some(Backtrace::force_capture()));
            (&raw mut (*own).uc_mcontext).write_volatile(saved);
        }
    }
}

/// Takes a backtrace that starts at the saved registers of another, waiting thread.
fn backtrace_from(context: *mut ucontext_t) -> Backtrace {
    let Some(signal) = install_on_spare_signal(on_own_signal, 0) else {
        return Backtrace::disabled();
    };
    BORROWED.set(context);
    READING.store(Thread::current().0, SeqCst);
    let [mut open, mut earlier] = [MaybeUninit::<libc::sigset_t>::uninit(); 2];
    // SAFETY: each set is filled before it is read.
    unsafe {
        libc::sigemptyset(open.as_mut_ptr());
        for signal in [signal, SIGSEGV, SIGBUS] {
            libc::sigaddset(open.as_mut_ptr(), signal);
        }
        libc::pthread_sigmask(libc::SIG_UNBLOCK, open.as_ptr(), earlier.as_mut_ptr());
        libc::raise(signal);
        libc::pthread_sigmask(libc::SIG_SETMASK, earlier.as_ptr(), null_mut());
    }
    READING.store(0, SeqCst);
    TAKEN.take().unwrap_or(Backtrace::disabled())
}

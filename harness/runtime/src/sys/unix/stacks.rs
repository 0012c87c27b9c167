//! The stacks of this process's threads, without a debugger.
//!
//! Nothing that allocates or locks may run in the thread that crashed or hangs, so its signal handler only
//! shows where its registers were saved, and waits. A healthy thread then raises a signal for itself, and puts
//! those registers in place of its own saved ones while it takes a backtrace. The unwinder follows them
//! onto the other stack.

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

/// How long a thread waits in its handler. The healthy one may need a lock that it holds.
const HOLD_LIMIT: Duration = Duration::from_secs(4);
/// How long a thread has to take a signal. One that is in a driver may never do so.
const ANSWER_LIMIT: Duration = Duration::from_millis(250);

type Handler = extern "C" fn(c_int, *mut siginfo_t, *mut c_void);

#[derive(Clone, Copy, PartialEq)]
pub struct Thread(c_int);

/// Orders threads by when they were made: by the kernel's clock tick, and within one by their ids.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub struct Birth(u64, c_int);

impl Birth {
    /// After the threads that were made before `caller`, and before all that it will make.
    pub fn now(caller: Thread) -> Self {
        let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        // SAFETY: it writes one `timespec`.
        unsafe { libc::clock_gettime(libc::CLOCK_BOOTTIME, &mut time) };
        // SAFETY: it takes only an integer. rustix would read the kernel's own vector, which crashes under valgrind.
        let ticks = unsafe { libc::sysconf(libc::_SC_CLK_TCK) } as u64;
        Self(time.tv_sec as u64 * ticks + time.tv_nsec as u64 * ticks / 1_000_000_000, caller.0)
    }
}

/// Where one thread at a time waits in a handler.
struct Hold {
    thread: AtomicI32,
    context: AtomicPtr<ucontext_t>,
    /// Set until the context is no longer needed.
    is_needed: AtomicBool,
    is_unwinding: AtomicBool,
}

static CRASHED: Hold = Hold::new();
static VISITED: Hold = Hold::new();
/// The thread that ends the process, once one does.
static EXITING: AtomicI32 = AtomicI32::new(0);
/// The thread that reads another's stack, while it does.
static READING: AtomicI32 = AtomicI32::new(0);

/// The process that watches, which the child of a `fork` is not; and the handlers that it has found.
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

    fn enter(&self, context: *mut c_void) {
        self.is_unwinding.store(thread::panicking(), SeqCst);
        self.context.store(context.cast(), SeqCst);
        within(HOLD_LIMIT, || !self.is_needed.load(SeqCst));
        // Whoever has taken the context is reading this stack, and must finish first.
        if self.context.swap(null_mut(), SeqCst).is_null() {
            within(HOLD_LIMIT, || !self.is_needed.load(SeqCst));
        }
    }

    fn take(&self) -> Option<*mut ucontext_t> {
        Some(self.context.swap(null_mut(), SeqCst)).filter(|context| !context.is_null())
    }
}

/// Safe in a handler, as it only reads the clock and sleeps.
fn within(limit: Duration, mut is_done: impl FnMut() -> bool) -> bool {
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
    // SAFETY: all zeros is a valid action, and each of our handlers is safe where its signal can come.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        (action.sa_sigaction, action.sa_flags) = (handler as usize, flags | SA_SIGINFO);
        libc::sigaction(signal, &action, null_mut());
    }
}

/// Gives `handler` a real-time signal that nothing else in the process handles. OpenJDK, for one, has such a signal.
fn install_on_spare_signal(handler: Handler, flags: c_int) -> Option<c_int> {
    let is_spare =
        |&signal: &c_int| [SIG_DFL, handler as usize].contains(&action(signal).sa_sigaction);
    // valgrind and QEMU keep the last for themselves.
    let signal = (libc::SIGRTMIN()..libc::SIGRTMAX()).rev().find(is_spare)?;
    install(signal, handler, flags);
    Some(signal)
}

/// Whether it looks like the standard library's, which names a stack overflow.
fn is_rusts(signal: c_int, action: &libc::sigaction) -> bool {
    let others = libc::SA_RESETHAND | libc::SA_NODEFER | libc::SA_RESTART;
    matches!(signal, SIGSEGV | SIGBUS)
        && action.sa_sigaction != libc::SIG_IGN
        && action.sa_flags & (SA_SIGINFO | SA_ONSTACK | others) == SA_SIGINFO | SA_ONSTACK
}

/// From now on a thread that crashes waits for [`report_crash`], and then dies as it would have. A signal that a
/// library has taken stays its own: to a runtime, a fault may be no crash.
pub fn watch_for_crashes() {
    let watch = |signal| {
        let earlier = action(signal);
        if earlier.sa_sigaction == SIG_DFL || is_rusts(signal, &earlier) {
            install(signal, on_crash, SA_ONSTACK);
        }
        earlier.sa_sigaction
    };
    WATCH.get_or_init(|| (std::process::id(), CRASHES.map(watch)));
}

extern "C" fn on_crash(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
    // Some libraries, such as signal-hook, call the handler that they have replaced for each signal.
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
    // SAFETY: we have replaced no handler of another form. The other calls take only integers.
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
        // The other stack is smashed. Its thread's signal is the true cause, so that goes first.
        CRASHED.is_needed.store(false, SeqCst);
        return thread::sleep(HOLD_LIMIT);
    }
    if CRASHED.thread.compare_exchange(0, own, SeqCst, SeqCst).is_ok() {
        // Held, it would let another thread exit with success.
        if [0, own].contains(&EXITING.load(SeqCst)) {
            CRASHED.enter(context);
        }
        CRASHED.is_needed.store(false, SeqCst);
    }
    // Or a second thread's crash would end the process before the first is reported.
    within(HOLD_LIMIT, || !CRASHED.is_needed.load(SeqCst));
}

/// From now on, a crash of any other thread ends the process at once.
pub fn prepare_to_exit() {
    EXITING.store(Thread::current().0, SeqCst);
    wait_out_a_crash();
}

/// While a thread that has crashed is held, the others run on, and must not be heard to pass. This returns at once
/// unless one has crashed, and then only if another handler has let the process live.
pub fn wait_out_a_crash() {
    static HAS_SURVIVED: AtomicBool = AtomicBool::new(false);
    if CRASHED.thread.load(SeqCst) != 0 && !HAS_SURVIVED.load(SeqCst) {
        within(2 * HOLD_LIMIT, || !CRASHED.is_needed.load(SeqCst));
        thread::sleep(HOLD_LIMIT);
        HAS_SURVIVED.store(true, SeqCst);
    }
}

/// If a thread has crashed, gives it to `name` and its stack to `report`, and then lets it die. Reading a smashed
/// stack can end the process, so `name` comes first.
pub fn report_crash(name: impl FnOnce(Thread), report: impl FnOnce(Trace)) {
    if let Some(context) = CRASHED.take() {
        let thread = Thread(CRASHED.thread.load(SeqCst));
        name(thread);
        report(thread.trace(Some(backtrace_from(context))));
        CRASHED.is_needed.store(false, SeqCst);
    }
}

/// Those of all threads but the calling one, as far as they answer within the time.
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
        // SAFETY: it takes nothing, and cannot fail.
        Self(unsafe { libc::syscall(libc::SYS_gettid) } as c_int)
    }

    pub fn birth(self) -> Option<Birth> {
        // `starttime` is field 22 of proc_pid_stat(5), and the third is the first after the name.
        let stat = procfs::read(self.directory(), "stat")?;
        Some(Birth(stat.rsplit_once(") ")?.1.split(' ').nth(22 - 3)?.parse().ok()?, self.0))
    }

    /// Only a thread itself can tell this, so it is interrupted.
    pub fn is_unwinding(self) -> bool {
        self.visit(|_| VISITED.is_unwinding.load(SeqCst)) == Some(true)
    }

    /// Within `/proc`.
    fn directory(self) -> String {
        format!("self/task/{}", self.0)
    }

    fn trace(self, backtrace: Option<Backtrace>) -> Trace {
        let name = procfs::read(self.directory(), "comm").unwrap_or_default();
        Trace { thread: self, name: name.trim_end().to_owned(), backtrace }
    }

    fn signal(self, signal: c_int) -> bool {
        // SAFETY: it takes only integers, and reaches only threads of this process.
        unsafe { libc::syscall(libc::SYS_tgkill, std::process::id(), self.0, signal) == 0 }
    }

    fn blocks(self, signal: c_int) -> bool {
        let mask = procfs::field(self.directory(), "status", "SigBlk:");
        let mask = mask.and_then(|mask| u128::from_str_radix(&mask, 16).ok());
        mask.is_some_and(|mask| mask >> (signal - 1) & 1 == 1)
    }

    /// Holds the thread in a handler while `look` runs.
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
            within(ANSWER_LIMIT, || !VISITED.context.load(SeqCst).is_null());
        }
        let seen = VISITED.take().map(look);
        VISITED.is_needed.store(false, SeqCst);
        if VISITED.thread.compare_exchange(self.0, 0, SeqCst, SeqCst).is_err() {
            within(HOLD_LIMIT, || VISITED.thread.load(SeqCst) == 0);
        }
        seen
    }
}

thread_local! {
    static BORROWED: Cell<*mut ucontext_t> = const { Cell::new(null_mut()) };
    static TAKEN: Cell<Option<Backtrace>> = const { Cell::new(None) };
}

/// The frames up to this function's are ours.
pub const LAST_OWN_FRAME: &str = "stacks::on_own_signal";

#[inline(never)]
extern "C" fn on_own_signal(_: c_int, _: *mut siginfo_t, own: *mut c_void) {
    let (own, borrowed) = (own.cast::<ucontext_t>(), BORROWED.replace(null_mut()));
    if !borrowed.is_null() {
        // SAFETY: both contexts live until their handlers return, and ours is whole again before then. This
        // signal has interrupted nothing but `backtrace_from`, so allocating is safe.
        unsafe {
            let saved = (&raw const (*own).uc_mcontext).read_volatile();
            (&raw mut (*own).uc_mcontext).write_volatile((*borrowed).uc_mcontext);
            TAKEN.set(Some(Backtrace::force_capture()));
            (&raw mut (*own).uc_mcontext).write_volatile(saved);
        }
    }
}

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

//! Copies a child process's output into the test's own, with a bound on its size. The start is
//! shown as it arrives. The end is held back until the child has exited or the test times out, and
//! the middle is dropped.

use std::io::{self, Write};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

/// How many bytes are shown at each end of a stream.
pub const END: usize = 32 << 10;

/// Every live [`Echo`], so that a timeout can show the output that they hold back.
static RUNNING: Mutex<Vec<Weak<Mutex<EchoState>>>> = Mutex::new(Vec::new());

/// Copies two streams of a child process to our stderr, each under a heading with its name.
/// Dropping it shows the output that was held back.
pub struct Echo(Arc<Mutex<EchoState>>);

struct EchoState {
    streams: [Stream; 2],
    /// The name of the stream that was shown last.
    current: Option<&'static str>,
    is_mid_line: bool,
}

#[derive(Default)]
struct Stream {
    name: &'static str,
    shown: usize,
    /// The bytes held back. The buffer grows to twice `END` before it is trimmed, so that each byte
    /// is moved only once.
    tail: Vec<u8>,
    cut: usize,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Writes to stderr, and ignores errors: a test that has closed its stderr should not fail a
/// command.
pub fn say(bytes: impl AsRef<[u8]>) {
    let _ = io::stderr().write_all(bytes.as_ref());
}

impl Echo {
    pub fn new(names: [&'static str; 2]) -> Self {
        let streams = names.map(|name| Stream { name, ..Stream::default() });
        let state = Arc::new(Mutex::new(EchoState { streams, current: None, is_mid_line: false }));
        let mut running = lock(&RUNNING);
        running.retain(|other| other.strong_count() > 0);
        running.push(Arc::downgrade(&state));
        Self(state)
    }

    pub fn push(&self, stream: usize, bytes: &[u8]) {
        let mut state = lock(&self.0);
        let own = &mut state.streams[stream];
        let (now, later) = bytes.split_at(bytes.len().min(END - own.shown));
        own.shown += now.len();
        own.tail.extend_from_slice(later);
        if own.tail.len() > 2 * END {
            own.cut_tail();
        }
        let name = own.name;
        state.show(name, now);
    }
}

impl Drop for Echo {
    fn drop(&mut self) {
        lock(&self.0).show_ends();
    }
}

/// Shows the held-back output of all running children, before the test is killed.
pub(super) fn show_ends() {
    let running = Vec::from_iter(lock(&RUNNING).iter().filter_map(Weak::upgrade));
    running.iter().for_each(|state| lock(state).show_ends());
}

impl Stream {
    fn cut_tail(&mut self) {
        self.cut += self.tail.drain(..self.tail.len().saturating_sub(END)).len();
    }
}

impl EchoState {
    fn show(&mut self, name: &'static str, bytes: &[u8]) {
        if let Some(&last) = bytes.last() {
            if self.current.replace(name) != Some(name) {
                self.end_line();
                say(format!("--- {name} ---\n"));
            }
            say(bytes);
            self.is_mid_line = last != b'\n';
        }
    }

    fn end_line(&mut self) {
        if std::mem::take(&mut self.is_mid_line) {
            say("\n");
        }
    }

    fn show_ends(&mut self) {
        for position in 0..self.streams.len() {
            let stream = &mut self.streams[position];
            stream.cut_tail();
            let (name, tail, cut) =
                (stream.name, std::mem::take(&mut stream.tail), std::mem::take(&mut stream.cut));
            if cut > 0 {
                self.show(name, format!("\n[... {cut} bytes of output cut ...]\n").as_bytes());
            }
            self.show(name, &tail);
        }
        self.end_line();
    }
}

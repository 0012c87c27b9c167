//! A child's output as a part of the test's own. Its start is shown as it comes. Its end is held back until the
//! child has ended, or the test's time is up.

use std::io::{self, Write};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

/// How much of each end of a stream is shown.
pub const END: usize = 32 << 10;

static RUNNING: Mutex<Vec<Weak<Mutex<State>>>> = Mutex::new(Vec::new());

pub struct Echo(Arc<Mutex<State>>);

struct State {
    streams: [Stream; 2],
    /// The one that was shown last.
    current: Option<&'static str>,
    is_mid_line: bool,
}

#[derive(Default)]
struct Stream {
    name: &'static str,
    shown: usize,
    /// Grows to twice its limit before it is cut back, so that each byte is moved once.
    tail: Vec<u8>,
    cut: usize,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A test may have closed its standard error, and that is no fault of the command's.
pub fn say(bytes: impl AsRef<[u8]>) {
    let _ = io::stderr().write_all(bytes.as_ref());
}

impl Echo {
    pub fn new(names: [&'static str; 2]) -> Self {
        let streams = names.map(|name| Stream { name, ..Stream::default() });
        let state = Arc::new(Mutex::new(State { streams, current: None, is_mid_line: false }));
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

/// For a test that is about to be ended.
pub(super) fn show_ends() {
    let running = Vec::from_iter(lock(&RUNNING).iter().filter_map(Weak::upgrade));
    running.iter().for_each(|state| lock(state).show_ends());
}

impl Stream {
    fn cut_tail(&mut self) {
        self.cut += self.tail.drain(..self.tail.len().saturating_sub(END)).len();
    }
}

impl State {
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

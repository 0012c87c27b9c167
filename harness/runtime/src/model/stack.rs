//! Panics and stack traces of failed tests. Journals store [`Panic`] and [`Frame`].

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Panic {
    pub message: String,
    /// The location as `file:line:column`, or `None` if the test replaced the panic hook.
    #[serde(default)]
    pub place: Option<String>,
}

impl Panic {
    /// Records a panic, truncating a long message. The test's output still has the full text.
    pub fn new(message: &str, place: Option<String>) -> Self {
        Self { message: crate::text::shortened(message, 2000).into_owned(), place }
    }
}

impl fmt::Display for Panic {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.place {
            Some(place) => write!(f, "panicked at {place}: {}", self.message),
            None => write!(f, "panicked: {}", self.message),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Frame {
    pub function: String,
    #[serde(default)]
    pub place: Option<String>,
}

impl Frame {
    /// Returns whether the frame belongs to the standard library, the C library or hwtest, and so
    /// says little about the cause.
    fn is_runtime(&self) -> bool {
        const STARTS: &str =
            "std:: core:: alloc:: hwtest:: hwtest_runtime:: rustix:: _ unknown pthread_ futex";
        const NAMES: &str = "abort raise gsignal syscall poll ppoll read pause sleep usleep nanosleep \
                             clock_nanosleep sched_yield free cfree malloc malloc_printerr";
        let name = self.function.trim_start_matches(['<', '&']);
        STARTS.split(' ').any(|start| name.starts_with(start))
            || NAMES.split(' ').any(|known| name == known)
            || self
                .place
                .as_ref()
                .is_some_and(|place| place.starts_with("/rustc/") || place.contains("sysdeps/"))
    }
}

impl fmt::Display for Frame {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.function)?;
        self.place.iter().try_for_each(|place| write!(f, " at {place}"))
    }
}

/// The stack trace of one thread, or of several threads whose traces are equal.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stack {
    pub rank: Option<u32>,
    /// The names of all threads that have this same stack.
    pub threads: Vec<String>,
    /// The frames, innermost first. Empty if the thread did not respond to our signal.
    pub frames: Vec<Frame>,
    /// How many outer frames are left out.
    pub cut: usize,
}

impl Stack {
    /// Returns the innermost frame of the user's code.
    pub fn top(&self) -> Option<&Frame> {
        self.frames.iter().find(|frame| !frame.is_runtime())
    }
}

impl fmt::Display for Stack {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let names = Vec::from_iter(self.threads.iter().map(|name| format!("'{name}'")));
        let plural = if names.len() == 1 { "" } else { "s" };
        write!(f, "stack of thread{plural} {}", crate::text::some_of(&names))?;
        self.rank.iter().try_for_each(|rank| write!(f, " on rank {rank}"))?;
        writeln!(
            f,
            ":{}",
            if self.frames.is_empty() { " unknown, as it takes no signal" } else { "" }
        )?;
        for (number, Frame { function, place }) in self.frames.iter().enumerate() {
            writeln!(f, "{number:4}: {function}")?;
            place.iter().try_for_each(|place| writeln!(f, "             at {place}"))?;
        }
        if self.cut > 0 {
            writeln!(f, "      and {} more", crate::text::count(self.cut, "frame"))?;
        }
        Ok(())
    }
}

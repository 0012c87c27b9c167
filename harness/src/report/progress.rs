//! The status line on a terminal: how far the run is, and which tests are running.

use std::time::Instant;

use super::{Console, Summary};
use crate::model::Event;
use crate::sys;

pub(super) struct Progress {
    total: usize,
    start: Instant,
    running: Vec<String>,
}

impl Progress {
    pub(super) fn new(total: usize) -> Self {
        Self { total, start: Instant::now(), running: Vec::new() }
    }

    pub(super) fn event(&mut self, event: &Event, summary: &Summary, console: &mut Console) {
        match event {
            Event::Started(instance) => self.running.push(instance.name().to_owned()),
            Event::Finished(instance, _) => self.running.retain(|name| *name != instance.name()),
            Event::Tick => console.set_status(self.line(summary)),
            _ => {}
        }
    }

    fn line(&self, summary: &Summary) -> String {
        let mut line =
            format!("[{}/{}] {}s", summary.finished(), self.total, self.start.elapsed().as_secs());
        if summary.failed > 0 {
            line += &format!(", {} failed", summary.failed);
        }
        if !self.running.is_empty() {
            line += &format!(", running: {}", self.running.join(", "));
        }
        // A line that wraps cannot be erased. Any character outside ASCII may be two columns wide.
        let mut room = sys::terminal_width().unwrap_or(80) - 1;
        let fits = |c: &char| {
            room.checked_sub(if c.is_ascii() { 1 } else { 2 }).map(|left| room = left).is_some()
        };
        line.chars().take_while(fits).collect()
    }
}

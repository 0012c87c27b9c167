//! The terminal's status line: tests finished, estimated time left, and which test runs on which
//! GPU.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::{Console, ReportContext, Summary};
use crate::model::{Event, Instance};
use crate::sys;

pub(super) struct StatusLine<'a> {
    run: ReportContext<'a>,
    start: Instant,
    /// The estimated duration of all jobs.
    total: Duration,
    /// The estimated duration of the jobs that have run.
    done: Duration,
    running: Vec<ShownTest>,
}

struct ShownTest {
    instance: Arc<Instance>,
    since: Instant,
    /// The indices of the test's leased devices.
    gpus: Vec<usize>,
}

impl<'a> StatusLine<'a> {
    pub(super) fn new(run @ ReportContext { plan, .. }: ReportContext<'a>) -> Self {
        let jobs = plan.selection.instances.entries().filter(|&(job, _)| plan.job(job).is_some());
        let total = jobs.map(|(_, instance)| instance.cost()).sum();
        Self { run, start: Instant::now(), total, done: Duration::ZERO, running: Vec::new() }
    }

    pub(super) fn event(&mut self, event: &Event, summary: &Summary, console: &mut Console) {
        match event {
            Event::Started(instance) => {
                self.running.push(ShownTest {
                    instance: Arc::clone(instance),
                    since: Instant::now(),
                    gpus: Vec::new(),
                });
            }
            Event::Leased(instance, devices) => {
                for running in
                    self.running.iter_mut().filter(|it| Arc::ptr_eq(&it.instance, instance))
                {
                    running.gpus = devices.iter().map(|device| device.index).collect();
                }
                self.running.sort_by_key(|it| it.gpus.first().copied().unwrap_or(usize::MAX));
            }
            Event::Finished(instance, result) => {
                self.running.retain(|it| !Arc::ptr_eq(&it.instance, instance));
                self.done += result.last.ran.as_ref().map_or(Duration::ZERO, |_| instance.cost());
            }
            Event::Tick => console.set_status(self.line(summary)),
            _ => {}
        }
    }

    /// Estimates the time left from the pace so far. Returns `None` until there is a pace to go by.
    fn seconds_left(&self) -> Option<u64> {
        let begun = self
            .running
            .iter()
            .map(|it| it.since.elapsed().min(it.instance.last_time.unwrap_or_default()));
        let (done, elapsed) = (self.done + begun.sum(), self.start.elapsed());
        let left = self.total.saturating_sub(done).div_duration_f64(done) * elapsed.as_secs_f64();
        (elapsed.as_secs() > 0 && left.is_normal()).then_some(left.ceil() as u64)
    }

    fn line(&self, summary: &Summary) -> String {
        let (finished, total) = (summary.finished(), self.run.plan.jobs.len());
        let mut line = format!("[{finished}/{total}] {}s", self.start.elapsed().as_secs());
        line.extend(self.seconds_left().map(|seconds| format!(", {seconds}s left")));
        if summary.failed > 0 {
            line += &format!(", {} failed", summary.failed);
        }
        for (position, ShownTest { instance, gpus, .. }) in self.running.iter().enumerate() {
            line += if position == 0 { ", running: " } else { ", " };
            line.extend(gpus.iter().map(|number| format!("[gpu {number}] ")));
            line += &self.run.options.label(instance);
        }

        // A line that wraps cannot be erased. Any character outside ASCII may be two columns wide.
        let mut room = sys::terminal_width().unwrap_or(80) - 1;
        let fits = |c: &char| {
            room.checked_sub(if c.is_ascii() { 1 } else { 2 }).map(|left| room = left).is_some()
        };
        line.chars().take_while(fits).collect()
    }
}

//! Keeping tests from harming each other or the run: crashes, leftover threads and processes,
//! signals, warm workers, verdicts and chaos.

mod adverse_conditions;
mod bisect;
mod chaos;
mod crashes;
mod failure_locations;
mod leftover_processes;
mod leftover_threads;
mod output_capture;
mod signals;
mod verdicts;
mod warm_workers;

//! Reports: journals, merging them, the history of many runs, and files from earlier releases.

mod history;
mod journals;
mod merging;
mod nightly_report;
mod stored_files;

//! hwtest as its users meet it: each test runs a fixture's binary, and judges what it prints.

#![cfg(target_os = "linux")]

mod archives;
mod as_cargo;
mod attributes;
mod binaries;
mod cases;
mod causes;
mod chaos;
mod commands;
mod consumer;
mod detection;
mod devices;
mod doctests;
mod drop_in;
mod hardware;
mod history;
mod hooks;
mod hostile;
mod identity;
mod init;
mod known_failures;
mod layout;
mod leftovers;
mod locks;
mod machines;
mod numbers;
mod package;
mod processes;
mod repeats;
mod reports;
mod rules;
mod scale;
mod seeds;
mod stand_in;
mod static_locks;
mod stored;
mod stress;
mod suites;
mod thin;
mod triage;
mod values;
mod verdicts;
mod warm;
mod workspace;

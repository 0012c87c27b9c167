//! Helpers for `--format quarantine` and `--format xfail`, which write entries for `hwtest.toml`.

use std::io::{self, Write};

use hwtest_engine::pattern::escape;
use hwtest_engine::report::journal::Header;

/// Writes a TOML line of the form `name = "value"`.
pub(super) fn key(name: &str, value: &str, out: &mut impl Write) -> io::Result<()> {
    writeln!(out, "{name} = {}", toml_edit::Value::from(value))
}

/// Returns a regex that matches only `text`.
pub(super) fn exactly(text: &str) -> String {
    format!("^{}$", escape(text))
}

/// Returns a `when` condition that holds on the journal's kind of machine.
///
/// Each device fact is wrapped in `gpu(..)`. A bare fact would be checked against the devices
/// leased to the test, not against the machine.
pub(super) fn on_machine(Header { condition, .. }: &Header) -> String {
    if condition.is_empty() || condition.starts_with("os ==") {
        return condition.clone();
    }
    Vec::from_iter(condition.split(" and ").map(|fact| format!("gpu({fact})"))).join(" and ")
}

//! What the formats that write entries for `hwtest.toml` share.

use std::io::{self, Write};

use hwtest_engine::pattern::escape;
use hwtest_engine::report::journal::Header;

/// Writes a key with a string as its value.
pub(super) fn key(name: &str, value: &str, out: &mut impl Write) -> io::Result<()> {
    writeln!(out, "{name} = {}", toml_edit::Value::from(value))
}

/// A regex that matches only this text.
pub(super) fn exactly(text: &str) -> String {
    format!("^{}$", escape(text))
}

/// A `when` that holds on the journal's kind of machine. The journal has bare facts of devices, which a `when` would judge
/// on the test's lease.
pub(super) fn on_machine(Header { condition, .. }: &Header) -> String {
    if condition.is_empty() || condition.starts_with("os ==") {
        return condition.clone();
    }
    Vec::from_iter(condition.split(" and ").map(|fact| format!("gpu({fact})"))).join(" and ")
}

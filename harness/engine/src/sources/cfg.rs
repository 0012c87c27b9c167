//! Evaluates `#[cfg]` predicates for the configuration that a binary was built with.

use std::env::consts::{ARCH, FAMILY, OS};
use std::iter::Peekable;

use super::tokens::Tokens;

/// The configuration options of a compiled crate, spelled as rustc does: `unix`, or
/// `feature="std"`.
pub struct Cfg {
    /// The options that describe the target's family, system and architecture.
    pub platform: Vec<String>,
    /// The compiler's `--cfg` arguments, if they are known.
    pub given: Option<Vec<String>>,
}

impl Cfg {
    pub fn of_this_platform(given: Option<Vec<String>>) -> Self {
        let keyed = [("family", FAMILY), ("os", OS), ("arch", ARCH)];
        let keyed = keyed.map(|(key, value)| format!("target_{key}=\"{value}\""));
        Self { platform: keyed.into_iter().chain([FAMILY.into()]).collect(), given }
    }

    /// Evaluates a predicate. Returns `None` if the result depends on an option that is not known.
    pub fn holds(&self, predicate: &str) -> Option<bool> {
        next(&mut Tokens::new(predicate).peekable(), self)
    }

    fn is_set(&self, name: &str, value: Option<&str>) -> Option<bool> {
        let options = match name {
            "test" | "true" => return Some(true),
            "unix" | "windows" | "target_family" | "target_os" | "target_arch" => &self.platform,
            // The compiler sets these without a `--cfg` argument, so their values are unknown.
            "debug_assertions" | "panic" | "sanitize" => return None,
            _ if name.starts_with("target_") => return None,
            _ => self.given.as_ref()?,
        };
        Some(options.contains(&value.map_or(name.to_owned(), |value| format!("{name}={value}"))))
    }
}

/// Parses and evaluates the next predicate in `tokens`.
fn next(tokens: &mut Peekable<Tokens>, cfg: &Cfg) -> Option<bool> {
    let name = tokens.next()?;
    if tokens.next_if_eq(&"(").is_none() {
        let value = tokens.next_if_eq(&"=").and_then(|_| tokens.next());
        return cfg.is_set(name, value);
    }
    let mut parts = Vec::new();
    while tokens.next_if_eq(&")").is_none() {
        tokens.peek()?;
        parts.push(next(tokens, cfg));
        tokens.next_if_eq(&",");
    }
    let decided_by = |part| match parts.contains(&Some(part)) {
        true => Some(part),
        false => (!parts.contains(&None)).then_some(!part),
    };
    match name {
        "all" => decided_by(false),
        "any" => decided_by(true),
        "not" => decided_by(true).map(|any| !any),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_predicate_is_unknown_only_where_an_unknown_part_decides_it() {
        for (predicate, expected) in [
            (r#"all(test, feature = "a", not(loom),)"#, Some(true)),
            (r#"any(feature = "b", all(unix, windows))"#, Some(false)),
            (r#"any(debug_assertions, feature = "a")"#, Some(true)),
            (r#"not(target_env = "musl")"#, None),
            ("any()", Some(false)),
            ("all(test", None),
        ] {
            let cfg = Cfg::of_this_platform(Some(vec![r#"feature="a""#.into()]));
            assert_eq!(cfg.holds(predicate), expected, "{predicate}");
        }
        assert_eq!(Cfg::of_this_platform(None).holds("not(loom)"), None);
    }
}

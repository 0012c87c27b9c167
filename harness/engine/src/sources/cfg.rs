//! Whether the predicate of a `#[cfg]` held when this binary was built.

use std::env::consts::{ARCH, FAMILY, OS};
use std::iter::Peekable;

use super::tokens::Tokens;

/// `options` are the compiler's `--cfg` arguments. Gives `None` where it cannot be told.
pub fn holds(predicate: &str, options: Option<&[&str]>) -> Option<bool> {
    next(&mut Tokens::new(predicate).peekable(), options)
}

fn next(tokens: &mut Peekable<Tokens>, options: Option<&[&str]>) -> Option<bool> {
    let name = tokens.next()?;
    if tokens.next_if_eq(&"(").is_none() {
        let value = tokens.next_if_eq(&"=").and_then(|_| tokens.next());
        return is_set(name, value, options);
    }
    let mut parts = Vec::new();
    while tokens.next_if_eq(&")").is_none() {
        tokens.peek()?;
        parts.push(next(tokens, options));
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

fn is_set(name: &str, value: Option<&str>, options: Option<&[&str]>) -> Option<bool> {
    let is = |ours: &str| Some(value?.trim_matches('"') == ours);
    match name {
        "test" | "true" => Some(true),
        "unix" | "windows" => Some(name == FAMILY),
        "target_family" => is(FAMILY),
        "target_os" => is(OS),
        "target_arch" => is(ARCH),
        // The compiler sets these by itself.
        "debug_assertions" | "panic" | "sanitize" => None,
        _ if name.starts_with("target_") => None,
        _ => {
            let option = value.map_or(name.to_owned(), |value| format!("{name}={value}"));
            Some(options?.contains(&&*option))
        }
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
            assert_eq!(holds(predicate, Some(&[r#"feature="a""#])), expected, "{predicate}");
        }
        assert_eq!(holds("not(loom)", None), None);
    }
}

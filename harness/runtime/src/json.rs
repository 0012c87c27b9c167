//! JSON, through crates other than serde_json. That one lets every number be compared with its
//! `Value`, in each crate that links it; then `assert_eq!(bytes, [])` in a user's test no longer
//! compiles.

use std::path::Path;
use std::{fs, io};

use jsonc_parser::ast::Value;
use jsonc_parser::common::Ranged;
use jsonc_parser::{CollectOptions, ParseOptions};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

const STRICT: ParseOptions = ParseOptions {
    allow_bare_decimal_point_numbers: false,
    allow_comments: false,
    allow_extended_string_escapes: false,
    allow_hexadecimal_numbers: false,
    allow_loose_object_property_names: false,
    allow_missing_commas: false,
    allow_non_finite_numbers: false,
    allow_single_quoted_strings: false,
    allow_trailing_commas: false,
    allow_unary_plus_numbers: false,
};

/// Parses strict JSON. An error message ends with the line and column.
pub fn parse<T: DeserializeOwned>(text: &str) -> io::Result<T> {
    jsonc_parser::parse_to_serde_value(text, &STRICT).map_err(io::Error::other)
}

/// Parses a stored file whose `version` field must equal `known`. The version is checked first,
/// because a file of another version may have any structure.
pub fn parse_version<T: DeserializeOwned>(text: &str, known: u32) -> io::Result<T> {
    #[derive(Deserialize)]
    #[serde(expecting = "an object with a `version`")]
    struct Head {
        version: u32,
    }
    match parse::<Head>(text)?.version {
        version if version == known => parse(text),
        version => Err(io::Error::other(format!(
            "it has version {version}, and this hwtest reads version {known}"
        ))),
    }
}

/// Parses `text` into a syntax tree that records the position of each value.
pub fn tree(text: &str) -> io::Result<Value<'_>> {
    let parsed = jsonc_parser::parse_to_ast(text, &CollectOptions::default(), &STRICT);
    parsed.map_err(io::Error::other)?.value.ok_or_else(|| io::Error::other("it is empty"))
}

/// Serializes `value` on one line.
pub fn text(value: &(impl Serialize + ?Sized)) -> io::Result<String> {
    ser_write_json::to_string(value).map_err(io::Error::other)
}

/// Serializes `value` for a file that people edit. Down to nesting level `depth`, each member gets
/// its own line.
pub fn indented(value: &impl Serialize, depth: usize) -> io::Result<String> {
    let text = text(value)?;
    Ok(lay_out(&tree(&text)?, &text, depth, "\n") + "\n")
}

fn lay_out(value: &Value, text: &str, depth: usize, new_line: &str) -> String {
    let indent = format!("{new_line}  ");
    let inner = |value| lay_out(value, text, depth - 1, &indent);
    let (open, members, close): (_, Vec<String>, _) = match value {
        Value::Array(array) if depth > 0 && !array.elements.is_empty() => {
            ('[', array.elements.iter().map(inner).collect(), ']')
        }
        Value::Object(object) if depth > 0 && !object.properties.is_empty() => {
            let pairs = object.properties.iter().map(|pair| (pair.name.text(text), &pair.value));
            ('{', pairs.map(|(name, value)| format!("{name}: {}", inner(value))).collect(), '}')
        }
        _ => return value.text(text).to_owned(),
    };
    format!("{open}{indent}{}{new_line}{close}", members.join(&format!(",{indent}")))
}

/// Reads a JSON file that another hwtest process wrote.
pub fn read<T: DeserializeOwned>(path: impl AsRef<Path>) -> io::Result<T> {
    parse(&fs::read_to_string(path)?)
}

pub fn write(path: impl AsRef<Path>, value: &impl Serialize) -> io::Result<()> {
    fs::write(path, text(value)?)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn any_string_and_the_extremes_of_numbers_come_back_as_they_were() {
        let string: String = ('\0'..='\u{100}').chain(['\u{2028}', '\u{ffff}', '🦀']).collect();
        let value = (string, u64::MAX, i64::MIN, [0.0, 0.1, 1e-9, 1e21, f64::MAX], None::<bool>);
        assert_eq!(parse(&text(&value).unwrap()).ok(), Some(value));
    }

    #[test]
    fn members_get_lines_down_to_the_depth() {
        let value = BTreeMap::from([("a\"", vec![vec![1, 2], vec![]]), ("b", vec![])]);
        let expected = "{\n  \"a\\\"\": [\n    [1,2],\n    []\n  ],\n  \"b\": []\n}\n";
        assert_eq!(indented(&value, 2).unwrap(), expected);
    }

    #[test]
    fn what_is_not_json_is_refused() {
        for text in ["", "[1,]", "[NaN]", "{a: 1}", "[1] // c", "[1 2]", &"[".repeat(100_000)] {
            assert!(tree(text).is_err(), "{text:.20}");
        }
    }
}

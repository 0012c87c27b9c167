//! Looks up a JSON pointer and compares the value with the expected one, for `Output::json_is`.

use std::io;

use jsonc_parser::ast::Value;
use jsonc_parser::common::Ranged;

use hwtest_runtime::json;

/// Returns `None` if the value at `pointer` in `document` equals `expected`. Otherwise describes
/// what is there, as the end of a failure message.
pub(super) fn difference(
    document: &str,
    pointer: &str,
    expected: &str,
) -> io::Result<Option<String>> {
    let (root, expected) = (json::tree(document)?, json::tree(expected)?);
    Ok(match follow(&root, pointer) {
        Some(found) if is_same(found, &expected) => None,
        Some(found) => Some(format!("is {:.500}", found.text(document))),
        None => Some("there is no such value".to_owned()),
    })
}

fn follow<'a>(root: &'a Value<'a>, pointer: &str) -> Option<&'a Value<'a>> {
    let mut steps = pointer.split('/');
    steps.next().filter(|before| before.is_empty())?;
    steps.try_fold(root, |value, step| match value {
        Value::Array(array) => array.elements.get(step.parse::<usize>().ok()?),
        _ => member(value, &step.replace("~1", "/").replace("~0", "~")),
    })
}

fn member<'a>(value: &'a Value<'a>, name: &str) -> Option<&'a Value<'a>> {
    Some(&value.as_object()?.properties.iter().rfind(|pair| pair.name.as_str() == name)?.value)
}

fn is_same(found: &Value, expected: &Value) -> bool {
    match (found, expected) {
        (Value::NullKeyword(_), Value::NullKeyword(_)) => true,
        (Value::BooleanLit(a), Value::BooleanLit(b)) => a.value == b.value,
        (Value::StringLit(a), Value::StringLit(b)) => a.value == b.value,
        // Compare integers exactly. Different large ones, such as timestamps in nanoseconds, could
        // round to the same float.
        (Value::NumberLit(a), Value::NumberLit(b)) => match (a.value.parse(), b.value.parse()) {
            (Ok::<i128, _>(a), Ok::<i128, _>(b)) => a == b,
            _ => a.value.parse::<f64>() == b.value.parse(),
        },
        (Value::Array(a), Value::Array(b)) => {
            a.elements.len() == b.elements.len()
                && a.elements.iter().zip(&b.elements).all(|(a, b)| is_same(a, b))
        }
        (Value::Object(a), Value::Object(b)) => {
            a.properties.len() == b.properties.len()
                && b.properties.iter().all(|pair| {
                    member(found, pair.name.as_str()).is_some_and(|a| is_same(a, &pair.value))
                })
        }
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_compared_by_meaning_and_shown_as_written() {
        let document = r#"{"a/~": [1.0, {"y": null, "x": "\u00e9"}], "ns": 9007199254740993}"#;
        for (pointer, expected, found) in [
            ("/a~1~0", r#"[1,{"x":"é","y":null}]"#, None),
            ("/a~1~0/0", "2", Some("is 1.0")),
            ("/a~1~0/1", r#"{"x":"é"}"#, Some(r#"is {"y": null, "x": "\u00e9"}"#)),
            ("/ns", "9007199254740992", Some("is 9007199254740993")),
            ("/a~1~0/2", "null", Some("there is no such value")),
            ("ns", "9007199254740993", Some("there is no such value")),
        ] {
            assert_eq!(difference(document, pointer, expected).unwrap().as_deref(), found);
        }
    }
}

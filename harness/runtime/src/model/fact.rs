//! The values and types of facts about a machine, and how they are parsed and displayed.

use std::cmp::Ordering;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::Version;

/// Something known about the machine, as `hwtest::fact` gives it.
///
/// ```
/// use hwtest::Fact;
///
/// #[hwtest::test]
/// fn scales() {
///     let Some(Fact::Number(cpus)) = hwtest::fact("cpus") else { unreachable!() };
///     assert!(cpus >= 1.0);
/// }
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Fact {
    /// True or false, such as `container`.
    Bool(bool),
    /// A number, such as `cpus`.
    Number(f64),
    /// A size in bytes, such as `ram`.
    Size(u64),
    /// A string, such as `os`.
    Text(String),
    /// A version, such as `rocm`.
    Version(Version),
}

/// The type of a fact, known before it is probed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Kind {
    Bool,
    Number,
    Size,
    Text,
    Version,
}

const UNITS: [(&str, u64); 9] = [
    ("TiB", 1 << 40),
    ("GiB", 1 << 30),
    ("MiB", 1 << 20),
    ("KiB", 1 << 10),
    ("TB", 1_000_000_000_000),
    ("GB", 1_000_000_000),
    ("MB", 1_000_000),
    ("kB", 1_000),
    ("B", 1),
];

impl Kind {
    pub fn parse(self, text: &str) -> Option<Fact> {
        match self {
            Self::Bool => text.parse().ok().map(Fact::Bool),
            Self::Number => text.parse().ok().filter(|n: &f64| n.is_finite()).map(Fact::Number),
            Self::Size => parse_size(text).map(Fact::Size),
            Self::Text => Some(Fact::Text(text.to_owned())),
            Self::Version => text.parse().ok().map(Fact::Version),
        }
    }

    /// Like [`Kind::parse`], but rejects a small size without a unit: `40` is far more likely a
    /// forgotten unit than 40 bytes.
    pub fn parse_strictly(self, text: &str) -> Option<Fact> {
        let lacks_unit = self == Self::Size && text.parse().is_ok_and(|n: f64| n > 0.0 && n < 1e6);
        self.parse(text).filter(|_| !lacks_unit)
    }

    /// Describes a valid value of this type, for error messages.
    pub fn example(self) -> &'static str {
        match self {
            Self::Bool => "true or false",
            Self::Number => "a number",
            Self::Size => "a size such as 40GiB",
            Self::Text => "a string",
            Self::Version => "a version such as 6.4.1",
        }
    }

    pub fn has_order(self) -> bool {
        !matches!(self, Self::Bool | Self::Text)
    }
}

fn parse_size(text: &str) -> Option<u64> {
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let unit = if unit.is_empty() { "B" } else { unit };
    let (_, scale) = UNITS.iter().find(|(name, _)| name.eq_ignore_ascii_case(unit))?;
    let number: f64 = number.trim().parse().ok()?;
    (number >= 0.0).then_some((number * *scale as f64) as u64)
}

macro_rules! conversions {
    ($kind:ident, |$value:ident| $convert:expr, $($type:ty)*) => {$(
        impl From<$type> for Fact {
            fn from($value: $type) -> Self {
                Self::$kind($convert)
            }
        }
    )*};
}

conversions!(Bool, |value| value, bool);
conversions!(Version, |value| value, Version);
conversions!(Text, |value| value.to_string(), String & str);
conversions!(Number, |value| value.into(), u8 u16 u32 i8 i16 i32 f32);
conversions!(Number, |value| value, f64);
conversions!(Number, |value| value as f64, u64 usize i64 isize);

/// A fact stored as its type and its text. Unlike [`Fact`], which may hold an `f64`, it is `Ord`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Written(pub Kind, String);

impl Written {
    /// Parses the text back into a fact. Returns `None` for a number that is not finite.
    pub fn read(&self) -> Option<Fact> {
        self.0.parse(&self.1)
    }
}

impl From<Fact> for Written {
    fn from(fact: Fact) -> Self {
        let text = if let Fact::Size(bytes) = fact { bytes.to_string() } else { fact.to_string() };
        Self(fact.kind(), text)
    }
}

impl Fact {
    #[doc(hidden)]
    pub fn kind(&self) -> Kind {
        match self {
            Self::Bool(_) => Kind::Bool,
            Self::Number(_) => Kind::Number,
            Self::Size(_) => Kind::Size,
            Self::Text(_) => Kind::Text,
            Self::Version(_) => Kind::Version,
        }
    }

    /// Returns the fact's truth value, for a condition that names it without a comparison.
    #[doc(hidden)]
    pub fn is_true(&self) -> bool {
        !matches!(self, Self::Bool(false) | Self::Number(0.0))
    }

    #[doc(hidden)]
    pub fn compare(&self, other: &Self) -> Option<Ordering> {
        match (self, other) {
            (Self::Bool(a), Self::Bool(b)) => Some(a.cmp(b)),
            (Self::Number(a), Self::Number(b)) => a.partial_cmp(b),
            (Self::Size(a), Self::Size(b)) => Some(a.cmp(b)),
            (Self::Text(a), Self::Text(b)) => Some(a.cmp(b)),
            (Self::Version(a), Self::Version(b)) => Some(a.cmp(b)),
            _ => None,
        }
    }
}

impl fmt::Display for Fact {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Bool(value) => value.fmt(f),
            Self::Number(value) => value.fmt(f),
            Self::Text(value) => value.fmt(f),
            Self::Version(value) => value.fmt(f),
            Self::Size(bytes) => {
                let fits = |&&(_, scale): &&(&str, u64)| *bytes >= scale;
                let (unit, scale) = UNITS[..4].iter().find(fits).unwrap_or(&("B", 1));
                // Rounded down, so that a size which falls short never shows as enough.
                write!(f, "{}{unit}", (*bytes as f64 / *scale as f64 * 10.0).floor() / 10.0)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_take_binary_and_decimal_units() {
        assert_eq!(parse_size("40GiB"), Some(40 << 30));
        assert_eq!(parse_size("1.5 gb"), Some(1_500_000_000));
        assert_eq!(parse_size("512"), Some(512));
        assert_eq!([parse_size("40G"), parse_size("GiB"), parse_size("-1B")], [None; 3]);
    }

    #[test]
    fn a_size_just_short_of_a_round_one_is_not_shown_as_it() {
        assert_eq!(Fact::Size((40 << 30) - 1).to_string(), "39.9GiB");
        assert_eq!(Fact::Size(40 << 30).to_string(), "40GiB");
    }
}

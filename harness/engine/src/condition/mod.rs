//! The syntax of the condition language that `requires`, `when`, `--require` and `--tag` use. The
//! code that evaluates a condition decides what its names mean.

mod parse;

use std::cmp::Ordering;
use std::fmt;

pub use self::parse::parse;

/// A parsed condition, such as `gpus >= 2 and not amd`.
#[derive(Clone, Debug, PartialEq)]
pub enum Expr {
    Or(Vec<Expr>),
    And(Vec<Expr>),
    Not(Box<Expr>),
    Atom(Atom),
}

/// A leaf of a condition: `name`, `name(argument)` or `name(condition)`, each optionally followed
/// by a comparison.
#[derive(Clone, Debug, PartialEq)]
pub struct Atom {
    pub name: Word,
    /// The content of the parentheses if it is a single word, as in `env(HOME)`.
    pub(crate) argument: Option<Word>,
    /// The content of the parentheses, parsed as a condition on devices. A single word is stored
    /// both here and in `argument`.
    pub(crate) inner: Option<Box<Expr>>,
    pub comparison: Option<(Operator, Word)>,
    /// The compiled right-hand side of `~`.
    pub pattern: Option<ComparableRegex>,
}

/// A regex that implements `PartialEq` by comparing its source text.
#[derive(Clone, Debug)]
pub struct ComparableRegex(pub regex::Regex);

impl PartialEq for ComparableRegex {
    fn eq(&self, other: &Self) -> bool {
        self.0.as_str() == other.0.as_str()
    }
}

/// A name or a value in a condition, without its quotes.
#[derive(Clone, Debug)]
pub struct Word {
    pub text: String,
    /// The word's byte offset in the condition. Equality ignores it.
    pub at: usize,
}

impl PartialEq for Word {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    Equal,
    NotEqual,
    AtMost,
    AtLeast,
    Below,
    Above,
    Matches,
}

impl Operator {
    /// Each operator's symbol. Longer symbols come first, so that the parser tries `<=` before `<`.
    /// The order must match the enum's, because `Display` indexes this array.
    const SPELLINGS: [(Self, &str); 7] = [
        (Self::Equal, "=="),
        (Self::NotEqual, "!="),
        (Self::AtMost, "<="),
        (Self::AtLeast, ">="),
        (Self::Below, "<"),
        (Self::Above, ">"),
        (Self::Matches, "~"),
    ];

    /// Whether the comparison holds, given how the left side compares to the right. Always false
    /// for `~`.
    pub(crate) fn accepts(self, found: Ordering) -> bool {
        match self {
            Self::Equal => found.is_eq(),
            Self::Matches => false,
            Self::NotEqual => found.is_ne(),
            Self::AtMost => found.is_le(),
            Self::AtLeast => found.is_ge(),
            Self::Below => found.is_lt(),
            Self::Above => found.is_gt(),
        }
    }

    /// Whether the operator needs values that can be ordered.
    pub(crate) fn needs_order(self) -> bool {
        !matches!(self, Self::Equal | Self::NotEqual | Self::Matches)
    }
}

impl Expr {
    /// Evaluates the condition, calling `judge` for each atom. Evaluation short-circuits from left
    /// to right, so `gpu and slow_probe` does not run the probe on a machine without a GPU.
    pub fn holds<E>(&self, judge: &mut impl FnMut(&Atom) -> Result<bool, E>) -> Result<bool, E> {
        self.is(true, &mut |atom| judge(atom).map(Some))
    }

    /// Whether the condition definitely has the value `wanted`, in three-valued logic. `judge`
    /// returns `None` for an atom that does not apply; then neither the atom nor its negation
    /// holds.
    pub(crate) fn is<E>(
        &self,
        wanted: bool,
        judge: &mut impl FnMut(&Atom) -> Result<Option<bool>, E>,
    ) -> Result<bool, E> {
        match self {
            Self::Atom(atom) => Ok(judge(atom)? == Some(wanted)),
            Self::Not(inner) => inner.is(!wanted, judge),
            Self::And(parts) | Self::Or(parts) => {
                let one_is_enough = matches!(self, Self::Or(_)) == wanted;
                for part in parts {
                    if part.is(wanted, judge)? == one_is_enough {
                        return Ok(one_is_enough);
                    }
                }
                Ok(!one_is_enough)
            }
        }
    }

    /// Returns the operands of a top-level `and`, or else the whole condition.
    pub(crate) fn conjuncts(&self) -> &[Expr] {
        match self {
            Self::And(parts) => parts,
            _ => std::slice::from_ref(self),
        }
    }

    pub(crate) fn mentions(&self, name: &str) -> bool {
        self.atoms().iter().any(|atom| atom.name.text == name)
    }

    /// Returns the condition's atoms, except those nested in another atom's parentheses.
    pub(crate) fn atoms(&self) -> Vec<&Atom> {
        match self {
            Self::Atom(atom) => vec![atom],
            Self::Not(inner) => inner.atoms(),
            Self::And(parts) | Self::Or(parts) => parts.iter().flat_map(Self::atoms).collect(),
        }
    }

    /// Returns the operator's precedence. A higher number binds tighter.
    fn precedence(&self) -> u8 {
        match self {
            Self::Or(_) => 0,
            Self::And(_) => 1,
            Self::Not(_) | Self::Atom(_) => 2,
        }
    }

    /// Writes the expression, in parentheses if its precedence is below `min_precedence`.
    fn write_within(&self, min_precedence: u8, f: &mut fmt::Formatter) -> fmt::Result {
        if self.precedence() < min_precedence { write!(f, "({self})") } else { write!(f, "{self}") }
    }
}

impl fmt::Display for Expr {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Atom(atom) => atom.fmt(f),
            Self::Not(inner) => f.write_str("not ").and_then(|()| inner.write_within(2, f)),
            Self::And(parts) | Self::Or(parts) => {
                let joint = if matches!(self, Self::And(_)) { " and " } else { " or " };
                parts.iter().enumerate().try_for_each(|(index, part)| {
                    f.write_str(if index == 0 { "" } else { joint })?;
                    part.write_within(self.precedence() + 1, f)
                })
            }
        }
    }
}

impl Atom {
    /// Returns the atom without its comparison, which is the name of a fact: `env(A) == 1` gives
    /// `env(A)`.
    pub(crate) fn subject(&self) -> String {
        match &self.inner {
            Some(inner) => format!("{}({inner})", self.name),
            None => self.name.to_string(),
        }
    }
}

impl fmt::Display for Atom {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.subject())?;
        match &self.comparison {
            Some((operator, value)) => {
                write!(f, " {} {value}", Operator::SPELLINGS[*operator as usize].1)
            }
            None => Ok(()),
        }
    }
}

impl fmt::Display for Word {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if parse::is_bare(&self.text) {
            f.write_str(&self.text)
        } else {
            write!(f, "'{}'", self.text)
        }
    }
}

/// An error in a condition. Displays as the message, an excerpt of the condition, and a caret under
/// the error.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub struct Mistake {
    message: String,
    excerpt: String,
    column: usize,
}

impl Mistake {
    pub fn new(text: &str, at: usize, message: impl Into<String>) -> Self {
        const CONTEXT: usize = 60;
        let column = text[..at].chars().count();
        let skipped = column.saturating_sub(CONTEXT);
        let visible = |c: char| if c.is_control() { ' ' } else { c };
        let excerpt = text.chars().skip(skipped).take(2 * CONTEXT).map(visible).collect();
        Self { message: message.into(), excerpt, column: column - skipped }
    }
}

impl fmt::Display for Mistake {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { message, excerpt, column } = self;
        write!(f, "{message}\n    {excerpt}\n    {:column$}^", "")
    }
}

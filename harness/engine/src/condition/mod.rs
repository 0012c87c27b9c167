//! The condition language of `requires`, `when`, `--require` and `--tag`: its syntax alone. What
//! the names mean is up to whoever evaluates it.

mod parse;

use std::cmp::Ordering;
use std::fmt;

pub use self::parse::parse;

#[derive(Clone, Debug, PartialEq)]
pub enum Expr {
    Or(Vec<Expr>),
    And(Vec<Expr>),
    Not(Box<Expr>),
    Atom(Atom),
}

/// `name`, `name(argument)` or `name(condition)`, and any of them with a comparison.
#[derive(Clone, Debug, PartialEq)]
pub struct Atom {
    pub name: Word,
    pub(crate) argument: Option<Word>,
    /// What stands in the parentheses, read as a condition on devices. A single word is also the `argument`.
    pub(crate) inner: Option<Box<Expr>>,
    pub comparison: Option<(Operator, Word)>,
    /// The value of `~`.
    pub pattern: Option<Pattern>,
}

#[derive(Clone, Debug)]
pub struct Pattern(pub regex::Regex);

impl PartialEq for Pattern {
    fn eq(&self, other: &Self) -> bool {
        self.0.as_str() == other.0.as_str()
    }
}

#[derive(Clone, Debug)]
pub struct Word {
    pub text: String,
    /// The byte offset in the condition.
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
    /// The longer spellings come first, for the parser.
    const SPELLINGS: [(Self, &str); 7] = [
        (Self::Equal, "=="),
        (Self::NotEqual, "!="),
        (Self::AtMost, "<="),
        (Self::AtLeast, ">="),
        (Self::Below, "<"),
        (Self::Above, ">"),
        (Self::Matches, "~"),
    ];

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

    pub(crate) fn needs_order(self) -> bool {
        !matches!(self, Self::Equal | Self::NotEqual | Self::Matches)
    }
}

impl Expr {
    /// Evaluates from the left and no further than needed, so that `gpu and slow_probe` asks nothing
    /// more of a machine without a GPU.
    pub fn holds<E>(&self, judge: &mut impl FnMut(&Atom) -> Result<bool, E>) -> Result<bool, E> {
        self.is(true, &mut |atom| judge(atom).map(Some))
    }

    /// Whether it surely has the `wanted` value, where `judge` gives `None` for an atom that does not apply. Neither such
    /// an atom nor its negation holds.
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

    /// The parts that must all hold.
    pub(crate) fn conjuncts(&self) -> &[Expr] {
        match self {
            Self::And(parts) => parts,
            _ => std::slice::from_ref(self),
        }
    }

    pub(crate) fn mentions(&self, name: &str) -> bool {
        self.atoms().iter().any(|atom| atom.name.text == name)
    }

    /// Leaves out the atoms in the parentheses of another.
    pub(crate) fn atoms(&self) -> Vec<&Atom> {
        match self {
            Self::Atom(atom) => vec![atom],
            Self::Not(inner) => inner.atoms(),
            Self::And(parts) | Self::Or(parts) => parts.iter().flat_map(Self::atoms).collect(),
        }
    }

    fn binding(&self) -> u8 {
        match self {
            Self::Or(_) => 0,
            Self::And(_) => 1,
            Self::Not(_) | Self::Atom(_) => 2,
        }
    }

    fn write_within(&self, least_binding: u8, f: &mut fmt::Formatter) -> fmt::Result {
        if self.binding() < least_binding { write!(f, "({self})") } else { write!(f, "{self}") }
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
                    part.write_within(self.binding() + 1, f)
                })
            }
        }
    }
}

impl Atom {
    /// The atom without its comparison: the name of one fact.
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

/// A mistake in a condition. It shows as the message, the text and a caret.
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

//! A recursive-descent parser:
//!
//! ```text
//! or    = and ("or" and)*
//! and   = unary ("and" unary)*
//! unary = "not" unary | "(" or ")" | word ["(" or ")"] [operator word]
//! ```

use super::{Atom, ComparableRegex, Expr, Mistake, Operator, Word};

const MAX_BYTES: usize = 4096;
const MAX_DEPTH: usize = 32;

/// Parses a condition. Checks only its syntax, not whether its names exist.
pub fn parse(text: &str) -> Result<Expr, Mistake> {
    if text.len() > MAX_BYTES {
        let message =
            format!("a condition may have at most {MAX_BYTES} bytes, but this has {}", text.len());
        return Err(Mistake::new(text, 0, message));
    }
    let mut parser = Parser { text, at: 0 };
    let expr = parser.or(0)?;
    match parser.rest() {
        "" => Ok(expr),
        _ => Err(parser.expected("`and`, `or` or the end")),
    }
}

fn is_word_char(c: char) -> bool {
    c.is_alphanumeric() || "_.-+/:".contains(c)
}

/// Whether a word can be written without quotes.
pub(super) fn is_bare(word: &str) -> bool {
    !matches!(word, "" | "and" | "or" | "not") && word.chars().all(is_word_char)
}

struct Parser<'a> {
    text: &'a str,
    at: usize,
}

impl<'a> Parser<'a> {
    /// Skips white space, and returns the remaining input.
    fn rest(&mut self) -> &'a str {
        let rest = self.text[self.at..].trim_start();
        self.at = self.text.len() - rest.len();
        rest
    }

    fn next_word(&mut self) -> &'a str {
        let rest = self.rest();
        &rest[..rest.find(|c| !is_word_char(c)).unwrap_or(rest.len())]
    }

    fn eat(&mut self, symbol: &str) -> bool {
        let found = self.rest().starts_with(symbol);
        self.at += if found { symbol.len() } else { 0 };
        found
    }

    fn eat_keyword(&mut self, keyword: &str) -> bool {
        self.next_word() == keyword && self.eat(keyword)
    }

    /// Returns an "expected ..." error at the current position, with a hint for common slips such
    /// as `&&`.
    fn expected(&mut self, what: &str) -> Mistake {
        let hint = match self.rest().chars().next() {
            Some('&') => "; write `and`",
            Some('|') => "; write `or`",
            Some('!') => "; write `not`",
            Some('=') => "; compare with `==`, `!=`, `<`, `<=`, `>`, `>=` or `~`",
            Some('"') => "; quote with `'`",
            _ => "",
        };
        Mistake::new(self.text, self.at, format!("expected {what}{hint}"))
    }

    fn close(&mut self) -> Result<(), Mistake> {
        if self.eat(")") { Ok(()) } else { Err(self.expected("`)`")) }
    }

    fn or(&mut self, depth: usize) -> Result<Expr, Mistake> {
        self.joined("or", Expr::Or, |parser| parser.joined("and", Expr::And, |p| p.unary(depth)))
    }

    /// Parses one or more operands separated by `keyword`, and combines several with `join`.
    fn joined(
        &mut self,
        keyword: &str,
        join: fn(Vec<Expr>) -> Expr,
        part: impl Fn(&mut Self) -> Result<Expr, Mistake>,
    ) -> Result<Expr, Mistake> {
        let mut parts = vec![part(self)?];
        while self.eat_keyword(keyword) {
            parts.push(part(self)?);
        }
        Ok(if parts.len() == 1 { parts.remove(0) } else { join(parts) })
    }

    fn unary(&mut self, depth: usize) -> Result<Expr, Mistake> {
        if depth > MAX_DEPTH {
            let message = format!("a condition may nest at most {MAX_DEPTH} levels deep");
            return Err(Mistake::new(self.text, self.at, message));
        }
        if self.eat_keyword("not") {
            return Ok(Expr::Not(Box::new(self.unary(depth + 1)?)));
        }
        if self.eat("(") {
            let inner = self.or(depth + 1)?;
            return self.close().map(|()| inner);
        }
        let name = self.word("a name")?;
        let mut inner = None;
        if self.eat("(") {
            inner = Some(Box::new(self.or(depth + 1)?));
            self.close()?;
        }
        let argument = match inner.as_deref() {
            Some(Expr::Atom(Atom { name, inner: None, comparison: None, .. })) => {
                Some(name.clone())
            }
            _ => None,
        };
        let operator = Operator::SPELLINGS.iter().find(|(_, spelling)| self.eat(spelling));
        let comparison = match operator {
            Some(&(operator, _)) => Some((operator, self.word("a value")?)),
            None => None,
        };
        let pattern = match &comparison {
            Some((Operator::Matches, Word { text, at })) => {
                let regex = regex::Regex::new(text);
                Some(ComparableRegex(
                    regex.map_err(|error| Mistake::new(self.text, *at, error.to_string()))?,
                ))
            }
            _ => None,
        };
        Ok(Expr::Atom(Atom { name, argument, inner, comparison, pattern }))
    }

    fn word(&mut self, what: &str) -> Result<Word, Mistake> {
        let bare = self.next_word();
        let at = self.at;
        if is_bare(bare) {
            self.at += bare.len();
            return Ok(Word { text: bare.to_owned(), at });
        }
        if !self.eat("'") {
            return Err(self.expected(what));
        }
        let Some((text, _)) = self.text[self.at..].split_once('\'') else {
            return Err(Mistake::new(self.text, at, "this quote is never closed"));
        };
        self.at += text.len() + 1;
        Ok(Word { text: text.to_owned(), at })
    }
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;

    #[test]
    fn not_binds_tighter_than_and_and_and_tighter_than_or() {
        let expr = parse("a or not b and c").unwrap();
        for bits in 0..8 {
            let (a, b, c) = (bits & 1 != 0, bits & 2 != 0, bits & 4 != 0);
            let value = |name: &str| [a, b, c][usize::from(name.as_bytes()[0] - b'a')];
            let found = expr.holds(&mut |atom| Ok::<_, ()>(value(&atom.name.text)));
            assert_eq!(found, Ok(a || (!b && c)));
        }
    }

    #[test]
    fn mistakes_point_at_their_place() {
        for (text, expected) in [
            ("", "expected a name\n    \n    ^"),
            ("a && b", "expected `and`, `or` or the end; write `and`\n    a && b\n      ^"),
            ("é >= ", "expected a value\n    é >= \n         ^"),
            ("(a or b", "expected `)`\n    (a or b\n           ^"),
            ("os == 'x", "this quote is never closed\n    os == 'x\n          ^"),
            ("a and or", "expected a name\n    a and or\n          ^"),
        ] {
            assert_eq!(parse(text).unwrap_err().to_string(), expected);
        }
    }

    #[test]
    fn limits_are_stated() {
        let nested = |depth| format!("{}a{}", "(".repeat(depth), ")".repeat(depth));
        assert!(parse(&nested(MAX_DEPTH)).is_ok());
        assert!(parse(&nested(MAX_DEPTH + 1)).unwrap_err().to_string().contains("32 levels"));
        assert!(parse(&"not ".repeat(1000)).unwrap_err().to_string().contains("32 levels"));
        let long = parse(&"a or ".repeat(1_000_000)).unwrap_err().to_string();
        assert!(long.contains("4096 bytes") && long.len() < 300, "{long}");
    }

    #[test]
    fn whatever_parses_prints_as_something_that_parses_the_same() {
        let pieces =
            ["a", "b-1.2", "é", "and", "or", "not", "(", ")", "'", "'x y'", "''", ">=", "="];
        let mut rng = Rng::with_seed(1);
        let mut parsed = 0;
        for _ in 0..30_000 {
            let piece = |_| {
                format!("{}{}", pieces[rng.usize(..pieces.len())], [" ", ""][rng.usize(..8) / 7])
            };
            let text: String = (0..1 + parsed % 9).map(piece).collect();
            match parse(&text) {
                Ok(expr) => {
                    assert_eq!(parse(&expr.to_string()).as_ref(), Ok(&expr), "{text}");
                    parsed += 1;
                }
                Err(mistake) => assert!(mistake.to_string().ends_with('^')),
            }
        }
        assert!(parsed > 20, "only {parsed} parsed");
    }

    fn named(name: Word) -> Atom {
        Atom { name, argument: None, inner: None, comparison: None, pattern: None }
    }

    fn random(rng: &mut Rng, depth: u32) -> Expr {
        let word = |rng: &mut Rng| {
            let text = rng.choice(["gpu", "7.0", "a b", "", "or", "/dev/kfd", "(x)"]).unwrap();
            Word { text: text.to_owned(), at: 0 }
        };
        let parts = |rng: &mut Rng| (0..rng.u8(2..4)).map(|_| random(rng, depth - 1)).collect();
        match rng.u32(..=depth.min(4)) {
            0 => {
                let argument = rng.bool().then(|| word(rng));
                Expr::Atom(Atom {
                    inner: argument.clone().map(|word| Expr::Atom(named(word)).into()),
                    argument,
                    comparison: rng
                        .bool()
                        .then(|| (Operator::SPELLINGS[rng.usize(..6)].0, word(rng))),
                    ..named(word(rng))
                })
            }
            4 => Expr::Atom(Atom { inner: Some(Expr::And(parts(rng)).into()), ..named(word(rng)) }),
            1 => Expr::Not(Box::new(random(rng, depth - 1))),
            2 => Expr::And(parts(rng)),
            _ => Expr::Or(parts(rng)),
        }
    }

    #[test]
    fn any_tree_round_trips() {
        let mut rng = Rng::with_seed(2);
        for _ in 0..2_000 {
            let expr = random(&mut rng, 4);
            assert_eq!(parse(&expr.to_string()), Ok(expr));
        }
    }
}

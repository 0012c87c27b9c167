//! A minimal Rust lexer, which does just enough to tell code from comments and strings.

/// An iterator over the words and punctuation in Rust code. It skips comments, and yields each
/// literal as one token.
#[derive(Clone)]
pub struct Tokens<'a> {
    text: &'a str,
    /// The byte offset of the end of the last token.
    pub at: usize,
}

impl<'a> Tokens<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { text, at: 0 }
    }

    /// Consumes the attribute that follows a `#`, and returns its text without the outer brackets
    /// and without spaces.
    pub(crate) fn attribute(&mut self) -> String {
        let (mut text, mut depth) = (String::new(), 0);
        for token in self.by_ref() {
            depth += i32::from(token == "[") - i32::from(token == "]");
            match token {
                "!" if depth == 0 => text += token,
                _ if depth <= 0 => break,
                "[" if depth == 1 => {}
                _ => text += token,
            }
        }
        text
    }
}

impl<'a> Iterator for Tokens<'a> {
    type Item = &'a str;

    fn next(&mut self) -> Option<&'a str> {
        loop {
            let rest = self.text[self.at..].trim_start();
            let token = &rest[..token_length(rest)?];
            self.at = self.text.len() - rest.len() + token.len();
            if !token.starts_with("//") && !token.starts_with("/*") {
                return Some(token);
            }
        }
    }
}

/// Returns the length in bytes of the token or comment at the start of `text`.
fn token_length(text: &str) -> Option<usize> {
    let through = |from: usize, end: &str| {
        text[from..].find(end).map_or(text.len(), |at| from + at + end.len())
    };
    let word = text.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(text.len());
    let hashes = text[word..].bytes().take_while(|&byte| byte == b'#').count();
    let mut characters = text.chars();
    Some(match (characters.next()?, characters.next(), characters.next()) {
        _ if matches!(&text[..word], "r" | "br" | "cr")
            && text[word + hashes..].starts_with('"') =>
        {
            through(word + hashes + 1, &format!("\"{}", "#".repeat(hashes)))
        }
        ('r', Some('#'), _) => 2 + token_length(&text[2..]).unwrap_or(0),
        _ if word > 0 => word,
        ('/', Some('/'), _) => through(0, "\n"),
        ('/', Some('*'), _) => {
            let (mut depth, mut at) = (1, 2);
            while depth > 0 && at < text.len() {
                let step = match text.as_bytes()[at..] {
                    [b'/', b'*', ..] => 1,
                    [b'*', b'/', ..] => -1,
                    _ => 0,
                };
                (depth, at) = (depth + step, at + if step == 0 { 1 } else { 2 });
            }
            at
        }
        // A string or character literal. Any other `'` begins a lifetime.
        (quote @ '"', ..) | (quote @ '\'', Some('\\'), _) | (quote @ '\'', _, Some('\'')) => {
            let mut escaped = false;
            let closes = |c: char| {
                !std::mem::replace(&mut escaped, false) && {
                    escaped = c == '\\';
                    c == quote
                }
            };
            text[1..].find(closes).map_or(text.len(), |at| at + 2)
        }
        (other, ..) => other.len_utf8(),
    })
}

//! Keeps passwords and tokens out of what hwtest itself writes. What a test prints is left as it
//! is.

use std::sync::LazyLock;

use regex::Regex;

use crate::environment::{Changes, Edits, is_assignable};
use crate::text::shell_word;

impl Changes {
    /// Formats each change for display, with secrets masked: `A=1`, `unset B`, `TOKEN=***`.
    pub fn shown(&self) -> Vec<String> {
        let show = |(name, value): (&str, Option<&str>)| match value {
            Some(value) if is_secret(name, value) => format!("{name}=***"),
            Some(value) => format!("{name}={}", shell_word(value)),
            None => format!("unset {name}"),
        };
        self.iter().map(show).collect()
    }
}

impl Edits {
    /// Like [`Changes::shown`], with `...` in place of an inherited value.
    pub fn shown(&self) -> Vec<String> {
        self.resolve(|_| Some("...".into())).shown()
    }
}

/// Turns the result of [`Changes::shown`] into the start of a shell command. A masked secret
/// becomes `TOKEN="$TOKEN"`, so that the user's shell supplies the value.
pub fn pasteable(shown: &[String]) -> String {
    let (mut unset, mut set, mut needs_env) = (Vec::new(), Vec::new(), false);
    for change in shown {
        match change.split_once('=') {
            Some((name, "***")) if is_assignable(name) => set.push(format!("{name}=\"${name}\"")),
            Some((name, value)) => {
                needs_env |= !is_assignable(name);
                set.push(format!("{}={value}", shell_word(name)));
            }
            None => unset.push(shell_word(change.trim_start_matches("unset "))),
        }
    }
    let unset = (!unset.is_empty()).then(|| format!("unset {};", unset.join(" ")));
    Vec::from_iter(unset.into_iter().chain(needs_env.then(|| "env".into())).chain(set)).join(" ")
}

/// Returns whether a variable's value must be hidden, going by its name or a password in the value.
pub fn is_secret(name: &str, value: &str) -> bool {
    looks_secret(name) || masked(value) != value
}

/// Replaces passwords with `***`, in URLs and in text such as `host=db password=x`.
pub fn masked(text: &str) -> String {
    // Match fewer names than `looks_secret` does: `--sort-key=name` and `--pass=inline` are no
    // secrets.
    let names_password = |name: &str| {
        let name = name.to_lowercase();
        ["password", "passwd", "secret", "token"].iter().any(|word| name.ends_with(word))
    };
    mask(text, names_password)
}

/// Hides the secret in an argument that may set a variable, such as `env.API_KEY="x"` after cargo's
/// `--config`.
pub fn masked_setting(argument: &str) -> String {
    mask(argument, looks_secret)
}

fn mask(text: &str, is_secret_name: fn(&str) -> bool) -> String {
    static URL: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(://[^ /@:]*:)[^ /]+@|(https?://)[^ /@:]+@").expect("it is valid")
    });
    let mut text =
        if text.contains('@') { URL.replace_all(text, "$1$2***@").into() } else { text.to_owned() };
    let mut position = 0;
    while let Some(equals) = text[position..].find('=').map(|offset| position + offset) {
        let mut words = text[..equals]
            .trim_end()
            .rsplit(|c: char| !c.is_alphanumeric() && !"_-.'\"".contains(c));
        let name = words.next().unwrap_or_default().replace(['"', '\''], "");
        position = text.len() - text[equals + 1..].trim_start().len();
        if is_secret_name(&name) {
            let rest = &text[position..];
            // Mask up to the last matching quote, so that an escaped quote cannot end the value
            // early.
            let value = match rest.chars().next() {
                Some(quote @ ('"' | '\'')) => {
                    1..rest.rfind(quote).filter(|&end| end > 0).unwrap_or(rest.len())
                }
                _ => 0..rest.find([' ', '&', ';']).unwrap_or(rest.len()),
            };
            text.replace_range(position + value.start..position + value.end, "***");
        }
    }
    text
}

fn looks_secret(name: &str) -> bool {
    let name = name.to_uppercase();
    let is_secret = |word: &str| {
        ["TOKEN", "SECRET", "PASSWORD", "PASSWD", "PASSPHRASE", "KEY", "CREDENTIAL"]
            .iter()
            .any(|secret| word.trim_end_matches('S').ends_with(secret))
            || matches!(word, "AUTH" | "AUTHORIZATION" | "PASS" | "COOKIE")
    };
    let words = Vec::from_iter(name.split(['_', '-', '.']));
    // `MAX_TOKENS` and `KEY_SIZE` are numbers.
    let is_measured = |at: usize| {
        let is_counted = words[at].ends_with('S')
            && words[..at].iter().any(|it| matches!(*it, "MAX" | "MIN" | "NUM"));
        is_counted || matches!(words[at + 1..], ["COUNT" | "LIMIT" | "SIZE" | "LENGTH" | "BITS"])
    };
    (0..words.len()).any(|at| is_secret(words[at]) && !is_measured(at))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_variable_is_secret_by_its_name_or_by_a_password_in_it() {
        let names = ["MAX_API_KEY", "RATE_LIMIT_TOKEN", "KEY_SIZE", "MAX_NEW_TOKENS"];
        assert_eq!(names.map(|name| is_secret(name, "1")), [true, true, false, false]);
        assert_eq!(
            ["redis://:p@h", "redis://h:1/a@b"].map(|value| is_secret("URL", value)),
            [true, false]
        );
    }

    #[test]
    fn only_the_password_is_masked() {
        for (text, expected) in [
            (
                "postgres://ci:p@ss@db/test and ssh://git@host",
                "postgres://ci:***@db/test and ssh://git@host",
            ),
            ("https://ghp_1@github.com/a", "https://***@github.com/a"),
            ("jdbc:x://h?user=u&Password=p&ssl=1", "jdbc:x://h?user=u&Password=***&ssl=1"),
            ("--sort-key=é token=", "--sort-key=é token=***"),
        ] {
            assert_eq!(masked(text), expected);
        }
        for (argument, expected) in [
            (r#"--config=env.API_KEY="a \" b""#, r#"--config=env.API_KEY="***""#),
            ("env.'TOKEN'.value = 'x'", "env.'TOKEN'.value = '***'"),
            ("env A=1 PGPASSWORD=x tool", "env A=1 PGPASSWORD=*** tool"),
            ("env.OPTIONS='password=x'", "env.OPTIONS='password=***"),
        ] {
            assert_eq!(masked_setting(argument), expected);
        }
    }

    #[test]
    fn secrets_are_masked_and_other_values_quoted() {
        let changes = Changes::from_iter([
            ("AWS_SECRET_ACCESS_KEY", Some("x")),
            ("GONE", None),
            ("PGPASSWORD", Some("x")),
            ("TOKENIZERS_PARALLELISM", Some("a b")),
            ("TOOL_MAX_TOKENS", Some("9")),
        ]);
        let expected = "AWS_SECRET_ACCESS_KEY=***|unset GONE|PGPASSWORD=***|TOKENIZERS_PARALLELISM='a b'|TOOL_MAX_TOKENS=9";
        assert_eq!(changes.shown().join("|"), expected);
        let line = r#"unset GONE; AWS_SECRET_ACCESS_KEY="$AWS_SECRET_ACCESS_KEY" PGPASSWORD="$PGPASSWORD" TOKENIZERS_PARALLELISM='a b'"#;
        assert_eq!(pasteable(&changes.shown()[..4]), line);
        assert_eq!(pasteable(&["A.B=1".into()]), "env A.B=1");
    }
}

//! Parses the command line, together with the `HWTEST_*` environment variables that mirror its
//! flags.

use std::ffi::OsString;

use clap::{CommandFactory, FromArgMatches};

use super::flags::{self, Flags};
use crate::environment::setting;
use crate::model::{CLASS_FLAG, spell_out_classes};

/// An invalid flag, or an invalid value in a flag's environment variable.
#[derive(Debug, thiserror::Error)]
pub enum UsageError {
    /// clap also reports a request for `--help` as an error.
    #[error(transparent)]
    Flag(#[from] clap::Error),
    #[error("in the environment variable {name}: {}", first_paragraph(cause))]
    Variable { name: String, cause: clap::Error },
}

fn first_paragraph(error: &clap::Error) -> String {
    let text = error.to_string();
    text.trim_start_matches("error: ").split("\n\n").next().unwrap_or_default().to_owned()
}

/// One of hwtest's own flags, and the environment variable that can be set in its place.
struct MirroredFlag {
    flag: String,
    variable: String,
    takes_value: bool,
}

/// Whether the flag is one of hwtest's own, which libtest lacks. Hidden flags do not count.
pub(super) fn is_hwtest_flag(arg: &clap::Arg) -> bool {
    arg.get_help_heading().is_some_and(|heading| flags::OUR_HEADINGS.contains(&heading))
}

/// Returns a flag's environment variable: `--timeout-scale` gives `HWTEST_TIMEOUT_SCALE`.
pub(super) fn variable_of(flag: &str) -> String {
    format!("HWTEST_{}", flag.trim_start_matches('-').to_uppercase().replace('-', "_"))
}

fn mirrored(command: &clap::Command) -> Vec<MirroredFlag> {
    let mirror = |arg: &clap::Arg| {
        let (flag, takes_value) =
            (format!("--{}", arg.get_long()?), arg.get_action().takes_values());
        Some(MirroredFlag { variable: variable_of(&flag), flag, takes_value })
    };
    command.get_arguments().filter(|arg| is_hwtest_flag(arg)).filter_map(mirror).collect()
}

impl MirroredFlag {
    fn is_in(&self, arguments: &[OsString]) -> bool {
        let mut words = arguments.iter().map(|argument| argument.to_string_lossy());
        words.any(|word| word.split('=').next() == Some(&self.flag))
    }

    /// Converts the environment variable to a command-line argument. Returns `None` if the variable
    /// is unset or empty, or turns a switch off.
    fn as_argument(&self) -> Option<OsString> {
        let value = setting(&self.variable)?;
        Some(match value.to_lowercase().as_str() {
            _ if self.flag == CLASS_FLAG => {
                let classes: Vec<_> = value.split([' ', ',']).filter(|c| !c.is_empty()).collect();
                format!("{CLASS_FLAG}={}", classes.join(",")).into()
            }
            "0" | "false" | "no" | "off" if !self.takes_value => return None,
            "1" | "true" | "yes" | "on" if !self.takes_value => self.flag.as_str().into(),
            _ => format!("{}={value}", self.flag).into(),
        })
    }
}

/// Parses the arguments after the program's name. A flag that is absent takes its value from its
/// environment variable. Also returns the names of all such variables.
pub fn parse(arguments: Vec<OsString>) -> Result<(Flags, Vec<String>), UsageError> {
    parse_with(arguments, mirrored)
}

/// Like [`parse`], but ignores the environment variables, and returns no names.
pub(crate) fn parse_without_variables(
    arguments: Vec<OsString>,
) -> Result<(Flags, Vec<String>), UsageError> {
    parse_with(arguments, |_| Vec::new())
}

fn parse_with(
    arguments: Vec<OsString>,
    mirror: fn(&clap::Command) -> Vec<MirroredFlag>,
) -> Result<(Flags, Vec<String>), UsageError> {
    let mut command = Flags::command().no_binary_name(true);
    let mirrored = mirror(&command);
    let mut all = Vec::new();
    for flag in &mirrored {
        let Some(argument) = flag.as_argument().filter(|_| !flag.is_in(&arguments)) else {
            continue;
        };
        // Parse the argument alone first, so that an error can name the environment variable.
        if let Err(cause) = command.try_get_matches_from_mut([&argument]) {
            return Err(UsageError::Variable { name: flag.variable.clone(), cause });
        }
        all.push(argument);
    }
    let has_own = mirrored.iter().any(|flag| flag.is_in(&arguments));
    all.extend(spell_out_classes(arguments));
    let flags = Flags::from_arg_matches_mut(&mut command.try_get_matches_from_mut(all)?)?;
    Ok((Flags { has_own, ..flags }, mirrored.into_iter().map(|flag| flag.variable).collect()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Class::{self, Cpu, Cuda, Generic};

    fn classes_and_filters(line: &str) -> Result<(Vec<Class>, Vec<String>), UsageError> {
        let (flags, _) = parse(line.split(' ').map(OsString::from).collect())?;
        Ok((flags.hw_classification, flags.filters))
    }

    #[test]
    fn later_words_are_classes_in_capitals_and_filters_otherwise() {
        let cases: [(&str, &[Class], &[&str]); 5] = [
            ("--hw-classification generic", &[Generic], &[]),
            ("--hw-classification GENERIC CPU cuda", &[Generic, Cpu], &["cuda"]),
            ("--hw-classification=Generic,cpu store CUDA", &[Generic, Cpu, Cuda], &["store"]),
            ("--hw-classification GENERIC cpu,cuda 42", &[Generic, Cpu, Cuda], &["42"]),
            ("CPU --hw-classification GENERIC --exact CUDA", &[Generic], &["CPU", "CUDA"]),
        ];
        for (line, classes, filters) in cases {
            let (found_classes, found_filters) = classes_and_filters(line).unwrap();
            assert_eq!(found_classes, classes, "{line}");
            assert_eq!(found_filters, filters, "{line}");
        }
    }

    #[test]
    fn an_unknown_word_in_capitals_is_an_error() {
        let error = classes_and_filters("--hw-classification GENERIC GPU").unwrap_err().to_string();
        assert!(error.contains("'GPU'") && error.contains("ACCELERATOR"), "{error}");
    }
}

//! The command line, and the variables that stand for its flags.

use std::ffi::OsString;

use clap::{CommandFactory, FromArgMatches};

use super::flags::{self, Flags};
use crate::environment::setting;
use crate::model::{CLASS_FLAG, spell_out_classes};

#[derive(Debug, thiserror::Error)]
pub enum UsageError {
    /// Also `--help`.
    #[error(transparent)]
    Flag(#[from] clap::Error),
    #[error("in the variable {name}: {}", first_paragraph(cause))]
    Variable { name: String, cause: clap::Error },
}

fn first_paragraph(error: &clap::Error) -> String {
    let text = error.to_string();
    text.trim_start_matches("error: ").split("\n\n").next().unwrap_or_default().to_owned()
}

/// A flag of our own and its variable.
struct Mirrored {
    flag: String,
    variable: String,
    takes_value: bool,
}

/// Whether libtest lacks the flag.
pub(super) fn is_ours(arg: &clap::Arg) -> bool {
    arg.get_help_heading().is_some_and(|heading| flags::OUR_HEADINGS.contains(&heading))
}

pub(super) fn variable_of(flag: &str) -> String {
    format!("HWTEST_{}", flag.trim_start_matches('-').to_uppercase().replace('-', "_"))
}

fn mirrored(command: &clap::Command) -> Vec<Mirrored> {
    let mirror = |arg: &clap::Arg| {
        let (flag, takes_value) =
            (format!("--{}", arg.get_long()?), arg.get_action().takes_values());
        Some(Mirrored { variable: variable_of(&flag), flag, takes_value })
    };
    command.get_arguments().filter(|arg| is_ours(arg)).filter_map(mirror).collect()
}

impl Mirrored {
    fn is_in(&self, arguments: &[OsString]) -> bool {
        let mut words = arguments.iter().map(|argument| argument.to_string_lossy());
        words.any(|word| word.split('=').next() == Some(&self.flag))
    }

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

/// Parses the arguments after the program's name. Also gives the names of our flags' variables.
pub fn parse(arguments: Vec<OsString>) -> Result<(Flags, Vec<String>), UsageError> {
    parse_with(arguments, mirrored)
}

/// The same, but it reads none of those variables.
pub(crate) fn parse_without_variables(
    arguments: Vec<OsString>,
) -> Result<(Flags, Vec<String>), UsageError> {
    parse_with(arguments, |_| Vec::new())
}

fn parse_with(
    arguments: Vec<OsString>,
    mirror: fn(&clap::Command) -> Vec<Mirrored>,
) -> Result<(Flags, Vec<String>), UsageError> {
    let mut command = Flags::command().no_binary_name(true);
    let mirrored = mirror(&command);
    let mut all = Vec::new();
    for flag in &mirrored {
        let Some(argument) = flag.as_argument().filter(|_| !flag.is_in(&arguments)) else {
            continue;
        };
        // Parsed alone first, so that an error can name the variable.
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

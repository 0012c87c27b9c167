//! The command line, and the variables that stand for its flags.

use std::ffi::OsString;

use clap::{CommandFactory, FromArgMatches};

use super::flags::{self, Flags};
use crate::environment::setting;

const CLASS_FLAG: &str = "--hw-classification";

#[derive(Debug, thiserror::Error)]
pub(crate) enum UsageError {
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

fn mirrored(command: &clap::Command) -> Vec<Mirrored> {
    let is_ours = |arg: &&clap::Arg| {
        arg.get_help_heading().is_some_and(|heading| flags::OUR_HEADINGS.contains(&heading))
    };
    let mirror = |arg: &clap::Arg| {
        let long = arg.get_long()?;
        let variable = format!("HWTEST_{}", long.to_uppercase().replace('-', "_"));
        let takes_value = arg.get_action().takes_values();
        Some(Mirrored { flag: format!("--{long}"), variable, takes_value })
    };
    command.get_arguments().filter(is_ours).filter_map(mirror).collect()
}

/// Each flag that libtest lacks, and whether it takes a value.
#[cfg(feature = "cli")]
pub(crate) fn own_flags() -> Vec<(String, bool)> {
    mirrored(&Flags::command()).into_iter().map(|it| (it.flag, it.takes_value)).collect()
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
pub(crate) fn parse(arguments: Vec<OsString>) -> Result<(Flags, Vec<String>), UsageError> {
    let mut command = Flags::command().no_binary_name(true);
    let mirrored = mirrored(&command);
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

/// After the class flag and its value, and up to the next flag, a word in capitals or a comma list
/// is more classes, and any other word is a name filter.
fn spell_out_classes(arguments: Vec<OsString>) -> Vec<OsString> {
    let mut spelled = Vec::new();
    let mut after_class = false;
    let mut arguments = arguments.into_iter();
    while let Some(argument) = arguments.next() {
        let word = argument.to_string_lossy().into_owned();
        if word.starts_with('-') {
            after_class = word.split('=').next() == Some(CLASS_FLAG);
            spelled.push(argument);
            spelled.extend(arguments.by_ref().take(usize::from(word == CLASS_FLAG)));
        } else if after_class && names_classes(&word) {
            spelled.push(format!("{CLASS_FLAG}={word}").into());
        } else {
            spelled.push(argument);
        }
    }
    spelled
}

fn names_classes(word: &str) -> bool {
    word.contains(',') || (word.contains(char::is_uppercase) && !word.contains(char::is_lowercase))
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

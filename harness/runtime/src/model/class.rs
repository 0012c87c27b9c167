//! Hardware classes: the labels of `#[hw]`.

use std::ffi::OsString;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Class {
    Generic,
    Accelerator,
    Cpu,
    Cuda,
    Rocm,
    Mps,
    Xpu,
    Npu,
    Tpu,
    #[default]
    Unclassified,
}

/// Must be in the order of the variants, because [`Class::name`] indexes by discriminant.
const NAMES: [(Class, &str); 10] = [
    (Class::Generic, "GENERIC"),
    (Class::Accelerator, "ACCELERATOR"),
    (Class::Cpu, "CPU"),
    (Class::Cuda, "CUDA"),
    (Class::Rocm, "ROCM"),
    (Class::Mps, "MPS"),
    (Class::Xpu, "XPU"),
    (Class::Npu, "NPU"),
    (Class::Tpu, "TPU"),
    (Class::Unclassified, "UNCLASSIFIED"),
];

impl Class {
    pub fn name(self) -> &'static str {
        NAMES[self as usize].1
    }
}

impl fmt::Display for Class {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}

#[derive(Debug, thiserror::Error)]
#[error("unknown class; the classes are {}", NAMES.map(|(_, name)| name).join(", "))]
pub struct UnknownClass;

impl FromStr for Class {
    type Err = UnknownClass;

    fn from_str(text: &str) -> Result<Self, UnknownClass> {
        let named = NAMES.iter().find(|(_, name)| name.eq_ignore_ascii_case(text.trim()));
        named.map(|&(class, _)| class).ok_or(UnknownClass)
    }
}

pub const CLASS_FLAG: &str = "--hw-classification";

/// Rewrites `--hw-classification CPU CUDA` as `--hw-classification CPU --hw-classification=CUDA`.
///
/// Between the flag's value and the next flag, an uppercase word or a comma-separated list names
/// more classes. Any other word is a name filter, and is left as it is.
pub fn spell_out_classes(arguments: Vec<OsString>) -> Vec<OsString> {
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

    #[test]
    fn every_class_is_read_back_from_its_name_in_any_case() {
        for (class, name) in NAMES {
            assert_eq!(class.name(), name);
            assert_eq!(name.to_lowercase().parse::<Class>().unwrap(), class);
        }
    }
}

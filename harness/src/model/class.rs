//! Hardware classes: the labels of `#[hw]`.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::Vendor;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs, reason = "it is public only for the macros")]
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
    pub(crate) fn name(self) -> &'static str {
        NAMES[self as usize].1
    }

    /// The vendor that this class restricts a lease to.
    pub(crate) fn vendor(self) -> Option<Vendor> {
        match self {
            Self::Cuda => Some(Vendor::Nvidia),
            Self::Rocm => Some(Vendor::Amd),
            Self::Mps => Some(Vendor::Apple),
            Self::Xpu => Some(Vendor::Intel),
            Self::Npu => Some(Vendor::Ascend),
            Self::Tpu => Some(Vendor::Tpu),
            Self::Generic | Self::Accelerator | Self::Cpu | Self::Unclassified => None,
        }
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

//! What a probe is asked, and what it answers.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::model::{Device, Fact, Vendor};

/// A request to a probe or provider: for a list of devices, or for the value of a fact.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Question {
    Devices(Provider),
    Fact { name: String, argument: Option<String> },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Answer {
    Devices(Vec<Device>),
    Fact(Option<Fact>),
}

/// A source of devices: a built-in vendor, or a user's function.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Provider {
    BuiltIn(Vendor),
    Named(String),
}

impl fmt::Display for Question {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Devices(provider) => provider.fmt(f),
            Self::Fact { name, argument: None } => name.fmt(f),
            Self::Fact { name, argument: Some(argument) } => write!(f, "{name}({argument})"),
        }
    }
}

impl fmt::Display for Provider {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::BuiltIn(vendor) => vendor.fmt(f),
            Self::Named(name) => name.fmt(f),
        }
    }
}

//! What this machine has. Each fact is probed when it is first asked for, and once.

pub(crate) mod catalog;
mod device;
mod fact;
mod file;
mod host;
mod judge;
mod sysroot;
mod vendor;
mod version;

use std::collections::HashMap;
use std::fmt;

use serde::{Deserialize, Serialize};

pub use self::device::Device;
pub use self::fact::Fact;
pub(crate) use self::fact::Kind;
pub(crate) use self::file::MachineFile;
pub(crate) use self::host::{find_program_on, mpi_launcher};
pub(crate) use self::judge::Focus;
pub(crate) use self::sysroot::Sysroot;
pub use self::vendor::Vendor;
pub use self::version::{ParseVersionError, Version};
use crate::condition::Atom;
use crate::environment::Changes;
use crate::registry::PROBES;

/// Something that only a probe can tell.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Question {
    Devices(Vendor),
    Fact { name: String, argument: Option<String> },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Answer {
    Devices(Vec<Device>),
    Fact(Option<Fact>),
}

impl Question {
    fn about(atom: &Atom) -> Self {
        let argument = atom.argument.as_ref().map(|argument| argument.text.clone());
        Self::Fact { name: atom.name.text.clone(), argument }
    }

    /// Probes in this process. Drivers and users' probes may hang or crash it.
    pub(crate) fn answer(&self) -> Result<Answer, String> {
        let root = Sysroot::from_environment()?;
        let (name, argument) = match self {
            Self::Devices(vendor) => return vendor.detect(&root).map(Answer::Devices),
            Self::Fact { name, argument } => (name, argument.as_deref().unwrap_or_default()),
        };
        let fact = match PROBES.iter().find(|probe| probe.name == name) {
            Some(probe) => (probe.run)()?,
            None => host::probe(name, argument, &root)?,
        };
        match fact {
            Some(Fact::Number(number)) if !number.is_finite() => Err(format!("it gave {number}")),
            fact => Ok(Answer::Fact(fact)),
        }
    }
}

impl fmt::Display for Question {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Devices(vendor) => vendor.fmt(f),
            Self::Fact { name, argument: None } => name.fmt(f),
            Self::Fact { name, argument: Some(argument) } => write!(f, "{name}({argument})"),
        }
    }
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("the probe `{question}` failed: {cause}")]
pub(crate) struct ProbeError {
    question: Question,
    cause: String,
}

type Prober = Box<dyn FnMut(&Question) -> Result<Answer, String>>;

pub(crate) struct Machine {
    prober: Prober,
    answers: HashMap<Question, Result<Answer, ProbeError>>,
    /// The suite's environment, in which the masks are looked up.
    environment: Changes,
    /// The ids or indices that an outer scheduler has given to this run.
    assigned: Option<Vec<String>>,
    visible: HashMap<Vendor, Vec<Device>>,
}

impl Machine {
    pub(crate) fn new(prober: Prober, file: MachineFile, environment: Changes) -> Self {
        let answers =
            file.into_answers().map(|(question, answer)| (question, Ok(answer))).collect();
        Self { prober, answers, environment, assigned: None, visible: HashMap::new() }
    }

    pub(crate) fn assigned(self, assigned: Option<Vec<String>>) -> Self {
        Self { assigned, ..self }
    }

    fn ask(&mut self, question: Question) -> Result<Answer, ProbeError> {
        let answer = self.answers.entry(question).or_insert_with_key(|question| {
            (self.prober)(question)
                .map_err(|cause| ProbeError { question: question.clone(), cause })
        });
        answer.clone()
    }

    /// The devices that the caller's masks leave, of one vendor or of all.
    pub(crate) fn devices(&mut self, only: Option<Vendor>) -> Result<Vec<Device>, ProbeError> {
        let mut devices = Vec::new();
        for vendor in Vendor::ALL.into_iter().filter(|&v| only.is_none_or(|only| only == v)) {
            if !self.visible.contains_key(&vendor) {
                let visible = self.find_visible(vendor)?;
                self.visible.insert(vendor, visible);
            }
            devices.extend_from_slice(&self.visible[&vendor]);
        }
        Ok(devices)
    }

    fn find_visible(&mut self, vendor: Vendor) -> Result<Vec<Device>, ProbeError> {
        // Hiding all of a vendor's devices is also the way to run beside its broken driver.
        if vendor.is_hidden(&self.environment) {
            return Ok(Vec::new());
        }
        let Answer::Devices(all) = self.ask(Question::Devices(vendor))? else {
            unreachable!("an answer has the kind of its question");
        };
        let mut visible = vendor.visible(all, &self.environment);
        if let Some(assigned) = &self.assigned {
            visible.retain(|d| assigned.contains(&d.id) || assigned.contains(&d.index.to_string()));
        }
        Ok(visible)
    }

    fn probed(&mut self, atom: &Atom) -> Result<Option<Fact>, ProbeError> {
        match self.ask(Question::about(atom))? {
            Answer::Fact(fact) => Ok(fact),
            Answer::Devices(_) => unreachable!("an answer has the kind of its question"),
        }
    }
}

#[cfg(any(test, fuzzing))]
impl Machine {
    /// The machine of a machine file, on which every other probe fails.
    pub(crate) fn described(json: &str) -> Self {
        let file = MachineFile::parse(json).unwrap();
        let masks = ["CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES"];
        let environment = masks.into_iter().map(|mask| (mask, None)).collect();
        Self::new(Box::new(|_| Err("not in the file".into())), file, environment)
    }
}

//! The machine's devices and facts. Each fact is probed on first use, and then cached.

mod catalog;
mod device;
mod evaluate;
mod file;
mod models;
mod names;
mod provider;
pub mod vendor;

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

pub(crate) use self::catalog::Condition;
pub use self::catalog::{Catalog, FactScope};
pub(crate) use self::device::{DeviceFacts, prefer_discrete, test_env};
pub(crate) use self::evaluate::FactError;
pub use self::evaluate::{Focus, TestFacts};
pub use self::file::MachineFile;
pub(crate) use self::models::{condition_for, traits_of};
use self::vendor::{VendorRules, intel};
use crate::condition::Atom;
use crate::environment::{Changes, Edits, setting};
use crate::model::{Device, Fact, Hook, Vendor};
use crate::options::VENDORS;
use crate::protocol::{Answer, Provider, Question};

fn question_about(atom: &Atom) -> Question {
    let argument = atom.argument.as_ref().map(|argument| argument.text.clone());
    Question::Fact { name: atom.name.text.clone(), argument }
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum ProbeError {
    /// A built-in or user-defined probe failed. The cause is text, because it comes from another
    /// process.
    #[error("the probe `{question}` failed: {cause}")]
    Failed { question: Question, cause: String },
    #[error("the provider `{}` at {} failed: {cause}", provider.name, provider.place)]
    Provider { provider: Box<Hook>, cause: String },
    /// A device that would otherwise have been suitable is faulty. Holds the fault.
    #[error("{0}")]
    Unusable(String),
    #[error(
        "a test with a lease cannot change {0}, by which devices are numbered; set it for the whole suite"
    )]
    Renumbered(&'static str),
    /// The fact is not cached, and the machine has no prober. Probe it elsewhere, pass the answer
    /// to `Machine::learn`, and ask again.
    #[error("`{0}` has not been probed")]
    Pending(Question),
}

type ProbeFn = Box<dyn FnMut(&Question) -> Result<Answer, String> + Send>;

/// A cache of the built-in probes' answers, shared by the binaries of a run that have the same
/// environment.
#[derive(Clone, Default)]
pub(crate) struct SharedAnswers(Arc<Mutex<HashMap<Question, Result<Answer, String>>>>);

impl SharedAnswers {
    fn answers(&self) -> MutexGuard<'_, HashMap<Question, Result<Answer, String>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The machine as one binary sees it.
pub struct Machine {
    catalog: Catalog,
    prober: Option<ProbeFn>,
    answers: HashMap<Question, Result<Answer, ProbeError>>,
    common: SharedAnswers,
    /// The suite's environment, in which visibility masks such as `CUDA_VISIBLE_DEVICES` are looked
    /// up.
    environment: Changes,
    /// The ids or indices of the devices that an outer runner, such as CTest, allocated to this
    /// run.
    assigned: Option<Vec<String>>,
    leases_by_index: bool,
    visible: HashMap<Vendor, Vec<Device>>,
    /// The faults of the devices that a test could otherwise have leased.
    faults: BTreeSet<String>,
}

impl Machine {
    pub fn new(catalog: Catalog, file: MachineFile, environment: Changes) -> Self {
        let answers =
            file.into_answers(&catalog).map(|(question, answer)| (question, Ok(answer))).collect();
        Self {
            catalog,
            prober: None,
            answers,
            common: SharedAnswers::default(),
            environment,
            assigned: None,
            leases_by_index: false,
            visible: HashMap::new(),
            faults: BTreeSet::new(),
        }
    }

    /// Creates the machine for a process that has no supervisor to ask. It inherits only the
    /// machine file named in `HWTEST_MACHINE`.
    pub(crate) fn inherited(catalog: Catalog) -> Result<Self, file::Error> {
        let file = setting("HWTEST_MACHINE").map(|path| MachineFile::read(path.as_ref(), &catalog));
        Ok(Self::new(catalog, file.transpose()?.unwrap_or_default(), Changes::default()))
    }

    pub(crate) fn assigned(self, assigned: Option<Vec<String>>) -> Self {
        Self { assigned, ..self }
    }

    pub(crate) fn leasing_by_index(self, leases_by_index: bool) -> Self {
        Self { leases_by_index, ..self }
    }

    pub(crate) fn sharing(self, common: SharedAnswers) -> Self {
        Self { common, ..self }
    }

    /// Sets the function that is called for facts that are not cached yet.
    pub(crate) fn probing(
        self,
        prober: impl FnMut(&Question) -> Result<Answer, String> + Send + 'static,
    ) -> Self {
        Self { prober: Some(Box::new(prober)), ..self }
    }

    /// Drops the prober, for a caller that cannot block on a probe. Facts that are not cached then
    /// give [`ProbeError::Pending`].
    pub(crate) fn stop_probing(&mut self) {
        self.prober = None;
    }

    pub(crate) fn catalog(&self) -> &Catalog {
        &self.catalog
    }

    /// Validates and caches a probe's answer.
    pub(crate) fn learn(&mut self, question: Question, answer: Result<Answer, String>) {
        let answer = match (&question, answer) {
            (Question::Devices(named @ Provider::Named(_)), Ok(Answer::Devices(devices))) => {
                provider::adopt(named, devices).map(Answer::Devices)
            }
            (_, Ok(Answer::Devices(devices))) => {
                Ok(Answer::Devices(models::with_distinctions(devices)))
            }
            (_, answer) => answer,
        };
        if self.is_shareable(&question) {
            self.common.answers().insert(question.clone(), answer.clone());
        }
        let is_asked = |provider: &&Hook| matches!(&question, Question::Devices(Provider::Named(name)) if *name == provider.name);
        let answer = answer.map_err(|cause| match self.catalog.providers().iter().find(is_asked) {
            Some(provider) => ProbeError::Provider { provider: provider.clone().into(), cause },
            None => ProbeError::Failed { question: question.clone(), cause },
        });
        self.answers.insert(question, answer);
    }

    /// Returns whether other binaries can reuse the answer to `question`. They cannot if it depends
    /// on a binary's own probes, providers, environment, directory, library path or target.
    fn is_shareable(&self, question: &Question) -> bool {
        match question {
            Question::Devices(provider) => matches!(provider, Provider::BuiltIn(_)),
            Question::Fact { name, argument } => {
                let is_path =
                    argument.as_ref().is_some_and(|it| it.contains(std::path::is_separator));
                !matches!(&**name, "env" | "path" | "lib" | "os" | "cpu_arch")
                    && !is_path
                    && !self.catalog.has_probe(name)
            }
        }
    }

    /// Returns the cached answer, or else probes for it.
    fn ask(&mut self, question: Question) -> Result<Answer, ProbeError> {
        if !self.answers.contains_key(&question) {
            let common = self
                .common
                .answers()
                .get(&question)
                .filter(|_| self.is_shareable(&question))
                .cloned();
            if let Some(answer) = common.or_else(|| Some(self.prober.as_mut()?(&question))) {
                self.learn(question.clone(), answer);
            }
        }
        self.answers.get(&question).cloned().unwrap_or(Err(ProbeError::Pending(question)))
    }

    /// Returns the devices that the user's visibility masks leave visible, of one vendor or of all.
    pub fn devices(&mut self, only: Option<Vendor>) -> Result<Vec<Device>, ProbeError> {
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

    /// Returns the variables that hide all built-in vendors' devices. No mask is set for a vendor
    /// that the machine is known to lack, because other vendors' tools read some masks too.
    pub(crate) fn hiding_all(&mut self) -> Changes {
        let mut vendors = Vec::from(Vendor::ALL);
        vendors.retain(|&vendor| {
            VendorRules::of(vendor).is_hidden(&self.environment)
                || !self.found_by(Provider::BuiltIn(vendor)).is_ok_and(|all| all.is_empty())
        });
        vendor::hiding(&vendors)
    }

    /// Removes the faulty devices from `devices`, and returns the first fault. Every fault is also
    /// recorded and fails the run, because a test may skip for lack of that device.
    pub(crate) fn take_faulty(&mut self, devices: &mut Vec<Device>) -> Option<ProbeError> {
        let faults =
            Vec::from_iter(devices.extract_if(.., |it| it.fault.is_some()).flat_map(|it| it.fault));
        self.faults.extend(faults.iter().cloned());
        faults.into_iter().next().map(ProbeError::Unusable)
    }

    /// Fails if the test's environment `env` would change how the devices in `pool` are numbered,
    /// so that the mask of a lease would select the wrong devices.
    pub(crate) fn check_mask(&mut self, pool: &[Device], env: &Edits) -> Result<(), ProbeError> {
        if !pool.iter().any(|it| it.vendor == Vendor::Intel && it.provider.is_none()) {
            return Ok(());
        }
        let tiles = self.found_by(Provider::BuiltIn(Vendor::Intel))?;
        let variable = intel::renumbering(&tiles, &self.environment, env);
        variable.map_or(Ok(()), |name| Err(ProbeError::Renumbered(name)))
    }

    pub(crate) fn faults(&self) -> impl Iterator<Item = &String> {
        self.faults.iter()
    }

    /// Returns the devices of a user's provider. Visibility masks do not apply to them.
    pub(crate) fn provided(&mut self, provider: &str) -> Result<Vec<Device>, ProbeError> {
        self.found_by(Provider::Named(provider.to_owned()))
    }

    fn found_by(&mut self, provider: Provider) -> Result<Vec<Device>, ProbeError> {
        match self.ask(Question::Devices(provider))? {
            Answer::Devices(devices) => Ok(devices),
            Answer::Fact(_) => unreachable!("an answer has the kind of its question"),
        }
    }

    fn find_visible(&mut self, vendor: Vendor) -> Result<Vec<Device>, ProbeError> {
        // Check this before probing, so that hiding a vendor also avoids its broken driver.
        let rules = VendorRules::of(vendor);
        if rules.is_hidden(&self.environment) {
            return Ok(Vec::new());
        }
        let all = self.found_by(Provider::BuiltIn(vendor))?;
        let mut visible = rules.visible(all, &self.environment);
        if let Some(assigned) = &self.assigned {
            // CTest's resource ids may only contain lowercase letters, digits and `_`.
            let names = |it: &Device| {
                [it.id.to_lowercase().replace(['-', '.'], "_"), it.id.clone(), it.index.to_string()]
            };
            visible.retain(|device| names(device).iter().any(|name| assigned.contains(name)));
        }
        for device in visible.iter_mut().filter(|it| vendor == Vendor::Nvidia && !it.is_mig()) {
            device.by_index = self.leases_by_index;
        }
        Ok(visible)
    }

    fn probed(&mut self, atom: &Atom) -> Result<Option<Fact>, ProbeError> {
        match self.ask(question_about(atom))? {
            Answer::Fact(fact) => Ok(fact),
            Answer::Devices(_) => unreachable!("an answer has the kind of its question"),
        }
    }
}

impl Machine {
    /// For tests: creates a machine from the text of a machine file. Any probe for something that
    /// the file omits fails.
    pub fn described(json: &str) -> Self {
        let file = MachineFile::parse(json, &Catalog::default()).unwrap();
        let masks =
            ["CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", VENDORS];
        let environment = masks.into_iter().map(|mask| (mask, None)).collect();
        Self::new(Catalog::default(), file, environment).probing(|_| Err("not in the file".into()))
    }
}

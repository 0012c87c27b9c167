//! Evaluates conditions on the machine, and explains why a condition does not hold.

use super::catalog::DeviceList;
use super::{
    Condition, DeviceFacts, FactScope, Machine, ProbeError, prefer_discrete, test_env, vendor,
};
use crate::condition::{Atom, Expr, Mistake};
use crate::environment::Edits;
use crate::model::{Device, Fact};
use crate::secrets::is_secret;

/// The devices, test and environment that a condition is evaluated for. The default is the whole
/// machine.
#[derive(Clone, Copy, Default)]
pub struct Focus<'a> {
    /// A per-device fact holds if any of these devices has it. `None` means all visible devices.
    pub devices: Option<&'a [Device]>,
    pub test: Option<&'a TestFacts<'a>>,
    /// The test's edits to the suite's environment, which `env(NAME)` takes into account.
    pub env: Option<&'a Edits>,
    /// A device whose lease variables `env(NAME)` also takes into account.
    pub(crate) leased: Option<&'a Device>,
}

impl<'a> Focus<'a> {
    /// Narrows the focus to `devices`.
    pub fn on(self, devices: &'a [Device]) -> Self {
        let leased = devices.first().filter(|_| devices.len() == 1);
        Self { devices: Some(devices), leased, ..self }
    }
}

/// The facts that conditions can ask about one test instance.
pub struct TestFacts<'a> {
    pub variant: &'a str,
    /// The name of each generic parameter and argument, with the name of its value.
    pub(crate) params: Vec<(&'a str, &'a str)>,
    /// The devices that the instance sees, if they are not the built-in vendors' devices: a
    /// provider's, those of one model, or none.
    pub visible: Option<Vec<Device>>,
}

/// Why a fact that a running test asked for could not be looked up.
#[derive(Debug, thiserror::Error)]
pub(crate) enum FactError {
    #[error(transparent)]
    Name(#[from] Mistake),
    #[error(transparent)]
    Probe(#[from] ProbeError),
}

impl Machine {
    /// Returns the values of the fact that `atom` names: at most one, or one per device for a
    /// per-device fact.
    fn values(&mut self, atom: &Atom, focus: Focus) -> Result<Vec<Fact>, ProbeError> {
        let (name, argument) = (&*atom.name.text, atom.argument.as_ref().map_or("", |it| &it.text));
        let visible = focus.test.and_then(|test| test.visible.as_deref());
        let is_provided =
            focus.devices.or(visible).into_iter().flatten().any(|it| it.facts.contains_key(name));
        if let Some(list) = self.catalog.device_list(atom).filter(|_| !is_provided) {
            let devices = self.listed(atom, &list)?;
            return Ok(vec![self.count_where(atom.inner.as_deref(), &devices)?.into()]);
        }
        // A name that is not in the catalog is a provider's fact that these devices lack.
        let entry = self.catalog.entry(name).filter(|_| !is_provided);
        let of = |devices: &[Device]| devices.iter().filter_map(|it| it.fact(name)).collect();
        Ok(match entry.map_or(FactScope::Device, |entry| entry.scope) {
            FactScope::Function(_) if name == "env" => {
                Vec::from_iter(self.variable(atom, argument, focus)?)
            }
            FactScope::Machine | FactScope::Function(_) => Vec::from_iter(self.probed(atom)?),
            FactScope::Count => {
                let count = self.count(visible)?;
                vec![if name == "gpu" { Fact::from(count > 0) } else { Fact::from(count) }]
            }
            FactScope::Device => match focus.devices.or(visible) {
                Some(devices) => of(devices),
                None => {
                    let devices = self.devices(vendor::owning_fact(name))?;
                    of(&self.known(devices)?)
                }
            },
            FactScope::Test(None) => Vec::from_iter(focus.test.map(|test| test.variant.into())),
            FactScope::Test(Some(_)) => {
                let params = focus.test.into_iter().flat_map(|test| &test.params);
                params
                    .filter(|(name, _)| *name == argument)
                    .map(|&(_, value)| value.into())
                    .collect()
            }
        })
    }

    /// Returns the devices that an atom such as `gpu(amd)` counts among.
    fn listed(&mut self, atom: &Atom, list: &DeviceList) -> Result<Vec<Device>, ProbeError> {
        let vendor = match (list, atom.inner.as_deref()) {
            (DeviceList::Provided, _) => return self.provided(&atom.name.text),
            (DeviceList::BuiltIn, Some(Expr::Atom(only))) => vendor::owning_fact(&only.name.text),
            (DeviceList::BuiltIn, _) => None,
        };
        let devices = self.devices(vendor)?;
        self.known(devices)
    }

    fn count_where(
        &mut self,
        condition: Option<&Expr>,
        devices: &[Device],
    ) -> Result<usize, ProbeError> {
        let Some(condition) = condition else { return Ok(devices.len()) };
        let holds =
            |device| self.holds(condition, Focus::default().on(std::slice::from_ref(device)));
        devices.iter().map(holds).map(|holds| holds.map(usize::from)).sum()
    }

    /// Evaluates a `when` condition for the lease in `focus`. A per-device fact that this test
    /// cannot have makes its part of the condition false, even under `not`.
    pub(crate) fn applies(&mut self, when: &Condition, focus: Focus) -> Result<bool, ProbeError> {
        let is_inapplicable = |name: &str| {
            when.unknown.iter().any(|it| it.0 == name)
                || (focus.devices.is_none() && when.device_facts.iter().any(|it| it.0 == name))
        };
        when.expr.is(true, &mut |atom| match is_inapplicable(&atom.name.text) {
            true => Ok(None),
            false => Ok(Some(satisfies(&self.values(atom, focus)?, atom))),
        })
    }

    /// Returns how many devices a plain `#[gpu]` test could lease.
    fn count(&mut self, visible: Option<&[Device]>) -> Result<usize, ProbeError> {
        let mut devices =
            visible.map_or_else(|| self.devices(None), |devices| Ok(devices.into()))?;
        prefer_discrete(&mut devices);
        match self.take_faulty(&mut devices) {
            Some(fault) if devices.is_empty() => Err(fault),
            _ => Ok(devices.len()),
        }
    }

    /// Removes the devices that are too faulty to identify. Fails if no device is left, because a
    /// removed one might have had the fact that is being looked up.
    fn known(&mut self, mut devices: Vec<Device>) -> Result<Vec<Device>, ProbeError> {
        let mut unknown = Vec::from_iter(devices.extract_if(.., |it| it.is_unknown()));
        match self.take_faulty(&mut unknown) {
            Some(fault) if devices.is_empty() => Err(fault),
            _ => Ok(devices),
        }
    }

    /// Returns the value of `env(name)` as the test in `focus` would see it.
    fn variable(
        &mut self,
        atom: &Atom,
        name: &str,
        focus: Focus,
    ) -> Result<Option<Fact>, ProbeError> {
        let Some(edits) = focus.env else { return self.probed(atom) };
        let lease = focus.leased.map_or(&[][..], std::slice::from_ref);
        let inherited = if edits.inherits(name) { self.probed(atom)? } else { None };
        let inherited = inherited.map(|fact| fact.to_string());
        let env = test_env(edits, lease, |key| inherited.clone().filter(|_| key == name));
        Ok(if env.has(name) { env.lookup(name) } else { inherited }.map(Fact::Text))
    }

    /// Looks up one fact by name for a running test. A per-device fact is read from the devices in
    /// `lease`, unless that is empty.
    pub(crate) fn fact(&mut self, name: &str, lease: &[Device]) -> Result<Option<Fact>, FactError> {
        let provider = lease.first().and_then(|device| device.provider.as_deref());
        let provided = provider.map(|name| self.provided(name)).transpose()?.unwrap_or_default();
        let atom = self.catalog.with_facts_of(&provided).subject(name)?;
        let focus =
            Focus { devices: Some(lease).filter(|lease| !lease.is_empty()), ..Focus::default() };
        let values = self.values(&atom, focus)?;
        Ok(values.iter().find(|value| value.is_true()).or(values.first()).cloned())
    }

    pub fn holds(&mut self, expr: &Expr, focus: Focus) -> Result<bool, ProbeError> {
        expr.holds(&mut |atom| Ok(satisfies(&self.values(atom, focus)?, atom)))
    }

    /// Returns why `expr` does not hold, such as "needs rocm >= 7.0, found 6.4.1", or `None` if it
    /// holds.
    pub fn unmet(&mut self, expr: &Expr, focus: Focus) -> Result<Option<String>, ProbeError> {
        for part in expr.conjuncts() {
            if !self.holds(part, focus)? {
                let found = self.found(part, focus)?;
                return Ok(Some(match part.to_string().as_str() {
                    "gpu" => format!("needs a GPU, found {found}"),
                    wanted => format!("needs {wanted}, found {found}"),
                }));
            }
        }
        Ok(None)
    }

    /// Describes the machine's values for the facts that decide `expr`.
    pub fn found(&mut self, expr: &Expr, focus: Focus) -> Result<String, ProbeError> {
        if let Expr::Atom(atom @ Atom { inner: Some(inner), comparison: None, .. }) = expr
            && let Some(list) = self.catalog.device_list(atom)
            && let devices @ [_, ..] = &*self.listed(atom, &list)?
        {
            return self.found(inner, Focus::default().on(devices));
        }
        let mut findings = Vec::new();
        expr.holds(&mut |atom| {
            let values = self.values(atom, focus)?;
            findings.push(finding(atom, &values, matches!(expr, Expr::Atom(_))));
            Ok(satisfies(&values, atom))
        })?;
        findings.dedup();
        Ok(findings.join(", "))
    }
}

/// Returns whether any of a fact's values passes the atom's comparison, or is true if there is no
/// comparison.
fn satisfies(values: &[Fact], atom: &Atom) -> bool {
    let Some((operator, wanted)) = &atom.comparison else {
        return values.iter().any(Fact::is_true);
    };
    values.iter().any(|value| match (value, &atom.pattern) {
        (Fact::Text(text), Some(pattern)) => pattern.0.is_match(text),
        _ => {
            let order = value.kind().parse(&wanted.text).and_then(|wanted| value.compare(&wanted));
            order.is_some_and(|order| operator.accepts(order))
        }
    })
}

/// Describes a fact's values for the "found ..." part of a reason. `alone` means that the atom is
/// the whole condition, so the fact's name need not be repeated.
fn finding(atom: &Atom, values: &[Fact], alone: bool) -> String {
    let name = atom.argument.as_ref().map_or("", |argument| &argument.text);
    let show = |value: &Fact| match value {
        Fact::Text(text) if is_secret(name, text) => "***".to_owned(),
        value => value.to_string(),
    };
    let mut shown: Vec<_> = values.iter().filter(|v| **v != Fact::Bool(false)).map(show).collect();
    shown.sort_unstable();
    shown.dedup();
    match (shown.join(" and "), atom.subject()) {
        (shown, _) if shown.is_empty() && alone => "none".to_owned(),
        (shown, subject) if shown.is_empty() => format!("no {subject}"),
        (_, subject) if values.contains(&Fact::Bool(true)) => subject,
        (shown, _) if alone => shown,
        (shown, subject) => format!("{subject} {shown}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn unmet(text: &str) -> Result<Option<String>, String> {
        let mut machine = Machine::described(
            r#"{"version": 1,
                "devices": [{"vendor": "nvidia", "id": "GPU-a", "arch": "sm_90", "memory": "80GiB"},
                            {"vendor": "AMD", "id": "0", "arch": "gfx1151"}],
                "facts": {"rocm": "6.4.1", "cuda": null, "container": true, "mpi": false,
                          "os": "linux", "exe(gdb)": true, "env(HF_TOKEN)": "hunter2"}}"#,
        );
        machine
            .unmet(&machine.catalog().condition(text).unwrap(), Focus::default())
            .map_err(|error| error.to_string())
    }

    #[test]
    fn conditions_that_hold() {
        for text in [
            "gpu and gpus == 1",
            "rocm >= 6.4 and rocm < 6.10 and rocm != 6",
            "nvidia and apu and not radeon",
            "compute == 9 and memory >= 80GB and arch == gfx1151",
            "not cuda and not cuda < 99 and not cuda != 1",
            "exe('gdb') and os == 'linux'",
            "container or xnack",
            "gpu(amd) and gpu(not amd) == 1 and not gpu(amd and compute > 1)",
            "arch ~ '^gfx11' and not os ~ 'win' and not name ~ ''",
        ] {
            assert_eq!(unmet(text), Ok(None), "{text}");
        }
    }

    #[test]
    fn a_reason_says_what_was_wanted_and_what_was_found() {
        for (text, reason) in [
            ("gpu and rocm >= 7.0", "needs rocm >= 7.0, found 6.4.1"),
            ("gpu(compute > 9)", "needs gpu(compute > 9), found 9.0"),
            ("cuda >= 12", "needs cuda >= 12, found none"),
            ("not container", "needs not container, found container"),
            ("mpi or rocm > 7", "needs mpi or rocm > 7, found no mpi, rocm 6.4.1"),
            ("arch == sm_80", "needs arch == sm_80, found gfx1151 and sm_90"),
            ("env(HF_TOKEN) == x", "needs env(HF_TOKEN) == x, found ***"),
        ] {
            assert_eq!(unmet(text), Ok(Some(reason.to_owned())));
        }
    }

    #[test]
    fn a_failed_probe_is_not_an_absent_fact() {
        assert_eq!(unmet("not xnack"), Err("the probe `xnack` failed: not in the file".to_owned()));
    }
}

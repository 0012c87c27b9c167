//! Conditions evaluated on the machine, and the reason when one does not hold.

use super::catalog::DeviceList;
use super::{
    Condition, DeviceFacts, Machine, ProbeError, Scope, prefer_discrete, test_env, vendor,
};
use crate::condition::{Atom, Expr, Mistake};
use crate::environment::Edits;
use crate::model::{Device, Fact};
use crate::secrets::is_secret;

/// What a condition is judged for. By default, that is the machine.
#[derive(Clone, Copy, Default)]
pub struct Focus<'a> {
    /// A device fact holds if one of these has it; by default, one of the visible devices.
    pub devices: Option<&'a [Device]>,
    pub test: Option<&'a TestFacts<'a>>,
    /// What `env` sees over the suite's environment.
    pub env: Option<&'a Edits>,
    /// `env` also sees the variables that a lease of this device sets.
    pub(crate) leased: Option<&'a Device>,
}

impl<'a> Focus<'a> {
    pub fn on(self, devices: &'a [Device]) -> Self {
        let leased = devices.first().filter(|_| devices.len() == 1);
        Self { devices: Some(devices), leased, ..self }
    }
}

/// What conditions know of one instance.
pub struct TestFacts<'a> {
    pub variant: &'a str,
    /// Each generic and argument, with the name of its value.
    pub(crate) params: Vec<(&'a str, &'a str)>,
    /// Set if it does not see the built-in vendors' devices, but a provider's, one model's or none.
    pub visible: Option<Vec<Device>>,
}

/// Why a test gets no answer to its question about a fact.
#[derive(Debug, thiserror::Error)]
pub(crate) enum FactError {
    #[error(transparent)]
    Name(#[from] Mistake),
    #[error(transparent)]
    Probe(#[from] ProbeError),
}

impl Machine {
    /// A fact's values: at most one, except that a device fact has one for each device.
    fn values(&mut self, atom: &Atom, focus: Focus) -> Result<Vec<Fact>, ProbeError> {
        let (name, argument) = (&*atom.name.text, atom.argument.as_ref().map_or("", |it| &it.text));
        let visible = focus.test.and_then(|test| test.visible.as_deref());
        let is_provided =
            focus.devices.or(visible).into_iter().flatten().any(|it| it.facts.contains_key(name));
        if let Some(list) = self.catalog.device_list(atom).filter(|_| !is_provided) {
            let devices = self.listed(atom, &list)?;
            return Ok(vec![self.count_where(atom.inner.as_deref(), &devices)?.into()]);
        }
        // A name that the catalog lacks is a provider's fact, which these devices lack too.
        let entry = self.catalog.entry(name).filter(|_| !is_provided);
        let of = |devices: &[Device]| devices.iter().filter_map(|it| it.fact(name)).collect();
        Ok(match entry.map_or(Scope::Device, |entry| entry.scope) {
            Scope::Function(_) if name == "env" => {
                Vec::from_iter(self.variable(atom, argument, focus)?)
            }
            Scope::Machine | Scope::Function(_) => Vec::from_iter(self.probed(atom)?),
            Scope::Count => {
                let count = self.count(visible)?;
                vec![if name == "gpu" { Fact::from(count > 0) } else { Fact::from(count) }]
            }
            Scope::Device => match focus.devices.or(visible) {
                Some(devices) => of(devices),
                None => {
                    let devices = self.devices(vendor::having(name))?;
                    of(&self.known(devices)?)
                }
            },
            Scope::Test(None) => Vec::from_iter(focus.test.map(|test| test.variant.into())),
            Scope::Test(Some(_)) => {
                let params = focus.test.into_iter().flat_map(|test| &test.params);
                params
                    .filter(|(name, _)| *name == argument)
                    .map(|&(_, value)| value.into())
                    .collect()
            }
        })
    }

    fn listed(&mut self, atom: &Atom, list: &DeviceList) -> Result<Vec<Device>, ProbeError> {
        let vendor = match (list, atom.inner.as_deref()) {
            (DeviceList::Provided, _) => return self.provided(&atom.name.text),
            (DeviceList::BuiltIn, Some(Expr::Atom(only))) => vendor::having(&only.name.text),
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

    /// Judges a `when` on the lease in `focus`. A device's fact that this test cannot have makes its part of the condition
    /// false, also under `not`.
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

    /// How many devices a plain `#[gpu]` test could have.
    fn count(&mut self, visible: Option<&[Device]>) -> Result<usize, ProbeError> {
        let mut devices =
            visible.map_or_else(|| self.devices(None), |devices| Ok(devices.into()))?;
        prefer_discrete(&mut devices);
        match self.take_faulty(&mut devices) {
            Some(fault) if devices.is_empty() => Err(fault),
            _ => Ok(devices.len()),
        }
    }

    /// Takes out those that are too broken to tell what they are, as any of them might have had the fact.
    fn known(&mut self, mut devices: Vec<Device>) -> Result<Vec<Device>, ProbeError> {
        let mut unknown = Vec::from_iter(devices.extract_if(.., |it| it.is_unknown()));
        match self.take_faulty(&mut unknown) {
            Some(fault) if devices.is_empty() => Err(fault),
            _ => Ok(devices),
        }
    }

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

    /// One fact by its name, for a test. A device fact is that of the lease, if there is one.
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

    /// Why `expr` does not hold: "needs rocm >= 7.0, found 6.4.1".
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

    /// What the machine has for the facts that decide `expr`.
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

//! Conditions evaluated on the machine, and the reason when one does not hold.

use super::{Machine, ProbeError, Scope};
use crate::condition::{Atom, Expr, Mistake};
use crate::environment::looks_secret;
use crate::model::{Device, Fact, Kind, Vendor};

/// The devices whose facts a condition sees. A device fact holds if one of them has it.
#[derive(Clone, Copy)]
pub(crate) enum Focus<'a> {
    Visible,
    On(&'a [Device]),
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
    fn entry(&self, atom: &Atom) -> (Kind, Scope) {
        let entry = self
            .catalog
            .entry(&atom.name.text)
            .expect("conditions are checked when they are parsed");
        (entry.kind, entry.scope)
    }

    /// A fact's values: at most one, except that a device fact has one for each device.
    pub(crate) fn values(&mut self, atom: &Atom, focus: Focus) -> Result<Vec<Fact>, ProbeError> {
        let (name, (_, scope)) = (atom.name.text.as_str(), self.entry(atom));
        let of = |devices: &[Device]| devices.iter().filter_map(|d| d.fact(name)).collect();
        Ok(match (scope, focus) {
            (Scope::Machine | Scope::Function(_), _) => Vec::from_iter(self.probed(atom)?),
            (Scope::Count, _) => vec![match (name, self.devices(None)?.len()) {
                ("gpu", count) => Fact::Bool(count > 0),
                (_, count) => Fact::Number(count as f64),
            }],
            (Scope::Device, Focus::On(devices)) => of(devices),
            (Scope::Device, Focus::Visible) => of(&self.devices(Vendor::having(name))?),
        })
    }

    /// One fact by its name, for a test. A device fact is that of the lease, if there is one.
    pub(crate) fn fact(&mut self, name: &str, lease: &[Device]) -> Result<Option<Fact>, FactError> {
        let atom = self.catalog.subject(name)?;
        let focus = if lease.is_empty() { Focus::Visible } else { Focus::On(lease) };
        let values = self.values(&atom, focus)?;
        Ok(values.iter().find(|value| value.is_true()).or(values.first()).cloned())
    }

    pub(crate) fn holds(&mut self, expr: &Expr, focus: Focus) -> Result<bool, ProbeError> {
        expr.holds(&mut |atom| Ok(satisfies(&self.values(atom, focus)?, atom, self.entry(atom).0)))
    }

    /// Why `expr` does not hold: "needs rocm >= 7.0, found 6.4.1".
    pub(crate) fn unmet(&mut self, expr: &Expr) -> Result<Option<String>, ProbeError> {
        for part in expr.conjuncts() {
            if !self.holds(part, Focus::Visible)? {
                let found = self.found(part, Focus::Visible)?;
                return Ok(Some(match part.to_string().as_str() {
                    "gpu" => format!("needs a GPU, found {found}"),
                    wanted => format!("needs {wanted}, found {found}"),
                }));
            }
        }
        Ok(None)
    }

    /// What the machine has for the facts that decide `expr`.
    pub(crate) fn found(&mut self, expr: &Expr, focus: Focus) -> Result<String, ProbeError> {
        let mut findings = Vec::new();
        expr.holds(&mut |atom| {
            let values = self.values(atom, focus)?;
            findings.push(finding(atom, &values, matches!(expr, Expr::Atom(_))));
            Ok(satisfies(&values, atom, self.entry(atom).0))
        })?;
        findings.dedup();
        Ok(findings.join(", "))
    }
}

fn satisfies(values: &[Fact], atom: &Atom, kind: Kind) -> bool {
    let Some((operator, wanted)) = &atom.comparison else {
        return values.iter().any(Fact::is_true);
    };
    let wanted = kind.parse(&wanted.text);
    values.iter().filter_map(|value| value.compare(wanted.as_ref()?)).any(|o| operator.accepts(o))
}

fn finding(atom: &Atom, values: &[Fact], alone: bool) -> String {
    let secret = atom.argument.as_ref().is_some_and(|argument| looks_secret(&argument.text));
    let show = |value: &Fact| match value {
        Fact::Text(_) if secret => "***".to_owned(),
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
            .unmet(&machine.catalog().condition(text).unwrap())
            .map_err(|error| error.to_string())
    }

    #[test]
    fn conditions_that_hold() {
        for text in [
            "gpu and gpus == 2",
            "rocm >= 6.4 and rocm < 6.10 and rocm != 6",
            "nvidia and apu and not radeon",
            "compute == 9 and memory >= 80GB and arch == gfx1151",
            "not cuda and not cuda < 99 and not cuda != 1",
            "exe('gdb') and os == 'linux'",
            "container or xnack",
        ] {
            assert_eq!(unmet(text), Ok(None), "{text}");
        }
    }

    #[test]
    fn a_reason_says_what_was_wanted_and_what_was_found() {
        for (text, reason) in [
            ("gpu and rocm >= 7.0", "needs rocm >= 7.0, found 6.4.1"),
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

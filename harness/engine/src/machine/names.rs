//! Checks the fact names in conditions that refer to a provider's devices. These names are not in
//! the catalog: they are only known once the provider has run.

use super::catalog::DeviceList;
use super::{Condition, Machine};
use crate::condition::{Expr, Mistake};
use crate::model::Device;

impl Machine {
    /// Parses a test's condition, which may name the facts of `provider`'s devices.
    pub(crate) fn condition(
        &mut self,
        text: &str,
        provider: Option<&str>,
    ) -> Result<Condition, Mistake> {
        let devices = provider.and_then(|name| self.provided(name).ok());
        let condition = self.catalog.with_facts_of(&devices.unwrap_or_default()).read(text)?;
        self.check_provided_facts(text, &condition.expr).map(|()| condition)
    }

    /// Parses a condition that is evaluated before any test has a lease, and so must not name a
    /// per-device fact.
    pub(crate) fn condition_without_lease(&mut self, text: &str) -> Result<Expr, Mistake> {
        if let Some((name, at)) = self.condition(text, None)?.device_facts.first() {
            let problem = format!(
                "`{name}` is judged on a test's lease, and this entry takes effect before there is one; to ask about the \
                 machine, write `gpu(..)` around it"
            );
            return Err(Mistake::new(text, *at, problem));
        }
        self.catalog.condition(text)
    }

    /// Checks the names inside each provider's parentheses, such as `f16` in `adapters(f16)`.
    /// Nothing can be checked for a provider that found no devices.
    pub(crate) fn check_provided_facts(&mut self, text: &str, expr: &Expr) -> Result<(), Mistake> {
        for atom in expr.atoms() {
            if let (Some(inner), Some(DeviceList::Provided)) =
                (&atom.inner, self.catalog.device_list(atom))
                && let Ok(devices @ [_, ..]) = self.provided(&atom.name.text).as_deref()
            {
                let catalog = self.catalog.with_facts_of(devices);
                let checked = inner.atoms().into_iter().try_for_each(|atom| catalog.check(atom));
                checked.map_err(|(at, message)| Mistake::new(text, at, message))?;
            }
        }
        Ok(())
    }

    /// Returns whether any provider's devices have `fact`. A provider that failed or found no
    /// devices might have it, and so counts too.
    pub(crate) fn may_provide(&mut self, fact: &str) -> bool {
        let lacks_it =
            |all: Vec<Device>| !all.is_empty() && all.iter().all(|it| !it.facts.contains_key(fact));
        self.catalog
            .providers()
            .to_vec()
            .iter()
            .any(|it| !self.provided(&it.name).is_ok_and(lacks_it))
    }
}

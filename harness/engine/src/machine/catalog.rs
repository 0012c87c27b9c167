//! The catalog of fact names that conditions may use, and the checking of a condition's names and
//! types against it.

use crate::condition::{self, Atom, Expr, Mistake};
use crate::model::{Device, Hook, Kind, Place, Probe, Text};
use crate::text::suggestion;

/// What a fact describes, which decides how its value is found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FactScope {
    /// Probed for the whole machine.
    Machine,
    /// Probed for the whole machine, and takes an argument, as in `cpu(avx2)`. Holds an example
    /// argument for error messages.
    Function(&'static str),
    /// Derived from the number of devices.
    Count,
    /// Has a value for each device.
    Device,
    /// Has a value for each test instance. Holds an example argument if the fact takes one.
    Test(Option<&'static str>),
}

/// A fact that conditions may name.
#[derive(Clone, Copy, Debug)]
pub struct KnownFact<'a> {
    pub name: &'a str,
    pub kind: Kind,
    pub scope: FactScope,
}

const BUILT_IN: &[(FactScope, Kind, &[&str])] = &[
    (FactScope::Count, Kind::Bool, &["gpu"]),
    (FactScope::Count, Kind::Number, &["gpus"]),
    (FactScope::Machine, Kind::Text, &["os", "cpu_arch"]),
    (FactScope::Machine, Kind::Number, &["cpus"]),
    (FactScope::Machine, Kind::Size, &["ram"]),
    (FactScope::Machine, Kind::Version, &["cuda", "rocm", "amdgpu"]),
    (
        FactScope::Machine,
        Kind::Bool,
        &["xnack", "container", "perf_events", "ptrace", "ptrace_children", "oshrun", "mpi"],
    ),
    (FactScope::Machine, Kind::Text, &["mpi_impl"]),
    (FactScope::Function("avx2"), Kind::Bool, &["cpu"]),
    (FactScope::Function("otf2-print"), Kind::Bool, &["exe"]),
    (FactScope::Function("cmake"), Kind::Version, &["version"]),
    (FactScope::Function("NAME"), Kind::Text, &["env"]),
    (FactScope::Function("'/dev/kfd'"), Kind::Bool, &["path"]),
    (FactScope::Function("libcudnn.so.9"), Kind::Bool, &["lib"]),
    (FactScope::Test(None), Kind::Text, &["variant"]),
    (FactScope::Test(Some("dtype")), Kind::Text, &["param"]),
    (FactScope::Device, Kind::Text, &["vendor", "arch", "name", "id"]),
    (FactScope::Device, Kind::Version, &["compute"]),
    (FactScope::Device, Kind::Size, &["memory"]),
    (FactScope::Device, Kind::Bool, &["nvidia", "amd", "intel", "ascend", "tpu", "apple"]),
    (FactScope::Device, Kind::Bool, &["instinct", "radeon", "apu"]),
];

/// A condition whose syntax and types have been checked.
pub(crate) struct Condition {
    pub(crate) expr: Expr,
    /// The names of per-device facts in the condition, each with its offset in the text.
    pub(super) device_facts: Vec<(String, usize)>,
    /// The names that are not in the catalog, each with its error. They may still be valid, as
    /// facts of another provider's devices.
    pub(crate) unknown: Vec<(String, Mistake)>,
}

impl Condition {
    /// Fails if the condition has a name that is not in the catalog.
    pub(crate) fn check_names(&self) -> Result<(), Mistake> {
        self.unknown.first().map_or(Ok(()), |(_, mistake)| Err(mistake.clone()))
    }
}

/// The devices that an atom such as `adapters(f16)` counts.
pub(super) enum DeviceList {
    BuiltIn,
    /// The devices of the provider that the atom names.
    Provided,
}

/// The facts known to one binary: the built-in ones, and its own probes and providers.
#[derive(Clone, Default)]
pub struct Catalog {
    probes: Vec<Probe>,
    providers: Vec<Hook>,
    /// The facts that a user's `#[provider]` function set on its devices, such as `f16`. See
    /// [`Self::with_facts_of`].
    device_facts: Vec<(String, Kind)>,
}

/// The error for two probes, or two providers, with the same name.
#[derive(Debug, thiserror::Error)]
#[error("two {what} are named `{name}`, at {} and at {}; rename one", places[0], places[1])]
pub struct SameName {
    what: &'static str,
    name: Text,
    places: [Place; 2],
}

fn check_distinct(
    what: &'static str,
    mut named: Vec<(&Text, &Place)>,
) -> Result<(), Box<SameName>> {
    named.sort_unstable();
    match named.windows(2).find(|pair| pair[0].0 == pair[1].0) {
        Some(&[(name, first), (_, second)]) => {
            Err(SameName { what, name: name.clone(), places: [first.clone(), second.clone()] }
                .into())
        }
        _ => Ok(()),
    }
}

impl Catalog {
    pub fn new(probes: &[Probe], providers: &[Hook]) -> Result<Self, Box<SameName>> {
        check_distinct("probes", probes.iter().map(|it| (&it.name, &it.place)).collect())?;
        check_distinct("providers", providers.iter().map(|it| (&it.name, &it.place)).collect())?;
        let (mut probes, mut providers) = (probes.to_vec(), providers.to_vec());
        probes.sort_by(|a, b| a.name.cmp(&b.name));
        providers.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(Self { probes, providers, device_facts: Vec::new() })
    }

    /// Returns a copy that also knows the facts a provider set on `devices`. Those facts shadow any
    /// others of the same name.
    pub(crate) fn with_facts_of(&self, devices: &[Device]) -> Self {
        let facts = devices.iter().flat_map(|device| &device.facts);
        Self {
            device_facts: facts.map(|(name, fact)| (name.clone(), fact.0)).collect(),
            ..self.clone()
        }
    }

    pub(crate) fn providers(&self) -> &[Hook] {
        &self.providers
    }

    pub(crate) fn has_provider(&self, name: &str) -> bool {
        self.providers.iter().any(|provider| provider.name == name)
    }

    pub fn entries(&self) -> impl Iterator<Item = KnownFact<'_>> {
        let built_in = BUILT_IN.iter().flat_map(|&(scope, kind, names)| {
            names.iter().map(move |name| KnownFact { name, kind, scope })
        });
        let probes = self.probes.iter().map(|p| KnownFact {
            name: &p.name,
            kind: p.kind,
            scope: FactScope::Machine,
        });
        let provided = self.device_facts.iter().map(|(name, kind)| KnownFact {
            name,
            kind: *kind,
            scope: FactScope::Device,
        });
        built_in.chain(probes).chain(provided)
    }

    pub(super) fn has_probe(&self, name: &str) -> bool {
        self.probes.iter().any(|probe| probe.name == name)
    }

    /// Looks up a fact by name. A user's probe shadows a built-in fact, so that adding a built-in
    /// fact breaks no existing suite.
    pub fn entry(&self, name: &str) -> Option<KnownFact<'_>> {
        self.entries().filter(|entry| entry.name == name).last()
    }

    /// Parses a condition about the machine, and checks its names and types.
    pub fn condition(&self, text: &str) -> Result<Expr, Mistake> {
        let expr = self.test_condition(text)?;
        let is_of_test = |atom: &&Atom| {
            self.entry(&atom.name.text).is_some_and(|it| matches!(it.scope, FactScope::Test(_)))
        };
        match expr.atoms().into_iter().find(is_of_test) {
            Some(Atom { name, .. }) => Err(Mistake::new(
                text,
                name.at,
                format!("`{name}` is known only in the conditions on a test"),
            )),
            None => Ok(expr),
        }
    }

    /// Like [`Self::condition`], but also allows facts about a test instance, such as `variant`.
    pub(crate) fn test_condition(&self, text: &str) -> Result<Expr, Mistake> {
        let condition = self.read(text)?;
        condition.check_names().map(|()| condition.expr)
    }

    /// Like [`Self::test_condition`], but collects unknown names for the caller instead of failing.
    pub(crate) fn read(&self, text: &str) -> Result<Condition, Mistake> {
        let expr = condition::parse(text)?;
        let (mut device_facts, mut unknown) = (Vec::new(), Vec::new());
        for atom @ Atom { name, inner, .. } in expr.atoms() {
            let checked = self.check(atom).map_err(|(at, message)| Mistake::new(text, at, message));
            match (checked, self.entry(&name.text)) {
                (Err(mistake), None) if inner.is_none() && self.device_list(atom).is_none() => {
                    unknown.push((name.text.clone(), mistake))
                }
                (Err(mistake), _) => return Err(mistake),
                (Ok(()), Some(KnownFact { scope: FactScope::Device, .. })) if inner.is_none() => {
                    device_facts.push((name.text.clone(), name.at));
                }
                (Ok(()), _) => {}
            }
        }
        Ok(Condition { expr, device_facts, unknown })
    }

    /// Returns the list of devices that `atom` counts, or `None` if it is an ordinary fact.
    ///
    /// A fact shadows a provider of the same name, unless the atom has parentheses and the fact
    /// takes no argument.
    pub(super) fn device_list(&self, Atom { name, inner, .. }: &Atom) -> Option<DeviceList> {
        let is_provider = self.has_provider(&name.text);
        if !is_provider && inner.is_none() {
            return None;
        }
        match self.entry(&name.text).map(|entry| entry.scope) {
            Some(FactScope::Function(_) | FactScope::Test(Some(_))) => None,
            Some(_) if inner.is_none() => None,
            _ if is_provider => Some(DeviceList::Provided),
            Some(FactScope::Count) if name.text == "gpu" => Some(DeviceList::BuiltIn),
            _ => None,
        }
    }

    /// Parses the name of one fact, such as `rocm` or `exe(gdb)`.
    pub(crate) fn subject(&self, text: &str) -> Result<Atom, Mistake> {
        match self.condition(text)? {
            Expr::Atom(atom) if atom.comparison.is_none() => Ok(atom),
            _ => Err(Mistake::new(text, 0, "expected the name of one fact")),
        }
    }

    /// Checks one atom's name, argument and comparison. An error has an offset and a message.
    ///
    /// Names inside a provider's parentheses depend on its devices, so
    /// `Machine::check_provided_facts` checks them instead.
    pub(super) fn check(&self, atom: &Atom) -> Result<(), (usize, String)> {
        let name = &atom.name.text;
        let inner = || atom.inner.iter().flat_map(|inner| inner.atoms());
        let kind = match (self.device_list(atom), self.entry(name)) {
            (Some(DeviceList::BuiltIn), _) => {
                inner().try_for_each(|it| self.check(it)).map(|()| Kind::Number)?
            }
            (Some(DeviceList::Provided), _) => Kind::Number,
            (None, None) => {
                let providers = self.providers.iter().map(|provider| &*provider.name);
                let nearest =
                    suggestion(name, self.entries().map(|entry| entry.name).chain(providers));
                let what = if atom.inner.is_some() { "fact or provider" } else { "fact" };
                let hint = match (atom.inner.is_some(), self.providers.is_empty()) {
                    (true, _) => " (a provider is known only in the binary that declares it)",
                    (false, false) => " (a provider's facts are known only to tests that use it)",
                    (false, true) => "",
                };
                return Err((atom.name.at, format!("unknown {what} `{name}`{nearest}{hint}")));
            }
            (
                None,
                Some(KnownFact {
                    scope: FactScope::Function(example) | FactScope::Test(Some(example)),
                    kind,
                    ..
                }),
            ) => {
                let problem =
                    || (atom.name.at, format!("`{name}` needs an argument: `{name}({example})`"));
                atom.argument.as_ref().map(|_| kind).ok_or_else(problem)?
            }
            (None, Some(entry)) => match inner().next() {
                Some(first) => return Err((first.name.at, format!("`{name}` takes no argument"))),
                None => entry.kind,
            },
        };
        let Some((operator, value)) = &atom.comparison else { return Ok(()) };
        let example = kind.example();
        if operator.needs_order() && !kind.has_order() {
            let known = if kind == Kind::Text { "`==`, `!=` and `~`" } else { "`==` and `!=`" };
            return Err((value.at, format!("`{name}` is {example}, so it has only {known}")));
        }
        if atom.pattern.is_some() && kind != Kind::Text {
            return Err((value.at, format!("`{name}` is {example}, and `~` is for strings")));
        }
        match kind.parse_strictly(&value.text) {
            Some(_) => Ok(()),
            None => Err((value.at, format!("`{name}` is {example}, and `{value}` is not"))),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_and_types_are_checked() {
        for (text, message, column) in [
            ("gpu and rcom >= 7", "unknown fact `rcom`; did you mean `rocm`?", 8),
            ("os > linux", "`os` is a string, so it has only `==`, `!=` and `~`", 5),
            ("rocm >= new", "`rocm` is a version such as 6.4.1, and `new` is not", 8),
            ("memory >= 40", "`memory` is a size such as 40GiB, and `40` is not", 10),
            ("exe", "`exe` needs an argument: `exe(otf2-print)`", 0),
            ("gpus(2)", "`gpus` takes no argument", 5),
            ("exe(a or b)", "`exe` needs an argument: `exe(otf2-print)`", 0),
            ("gpu(not amdd)", "unknown fact `amdd`; did you mean `amd`?", 8),
            (
                "zzz(f16)",
                "unknown fact or provider `zzz` (a provider is known only in the binary that declares it)",
                0,
            ),
        ] {
            assert_eq!(
                Catalog::default().condition(text),
                Err(Mistake::new(text, column, message))
            );
        }
    }
}

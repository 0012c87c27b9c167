//! The names that conditions may use, and the check of a condition against them.

use crate::condition::{self, Atom, Expr, Mistake};
use crate::model::{Kind, Probe};
use crate::text::suggestion;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Scope {
    /// Probed for the whole machine.
    Machine,
    /// Like `Machine`, for an argument such as this one.
    Function(&'static str),
    /// Follows from the list of devices.
    Count,
    /// Each device has its own.
    Device,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Entry<'a> {
    pub(crate) name: &'a str,
    pub(crate) kind: Kind,
    pub(crate) scope: Scope,
}

const BUILT_IN: &[(Scope, Kind, &[&str])] = &[
    (Scope::Count, Kind::Bool, &["gpu"]),
    (Scope::Count, Kind::Number, &["gpus"]),
    (Scope::Machine, Kind::Text, &["os", "cpu_arch"]),
    (Scope::Machine, Kind::Number, &["cpus"]),
    (Scope::Machine, Kind::Size, &["ram"]),
    (Scope::Machine, Kind::Version, &["cuda", "rocm", "amdgpu"]),
    (Scope::Machine, Kind::Bool, &["xnack", "container", "perf_events", "ptrace", "oshrun", "mpi"]),
    (Scope::Machine, Kind::Text, &["mpi_impl"]),
    (Scope::Function("avx2"), Kind::Bool, &["cpu"]),
    (Scope::Function("otf2-print"), Kind::Bool, &["exe"]),
    (Scope::Function("cmake"), Kind::Version, &["version"]),
    (Scope::Function("NAME"), Kind::Text, &["env"]),
    (Scope::Function("'/dev/kfd'"), Kind::Bool, &["path"]),
    (Scope::Device, Kind::Text, &["vendor", "arch"]),
    (Scope::Device, Kind::Version, &["compute"]),
    (Scope::Device, Kind::Size, &["memory"]),
    (Scope::Device, Kind::Bool, &["nvidia", "amd", "intel", "ascend", "tpu", "apple"]),
    (Scope::Device, Kind::Bool, &["instinct", "radeon", "apu"]),
];

/// The built-in facts, and one binary's probes.
#[derive(Clone, Default)]
pub(crate) struct Catalog(Vec<Probe>);

#[derive(Debug, thiserror::Error)]
#[error("two probes are named `{}`, at {} and at {}; rename one", .0.name, .0.place, .1.place)]
pub(crate) struct SameProbe(Probe, Probe);

impl Catalog {
    pub(crate) fn new(probes: &[Probe]) -> Result<Self, Box<SameProbe>> {
        let mut probes = probes.to_vec();
        probes.sort_by(|a, b| (&a.name, &a.place).cmp(&(&b.name, &b.place)));
        match probes.windows(2).find(|pair| pair[0].name == pair[1].name) {
            Some(pair) => Err(Box::new(SameProbe(pair[0].clone(), pair[1].clone()))),
            None => Ok(Self(probes)),
        }
    }

    pub(crate) fn entries(&self) -> impl Iterator<Item = Entry<'_>> {
        let built_in = BUILT_IN.iter().flat_map(|&(scope, kind, names)| {
            names.iter().map(move |name| Entry { name, kind, scope })
        });
        let probes =
            self.0.iter().map(|p| Entry { name: &p.name, kind: p.kind, scope: Scope::Machine });
        built_in.chain(probes)
    }

    pub(super) fn has_probe(&self, name: &str) -> bool {
        self.0.iter().any(|probe| probe.name == name)
    }

    /// A user's probe hides a built-in fact of its name, so that a new built-in breaks nobody.
    pub(crate) fn entry(&self, name: &str) -> Option<Entry<'_>> {
        self.entries().filter(|entry| entry.name == name).last()
    }

    /// Parses a condition about the machine, and checks its names and types.
    pub(crate) fn condition(&self, text: &str) -> Result<Expr, Mistake> {
        let expr = condition::parse(text)?;
        for atom in expr.atoms() {
            self.check(atom).map_err(|(at, message)| Mistake::new(text, at, message))?;
        }
        Ok(expr)
    }

    /// Parses the name of one fact, such as `rocm` or `exe(gdb)`.
    pub(crate) fn subject(&self, text: &str) -> Result<Atom, Mistake> {
        match self.condition(text)? {
            Expr::Atom(atom) if atom.comparison.is_none() => Ok(atom),
            _ => Err(Mistake::new(text, 0, "expected the name of one fact")),
        }
    }

    fn check(&self, atom: &Atom) -> Result<(), (usize, String)> {
        let name = &atom.name.text;
        let Some(entry) = self.entry(name) else {
            let nearest = suggestion(name, self.entries().map(|entry| entry.name));
            return Err((atom.name.at, format!("unknown fact `{name}`{nearest}")));
        };
        match (entry.scope, &atom.argument) {
            (Scope::Function(example), None) => {
                return Err((
                    atom.name.at,
                    format!("`{name}` needs an argument: `{name}({example})`"),
                ));
            }
            (Scope::Function(_), Some(_)) | (_, None) => {}
            (_, Some(argument)) => {
                return Err((argument.at, format!("`{name}` takes no argument")));
            }
        }
        let Some((operator, value)) = &atom.comparison else { return Ok(()) };
        let example = entry.kind.example();
        if operator.needs_order() && !entry.kind.has_order() {
            return Err((value.at, format!("`{name}` is {example}, so it has only `==` and `!=`")));
        }
        // `memory >= 40` is far more likely a forgotten unit than 40 bytes.
        let lacks_unit =
            entry.kind == Kind::Size && value.text.parse().is_ok_and(|n: f64| n > 0.0 && n < 1e6);
        match entry.kind.parse(&value.text) {
            Some(_) if !lacks_unit => Ok(()),
            _ => Err((value.at, format!("`{name}` is {example}, and `{value}` is not"))),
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
            ("os > linux", "`os` is a string, so it has only `==` and `!=`", 5),
            ("rocm >= new", "`rocm` is a version such as 6.4.1, and `new` is not", 8),
            ("memory >= 40", "`memory` is a size such as 40GiB, and `40` is not", 10),
            ("exe", "`exe` needs an argument: `exe(otf2-print)`", 0),
            ("gpu(2)", "`gpu` takes no argument", 4),
        ] {
            assert_eq!(
                Catalog::default().condition(text),
                Err(Mistake::new(text, column, message))
            );
        }
    }
}

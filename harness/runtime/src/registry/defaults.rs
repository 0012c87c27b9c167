//! Builds each test's [`Spec`] from its own attributes and the defaults of its enclosing modules.

use std::collections::HashMap;
use std::sync::Arc;

use super::{
    Attr, DeclaredBody, DeclaredPlace, DeclaredTest, DeclaredText, Defaults, Variant, collect,
};
use crate::model::{
    self, Attribute, ById, Dependency, Given, Gpu, Lock, Mpi, ShouldPanic, Spec, SpecId, Text,
    Xfail,
};
use crate::text::without_raw;

/// Builds and stores the specs of a manifest.
pub(super) struct Specs {
    pub(super) all: ById<SpecId, Arc<Spec>>,
    /// The defaults for each module or function path. They are sorted into source order, because
    /// the linker's order differs between builds.
    defaults: HashMap<Text, Vec<&'static Defaults>>,
    /// A cache of each module's spec.
    by_module: HashMap<String, SpecId>,
    /// The name of the crate whose tests rustc listed, if that crate has any defaults.
    listed_crate: Option<&'static str>,
}

/// The spec of a test without attributes, in a crate without defaults.
const PLAIN: SpecId = SpecId(0);

impl Specs {
    pub(super) fn new() -> Self {
        let mut all = collect::<Defaults>();
        all.sort_by_key(|defaults| defaults.place);
        let mut defaults: HashMap<_, Vec<_>> = HashMap::new();
        for &entry in &all {
            defaults.entry(without_raw(entry.module)).or_default().push(entry);
        }
        let listed_crate =
            all.iter().find(|it| it.has_harness).and_then(|it| it.module.split("::").next());
        Self { all: vec![Arc::default()].into(), defaults, by_module: HashMap::new(), listed_crate }
    }

    /// Returns the spec for `test`. `is_built_in` says whether the test is from rustc's list.
    pub(super) fn of(&mut self, test: &DeclaredTest, is_built_in: bool) -> SpecId {
        let inherited = match (is_built_in, self.listed_crate) {
            (false, _) if !self.defaults.is_empty() => self.inherited(test.path),
            (true, Some(name)) => self.inherited(&[name, "::", test.path].concat()),
            _ => PLAIN,
        };
        let spec = self.refine(inherited, test.attrs, test.place);
        match test.body {
            DeclaredBody::Doctest { is_only_compiled: true, .. } => self
                .all
                .push(Arc::new(Spec { is_only_compiled: true, ..Spec::clone(&self.all[spec]) })),
            DeclaredBody::Bench(_) => {
                self.all.push(Arc::new(Spec { is_bench: true, ..Spec::clone(&self.all[spec]) }))
            }
            _ => spec,
        }
    }

    /// Returns the spec that the function at this path inherits, before its own attributes.
    fn inherited(&mut self, function: &str) -> SpecId {
        let outer = self.of_enclosing_module(function);
        self.with_defaults(outer, function, |defaults| defaults.is_function)
    }

    /// Returns the spec of the module that contains the item at `path`.
    fn of_enclosing_module(&mut self, path: &str) -> SpecId {
        let Some((module, _)) = path.rsplit_once("::") else { return PLAIN };
        if let Some(&spec) = self.by_module.get(module) {
            return spec;
        }
        let outer = self.of_enclosing_module(module);
        let spec = self.with_defaults(outer, module, |_| true);
        self.by_module.insert(module.to_owned(), spec);
        spec
    }

    fn with_defaults(
        &mut self,
        outer: SpecId,
        path: &str,
        applies: fn(&&Defaults) -> bool,
    ) -> SpecId {
        let Some(own) = self.defaults.get(&*without_raw(path)).cloned() else { return outer };
        own.into_iter()
            .filter(applies)
            .fold(outer, |spec, defaults| self.refine(spec, defaults.attrs, defaults.place))
    }

    /// Returns a spec that is `outer` plus the attributes of an item inside it.
    fn refine(&mut self, outer: SpecId, attrs: &[Attr], place: DeclaredPlace) -> SpecId {
        if attrs.is_empty() {
            return outer;
        }
        let mut spec = Spec::clone(&self.all[outer]);
        let mut item = Vec::new();
        for attr in attrs {
            match *attr {
                Attr::Ignore(reason) => {
                    (spec.ignored, spec.ignore_reason) = (true, reason.map(Text::from));
                }
                Attr::ShouldPanic(expected) => {
                    spec.should_panic = Some(ShouldPanic { expected: expected.map(Text::from) });
                }
                _ => item.extend(given(attr, place)),
            }
        }
        spec.refine(item);
        self.all.push(Arc::new(spec))
    }
}

/// Converts an attribute from its static form to the model's. Returns `None` for `#[ignore]` and
/// `#[should_panic]`, which are fields of [`Spec`].
fn given(attr: &Attr, place: DeclaredPlace) -> Option<Given> {
    let texts = |texts: &'static [&'static str]| texts.iter().copied().map(Text::from);
    let locks = |names, shared| texts(names).map(|name| Lock { name, shared }).collect();
    let attribute = match *attr {
        Attr::Class(class) => Attribute::Class(class),
        Attr::Gpu(super::DeclaredGpu { count, when, shared, from, memory, each, also_cpu }) => {
            let from = from.map(|(path, place)| DeclaredText {
                text: path().rsplit("::").next().unwrap_or_default(),
                place,
            });
            let [when, from, memory] = [when, from, memory].map(|it| it.map(quoted));
            Attribute::Gpu(Some(Gpu { count, when, shared, from, memory, each, also_cpu }.into()))
        }
        Attr::NoGpu => Attribute::Gpu(None),
        Attr::Env { changes, .. } => Attribute::Env(changes.iter().copied().collect()),
        Attr::Variants(variants) => Attribute::Variants(variants.iter().map(variant).collect()),
        Attr::Requires { condition, reason } => {
            Attribute::Requires { condition: quoted(condition), reason: reason.map(Text::from) }
        }
        Attr::Xfail { reason, matches, strict, .. } => Attribute::Xfail(Xfail {
            reason: reason.map(Text::from),
            matches: matches.map(quoted),
            may_pass: !strict,
        }),
        Attr::Tags(tags) => Attribute::Tags(texts(tags).collect()),
        Attr::Timeout(limit) => Attribute::Timeout(limit),
        Attr::Retries(retries) => Attribute::Retries(retries),
        Attr::Cpus(cpus) => Attribute::Cpus(cpus),
        Attr::Alone => Attribute::Alone,
        Attr::Locks(names) => Attribute::Locks(locks(names, false)),
        Attr::SharedLocks(names) => Attribute::Locks(locks(names, true)),
        Attr::Wrap(words) => Attribute::Wrap(texts(words).collect()),
        Attr::Isolated { main_thread } => Attribute::Isolated { main_thread },
        Attr::DependsOn { from, paths } => {
            let module = from.split_once("::").map_or("", |(_crate, module)| module);
            let dependency = |&path| Dependency { module: Some(module.into()), path: quoted(path) };
            Attribute::DependsOn(paths.iter().map(dependency).collect())
        }
        Attr::Mpi { ranks, is_list, optional } => {
            Attribute::Mpi(Mpi { ranks: ranks.into(), is_list, optional })
        }
        Attr::Preserve(files) => Attribute::Preserve(texts(files).collect()),
        Attr::Agree(_) => Attribute::Agree,
        Attr::Ignore(_) | Attr::ShouldPanic(_) => return None,
    };
    let when = match *attr {
        Attr::Env { when, .. } | Attr::Xfail { when, .. } => when.map(quoted),
        _ => None,
    };
    Some(Given { when, ..Given::new(attribute, place.owned()) })
}

fn quoted(DeclaredText { text, place }: DeclaredText) -> model::Quoted {
    model::Quoted { text: text.into(), place: place.owned() }
}

fn variant(&Variant { name, changes }: &Variant) -> Arc<model::VariantSpec> {
    Arc::new(model::VariantSpec { name: name.into(), changes: changes.iter().copied().collect() })
}

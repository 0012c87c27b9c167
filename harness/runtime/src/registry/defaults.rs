//! Makes specs: each test's attributes over the defaults of the modules around it.

use std::collections::HashMap;
use std::sync::Arc;

use super::{Attr, Body, Defaults, Quoted, Test, Variant, collect};
use crate::model::{
    self, ById, Class, Dependency, Env, Gpu, Lock, Mpi, ShouldPanic, Spec, SpecId, Text, Xfail,
};
use crate::text::without_raw;

pub(super) struct Specs {
    pub(super) all: ById<SpecId, Arc<Spec>>,
    /// By path, and in the order of the source; the linker's differs between builds.
    defaults: HashMap<Text, Vec<&'static Defaults>>,
    by_module: HashMap<String, SpecId>,
    /// The crate that rustc's list is of, if it has any defaults.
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

    pub(super) fn of(&mut self, test: &Test, is_built_in: bool) -> SpecId {
        let inherited = match (is_built_in, self.listed_crate) {
            (false, _) if !self.defaults.is_empty() => self.inherited(test.path),
            (true, Some(name)) => self.inherited(&[name, "::", test.path].concat()),
            _ => PLAIN,
        };
        let spec = self.refine(inherited, test.attrs);
        match test.body {
            Body::Doctest { is_only_compiled: true, .. } => self
                .all
                .push(Arc::new(Spec { is_only_compiled: true, ..Spec::clone(&self.all[spec]) })),
            Body::Bench(_) => {
                self.all.push(Arc::new(Spec { is_bench: true, ..Spec::clone(&self.all[spec]) }))
            }
            _ => spec,
        }
    }

    fn inherited(&mut self, function: &str) -> SpecId {
        let outer = self.around(function);
        self.with_defaults(outer, function, |defaults| defaults.is_function)
    }

    /// The spec of the module that the item at `path` stands in.
    fn around(&mut self, path: &str) -> SpecId {
        let Some((module, _)) = path.rsplit_once("::") else { return PLAIN };
        if let Some(&spec) = self.by_module.get(module) {
            return spec;
        }
        let outer = self.around(module);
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
            .fold(outer, |spec, defaults| self.refine(spec, defaults.attrs))
    }

    /// `outer` under the attributes of a nearer item.
    fn refine(&mut self, outer: SpecId, attrs: &[Attr]) -> SpecId {
        if attrs.is_empty() {
            return outer;
        }
        let mut spec = Spec::clone(&self.all[outer]);
        let is_plain = matches!(spec.class, Class::Unclassified | Class::Generic | Class::Cpu);
        if is_plain && attrs.iter().any(|attr| matches!(attr, Attr::Gpu(_))) {
            spec.class = Class::Accelerator;
        }
        attrs.iter().for_each(|attr| apply(attr, &mut spec));
        spec.locks.sort_unstable();
        spec.locks.dedup_by(|later, earlier| later.name == earlier.name);
        self.all.push(Arc::new(spec))
    }
}

fn apply(attr: &Attr, spec: &mut Spec) {
    let texts = |texts: &'static [&'static str]| texts.iter().copied().map(Text::from);
    match *attr {
        Attr::Class(class) => spec.class = class,
        Attr::Gpu(super::Gpu { count, when, shared, from, memory, each, also_cpu }) => {
            let from = from.map(|(path, place)| Quoted {
                text: path().rsplit("::").next().unwrap_or_default(),
                place,
            });
            let [when, from, memory] = [when, from, memory].map(|it| it.map(quoted));
            spec.gpu =
                Some(Gpu { count: count as usize, when, shared, from, memory, each, also_cpu });
        }
        Attr::Env { changes, when } => {
            spec.env
                .push(Env { changes: changes.iter().copied().collect(), when: when.map(quoted) });
        }
        Attr::Variants(variants) => spec.variants = variants.iter().map(variant).collect(),
        Attr::Requires(condition) => spec.requires.push(quoted(condition)),
        Attr::Xfail { when, reason, matches, strict } => {
            spec.xfails.push(Xfail {
                when: when.map(quoted),
                reason: reason.map(Text::from),
                matches: matches.map(quoted),
                may_pass: !strict,
            });
        }
        Attr::Tags(tags) => spec.tags.extend(texts(tags)),
        Attr::Timeout(limit) => spec.timeout = Some(limit),
        Attr::Retries(retries) => spec.retries = Some(retries),
        Attr::Alone => spec.alone = true,
        Attr::Locks(names) => {
            spec.locks.extend(texts(names).map(|name| Lock { name, shared: false }))
        }
        Attr::SharedLocks(names) => {
            spec.locks.extend(texts(names).map(|name| Lock { name, shared: true }))
        }
        Attr::Wrap(words) => spec.wrapper = texts(words).collect(),
        Attr::Isolated { main_thread } => {
            spec.isolated = true;
            spec.main_thread |= main_thread;
        }
        Attr::DependsOn { from, paths } => {
            let module = from.split_once("::").map_or("", |(_crate, module)| module);
            let dependency = |&path| Dependency { module: module.into(), path: quoted(path) };
            spec.depends_on.extend(paths.iter().map(dependency));
        }
        Attr::Mpi { ranks, is_list, optional } => {
            spec.mpi = Some(Mpi { ranks: ranks.into(), is_list, optional })
        }
        Attr::Preserve(files) => spec.preserve.extend(texts(files)),
        Attr::Ignore(reason) => (spec.ignored, spec.ignore_reason) = (true, reason.map(Text::from)),
        Attr::ShouldPanic(expected) => {
            spec.should_panic = Some(ShouldPanic { expected: expected.map(Text::from) });
        }
    }
}

fn quoted(Quoted { text, place }: Quoted) -> model::Quoted {
    model::Quoted { text: text.into(), place: place.owned() }
}

fn variant(&Variant { name, changes }: &Variant) -> Arc<model::Variant> {
    Arc::new(model::Variant { name: name.into(), changes: changes.iter().copied().collect() })
}

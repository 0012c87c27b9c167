//! Makes specs: each test's attributes over the defaults of the modules around it.

use std::collections::HashMap;
use std::sync::Arc;

use super::{Attr, Defaults, Quoted, Test, Variant, collect};
use crate::model::{
    self, ById, Class, Dependency, Env, Gpu, ShouldPanic, Spec, SpecId, Text, Xfail,
};

pub(super) struct Specs {
    pub(super) all: ById<SpecId, Arc<Spec>>,
    /// In the order of the source; the linker's differs between builds.
    defaults: Vec<&'static Defaults>,
    by_module: HashMap<&'static str, SpecId>,
}

/// The spec of a test without attributes, in a crate without defaults.
const PLAIN: SpecId = SpecId(0);

impl Specs {
    pub(super) fn new() -> Self {
        let mut defaults = collect::<Defaults>();
        defaults.sort_by_key(|defaults| defaults.place);
        Self { all: vec![Arc::default()].into(), defaults, by_module: HashMap::new() }
    }

    pub(super) fn of(&mut self, test: &Test) -> SpecId {
        let inherited = if self.defaults.is_empty() { PLAIN } else { self.around(test.path) };
        self.refine(inherited, test.attrs)
    }

    /// The spec of the module that the item at `path` stands in.
    fn around(&mut self, path: &'static str) -> SpecId {
        let Some((module, _)) = path.rsplit_once("::") else { return PLAIN };
        if let Some(&spec) = self.by_module.get(module) {
            return spec;
        }
        let own: Vec<_> = self.defaults.iter().filter(|d| d.module == module).copied().collect();
        let outer = self.around(module);
        let spec = own.iter().fold(outer, |spec, defaults| self.refine(spec, defaults.attrs));
        self.by_module.insert(module, spec);
        spec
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
        spec.locks.dedup();
        self.all.push(Arc::new(spec))
    }
}

fn apply(attr: &Attr, spec: &mut Spec) {
    let texts = |texts: &'static [&'static str]| texts.iter().copied().map(Text::from);
    match *attr {
        Attr::Class(class) => spec.class = class,
        Attr::Gpu(super::Gpu { count, when, shared }) => {
            spec.gpu = Some(Gpu { count: count as usize, when: when.map(quoted), shared });
        }
        Attr::Env { changes, when } => {
            spec.env
                .push(Env { changes: changes.iter().copied().collect(), when: when.map(quoted) });
        }
        Attr::Variants(variants) => spec.variants = variants.iter().map(variant).collect(),
        Attr::Requires(condition) => spec.requires.push(quoted(condition)),
        Attr::Xfail { when, reason } => {
            spec.xfails.push(Xfail { when: when.map(quoted), reason: reason.map(Text::from) });
        }
        Attr::Tags(tags) => spec.tags.extend(texts(tags)),
        Attr::Timeout(limit) => spec.timeout = Some(limit),
        Attr::Retries(retries) => spec.retries = Some(retries),
        Attr::Alone => spec.alone = true,
        Attr::Locks(locks) => spec.locks.extend(texts(locks)),
        Attr::Isolated { main_thread } => {
            spec.isolated = true;
            spec.main_thread |= main_thread;
        }
        Attr::DependsOn { from, paths } => {
            let module = from.split_once("::").map_or("", |(_crate, module)| module);
            let dependency = |&path| Dependency { module: module.into(), path: quoted(path) };
            spec.depends_on.extend(paths.iter().map(dependency));
        }
        Attr::Mpi(mpi) => spec.mpi = Some(mpi),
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

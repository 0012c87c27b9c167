//! A test's attributes, merged with the defaults of the modules around it.

use std::collections::HashMap;
use std::rc::Rc;
use std::time::Duration;

use super::Error;
use crate::condition::Expr;
use crate::machine::catalog;
use crate::registry::{Attr, Change, Class, Defaults, Mpi, Quoted, Test, Variant};

#[derive(Clone, Default)]
pub(crate) struct Spec {
    pub(crate) class: Class,
    pub(crate) gpu: Option<GpuSpec>,
    pub(crate) env: Vec<(&'static [Change], Option<Expr>)>,
    pub(crate) variants: &'static [Variant],
    pub(crate) requires: Vec<Expr>,
    /// Conditions and reasons, the nearest last.
    pub(crate) xfails: Vec<(Option<Expr>, Option<&'static str>)>,
    pub(crate) tags: Vec<&'static str>,
    pub(crate) timeout: Option<Duration>,
    pub(crate) retries: Option<u32>,
    pub(crate) alone: bool,
    pub(crate) locks: Vec<&'static str>,
    pub(crate) isolated: bool,
    pub(crate) main_thread: bool,
    /// Paths, each with the module that it is relative to.
    pub(crate) depends_on: Vec<(&'static str, Quoted)>,
    pub(crate) mpi: Option<Mpi>,
    pub(crate) preserve: Vec<&'static str>,
    pub(crate) ignored: bool,
    pub(crate) ignore_reason: Option<&'static str>,
    pub(crate) should_panic: bool,
}

#[derive(Clone)]
pub(crate) struct GpuSpec {
    pub(crate) count: usize,
    pub(crate) when: Option<Expr>,
    pub(crate) shared: bool,
}

fn condition(Quoted { text, place }: Quoted) -> Result<Expr, Error> {
    catalog::condition(text).map_err(|mistake| Error::Condition { place, mistake })
}

impl Spec {
    /// This spec under the attributes of a nearer item.
    fn refined(&self, attrs: &'static [Attr]) -> Result<Self, Error> {
        let mut spec = self.clone();
        let when = |when: Option<Quoted>| when.map(condition).transpose();
        let is_plain = matches!(self.class, Class::Unclassified | Class::Generic | Class::Cpu);
        if is_plain && attrs.iter().any(|attr| matches!(attr, Attr::Gpu(_))) {
            spec.class = Class::Accelerator;
        }
        for attr in attrs {
            match *attr {
                Attr::Class(class) => spec.class = class,
                Attr::Gpu(gpu) => {
                    let (count, shared) = (gpu.count as usize, gpu.shared);
                    spec.gpu = Some(GpuSpec { count, when: when(gpu.when)?, shared });
                }
                Attr::Env { changes, when: text } => spec.env.push((changes, when(text)?)),
                Attr::Variants(variants) => spec.variants = variants,
                Attr::Requires(text) => spec.requires.push(condition(text)?),
                Attr::Xfail { when: text, reason } => spec.xfails.push((when(text)?, reason)),
                Attr::Tags(tags) => spec.tags.extend(tags),
                Attr::Timeout(limit) => spec.timeout = Some(limit),
                Attr::Retries(retries) => spec.retries = Some(retries),
                Attr::Alone => spec.alone = true,
                Attr::Locks(locks) => spec.locks.extend(locks),
                Attr::Isolated { main_thread } => {
                    spec.isolated = true;
                    spec.main_thread |= main_thread;
                }
                Attr::DependsOn { from, paths } => {
                    spec.depends_on.extend(paths.iter().map(|&path| (from, path)));
                }
                Attr::Mpi(mpi) => spec.mpi = Some(mpi),
                Attr::Preserve(files) => spec.preserve.extend(files),
                Attr::Ignore(reason) => (spec.ignored, spec.ignore_reason) = (true, reason),
                Attr::ShouldPanic(_) => spec.should_panic = true,
            }
        }
        spec.locks.sort_unstable();
        spec.locks.dedup();
        Ok(spec)
    }
}

/// Makes specs. The tests of a module that have no attributes of their own share one.
pub(super) struct Specs {
    defaults: &'static [&'static Defaults],
    root: Rc<Spec>,
    by_module: HashMap<&'static str, Rc<Spec>>,
}

impl Specs {
    pub(super) fn new(defaults: &'static [&'static Defaults]) -> Self {
        Self { defaults, root: Rc::default(), by_module: HashMap::new() }
    }

    pub(super) fn of(&mut self, test: &'static Test) -> Result<Rc<Spec>, Error> {
        let inherited = match self.defaults {
            [] => Rc::clone(&self.root),
            _ => self.around(test.path)?,
        };
        if test.attrs.is_empty() {
            Ok(inherited)
        } else {
            inherited.refined(test.attrs).map(Rc::new)
        }
    }

    /// The spec of the module that the item at `path` stands in.
    fn around(&mut self, path: &'static str) -> Result<Rc<Spec>, Error> {
        let Some((module, _)) = path.rsplit_once("::") else { return Ok(Rc::clone(&self.root)) };
        if let Some(spec) = self.by_module.get(module) {
            return Ok(Rc::clone(spec));
        }
        let mut spec = self.around(module)?;
        let mut own: Vec<_> =
            self.defaults.iter().filter(|defaults| defaults.module == module).collect();
        // The linker's order differs between builds.
        own.sort_unstable_by_key(|defaults| defaults.place);
        for defaults in own {
            spec = Rc::new(spec.refined(defaults.attrs)?);
        }
        self.by_module.insert(module, Rc::clone(&spec));
        Ok(spec)
    }
}

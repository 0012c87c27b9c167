//! All that is said about a test: by the modules around it, by its own attributes, and by entries of the configuration.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Attribute, Class, Dependency, Given, Gpu, Mpi, Quoted, Text, Variant};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Spec {
    /// Every attribute, with the nearest last. The planner reads those that may depend on the lease from here.
    pub given: Vec<Given>,
    /// The fields from here to `agrees` are what the structural attributes come to.
    pub class: Class,
    pub gpu: Option<Arc<Gpu>>,
    pub variants: Vec<Arc<Variant>>,
    pub mpi: Option<Mpi>,
    pub tags: Vec<Text>,
    pub depends_on: Vec<Dependency>,
    pub preserve: Vec<Text>,
    pub agrees: bool,
    pub is_bench: bool,
    /// A doctest with `no_run`.
    pub is_only_compiled: bool,
    /// It stands for all tests of a binary that cannot list them, and takes the name filters itself.
    pub is_whole: bool,
    /// Whether such a job has got filters, so that its pass says nothing of its other tests.
    #[serde(skip)]
    pub is_filtered: bool,
    pub ignored: bool,
    pub ignore_reason: Option<Text>,
    pub should_panic: Option<ShouldPanic>,
}

impl Spec {
    /// Adds the attributes of a nearer item: a module, the test itself, or an entry of the configuration.
    pub fn refine(&mut self, item: impl IntoIterator<Item = Given>) {
        let mut has_class = false;
        for given in item {
            match &given.attribute {
                Attribute::Class(class) => (self.class, has_class) = (*class, true),
                Attribute::Gpu(gpu) => {
                    self.gpu.clone_from(gpu);
                    if !has_class {
                        self.class = self.implied_class();
                    }
                }
                Attribute::Variants(variants) => self.variants.clone_from(variants),
                Attribute::Mpi(mpi) => self.mpi = Some(mpi.clone()),
                Attribute::Tags(tags) => self.tags.extend_from_slice(tags),
                Attribute::DependsOn(tests) => self.depends_on.extend_from_slice(tests),
                Attribute::Preserve(files) => self.preserve.extend_from_slice(files),
                Attribute::Agree => self.agrees = true,
                _ => {}
            }
            self.given.push(given);
        }
    }

    /// The spec of this test's `::agreement` instance, which has its labels and none of its needs.
    pub fn of_agreement(&self) -> Self {
        let is_label = |given: &&Given| {
            matches!(given.attribute, Attribute::Class(_) | Attribute::Tags(_) | Attribute::Agree)
        };
        Self {
            given: self.given.iter().filter(is_label).cloned().collect(),
            class: self.class,
            tags: self.tags.clone(),
            agrees: true,
            ignored: self.ignored,
            ignore_reason: self.ignore_reason.clone(),
            ..Self::default()
        }
    }

    /// The class after a `gpu` attribute that has no `hw` beside it.
    fn implied_class(&self) -> Class {
        let inherited = self.attributes().rev().find_map(|attribute| match attribute {
            Attribute::Class(class) => Some(*class),
            _ => None,
        });
        match inherited.unwrap_or_default() {
            Class::Unclassified | Class::Generic | Class::Cpu if self.gpu.is_some() => {
                Class::Accelerator
            }
            class => class,
        }
    }

    pub fn attributes(&self) -> impl DoubleEndedIterator<Item = &Attribute> {
        self.given.iter().map(|given| &given.attribute)
    }

    pub fn provider(&self) -> Option<&Quoted> {
        self.gpu.as_ref()?.from.as_ref()
    }

    pub fn conditions(&self) -> impl Iterator<Item = &Quoted> {
        self.given.iter().flat_map(Given::conditions)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ShouldPanic {
    /// A part of the message.
    pub expected: Option<Text>,
}

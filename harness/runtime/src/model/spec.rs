//! Combines a test's attributes from its enclosing modules, the test itself and `hwtest.toml`.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Attribute, Class, Dependency, Given, Gpu, Mpi, Quoted, Text, VariantSpec};

/// All attributes that apply to a test.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Spec {
    /// Every attribute, from the outermost scope to the innermost. The planner reads this list for
    /// the attributes that may depend on the device lease.
    pub given: Vec<Given>,
    /// The hardware class. The fields from here to `agrees` hold the combined effect of the
    /// structural attributes; see [`Attribute::is_structural`].
    pub class: Class,
    pub gpu: Option<Arc<Gpu>>,
    pub variants: Vec<Arc<VariantSpec>>,
    pub mpi: Option<Mpi>,
    pub tags: Vec<Text>,
    pub depends_on: Vec<Dependency>,
    pub preserve: Vec<Text>,
    pub agrees: bool,
    pub is_bench: bool,
    /// Whether the test is a doctest with `no_run`.
    pub is_only_compiled: bool,
    /// Whether this one job stands for all tests of a binary that cannot list them. Name filters
    /// are then passed on to that binary.
    pub is_whole: bool,
    /// Whether an `is_whole` job was given name filters, so that its pass says nothing about the
    /// binary's other tests.
    #[serde(skip)]
    pub is_filtered: bool,
    pub ignored: bool,
    pub ignore_reason: Option<Text>,
    pub should_panic: Option<ShouldPanic>,
}

impl Spec {
    /// Adds the attributes of a more specific scope: a module, the test itself, or an entry in
    /// `hwtest.toml`.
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

    /// Returns the spec for this test's `::agreement` instance. It keeps the class, the tags and
    /// `#[ignore]`, but needs none of the test's resources.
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

    /// Returns the class that applies after a `#[gpu]` attribute with no `#[hw]` on the same item.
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
    /// A substring that the panic message must contain.
    pub expected: Option<Text>,
}

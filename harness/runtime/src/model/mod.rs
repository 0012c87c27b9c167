//! The data types that a test binary and its supervisor share.

mod attribute;
mod class;
mod device;
pub mod expand;
mod fact;
mod index;
mod instance;
mod manifest;
mod outcome;
mod scale;
mod seed;
mod spec;
mod stack;
mod values;
mod version;

pub use self::attribute::{
    Attribute, Count, Dependency, Given, Gpu, Lock, Mpi, Quoted, VariantSpec, Xfail,
};
pub use self::class::{CLASS_FLAG, Class, spell_out_classes};
pub use self::device::{Device, Distinction, Vendor, pci_address};
pub use self::fact::{Fact, Kind, Written};
pub use self::index::{BinaryId, ById, GroupId, JobId, SetId, SlotId, SpecId, TestIndex};
pub use self::instance::{AGREEMENT, Case, Combination, Instance, Placement, TestId};
pub use self::manifest::{
    Axis, Cases, Compiled, Exports, Hook, Manifest, Place, Probe, Stage, Target, Test, TrialName,
    Value, fingerprint,
};
pub use self::outcome::{Failure, Outcome, Skip, code};
pub use self::scale::Scale;
pub use self::seed::Seed;
pub use self::spec::{ShouldPanic, Spec};
pub use self::stack::{Frame, Panic, Stack};
pub use self::values::{Encoding, Margin, NumberFormat, Returned, Sibling, Tolerance, Values};
pub use self::version::{ParseVersionError, Version};

/// A string that is usually a literal in the binary, so that building a manifest need not copy it.
pub type Text = std::borrow::Cow<'static, str>;

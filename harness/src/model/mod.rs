//! The words that all stages share. Each owns its data and can be serialised, so none is tied to
//! the process or the binary that it came from.

mod class;
mod device;
mod event;
mod fact;
mod index;
mod instance;
mod manifest;
mod needs;
mod outcome;
mod shard;
mod spec;
mod stack;
mod version;

pub use self::class::Class;
pub(crate) use self::device::pci_address;
pub use self::device::{Device, Vendor};
pub(crate) use self::event::{Event, INTERRUPTED, Observer, SLOW_SECONDS, SickDevice};
pub use self::fact::Fact;
pub(crate) use self::fact::{Kind, Written};
pub(crate) use self::index::{BinaryId, ById, GroupId, JobId, SetId, SlotId, SpecId, TestIndex};
pub(crate) use self::instance::{Case, Combination, Instance, Placement, TestId};
pub use self::manifest::Stage;
pub(crate) use self::manifest::{
    Axis, Binary, Cases, Exports, Foreign, Hook, Manifest, Place, Probe, Source, TargetKind, Test,
    TrialName, Value, fingerprint,
};
pub(crate) use self::needs::{DeviceNeed, Lock, Needs, Share, Tenant, Wrapper};
pub(crate) use self::outcome::{
    Attempt, Failure, Outcome, Produced, Ran, Skip, Subtest, TestResult, code,
};
pub(crate) use self::shard::{BadShard, Identity, Shard, Timings};
pub(crate) use self::spec::{Dependency, Env, Gpu, Mpi, Quoted, ShouldPanic, Spec, Variant, Xfail};
pub(crate) use self::stack::{Frame, Panic, Stack};
pub use self::version::{ParseVersionError, Version};

/// Text that a binary has compiled in, and so need not copy to describe itself.
pub(crate) type Text = std::borrow::Cow<'static, str>;

//! The data types that all stages share: the runtime's model, re-exported, and the types that only
//! the supervisor needs.

mod binary;
mod by_lease;
mod event;
mod needs;
mod result;
mod shard;
mod turns;

pub use hwtest_runtime::model::*;

pub use self::binary::{
    Archived, Binary, Foreign, LostTestSuspect, SourceFindings, TargetKind, TestSource,
};
pub(crate) use self::by_lease::{ByLease, Reach};
pub(crate) use self::event::{Event, Observer};
pub use self::event::{INTERRUPTED, SLOW_SECONDS, SickDevice};
pub use self::needs::{DeviceNeed, Needs, Share, Tenant};
pub use self::result::{Attempt, AttemptRun, Subtest, Symptom, TestResult, UNEXPECTED_PASS};
pub(crate) use self::result::{AttemptInputs, Produced};
pub use self::shard::{BadShard, Identity, Shard, Timings};
pub use self::turns::{LockUsers, Turns};

/// A binary's list of tests, together with the cargo target that it was built from.
pub type Manifest = hwtest_runtime::model::Manifest<Binary>;

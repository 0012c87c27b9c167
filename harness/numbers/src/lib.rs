//! How [hwtest](https://docs.rs/hwtest) compares numbers: for `assert_close!`, for `#[agree]`, and for a report of several
//! machines. It is a crate of its own so that a test binary which compares none links none of it.
//!
//! Only [`Number`] is a stable interface, as `hwtest::Number`.

// Each module may import only those above it; a test holds them to that. The blank lines keep rustfmt
// from sorting them.
mod number;

mod arguments;

pub mod rule;

pub mod comparison;

pub mod wording;

pub mod assertion;

pub mod stored;

pub mod agreement;

pub mod returning;

pub use self::arguments::Arguments;
pub use self::number::{Exact, Number};

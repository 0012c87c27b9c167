//! Compares numbers for hwtest: in `assert_close!`, in `#[agree]`, and in reports that cover
//! several machines. This is a separate crate so that test binaries which compare no numbers do not
//! link it.
//!
//! The only stable interface is [`Number`], which is re-exported as `hwtest::Number`.

// Each module may import only the modules above it, and a test enforces that. The blank lines keep
// rustfmt from sorting the list.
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

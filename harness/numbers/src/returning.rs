//! The types that an `#[agree]` test may return, and how the worker stores the returned values.

use std::fmt::Debug;
use std::process::{ExitCode, Termination};

use hwtest_runtime::model::Values;
use hwtest_runtime::text::cannot_write;
use hwtest_runtime::worker::numbers::{
    Destination, destination, refuse_values, report_values, tolerance_scale,
};

use crate::arguments::Arguments;
use crate::number::{Number, format_of};
use crate::{agreement, stored};

/// The maximum size of the values that a test may return, in MiB.
const MAX_MIB: usize = 256;

#[diagnostic::on_unimplemented(
    message = "an `#[agree]` test cannot return `{Self}`",
    note = "return a number, or a slice, array or vector of numbers, or a `Result` or an `Option` of that"
)]
pub trait Returnable {
    /// Writes the values to a file, reports the file to the supervisor, and returns the test's exit
    /// code.
    fn keep(self, arguments: Arguments) -> ExitCode;
}

impl<T: Number> Returnable for T {
    fn keep(self, arguments: Arguments) -> ExitCode {
        keep(&[self], arguments)
    }
}

macro_rules! lists {
    ($([$($generics:tt)*] $type:ty,)*) => {$(
        impl<T: Number, $($generics)*> Returnable for $type {
            fn keep(self, arguments: Arguments) -> ExitCode {
                keep(&self[..], arguments)
            }
        }
    )*};
}

lists! {
    [] Vec<T>,
    [] Box<[T]>,
    [] &[T],
    [const N: usize] [T; N],
}

impl<R: Returnable, E: Debug> Returnable for Result<R, E> {
    fn keep(self, arguments: Arguments) -> ExitCode {
        self.map(|values| values.keep(arguments)).report()
    }
}

/// An MPI rank that has no result returns `None`, as after a reduction to another rank.
impl<R: Returnable> Returnable for Option<R> {
    fn keep(self, arguments: Arguments) -> ExitCode {
        self.map_or(ExitCode::SUCCESS, |values| values.keep(arguments))
    }
}

fn keep<T: Number>(values: &[T], arguments: Arguments) -> ExitCode {
    if let Err(why) = store(values, arguments) {
        refuse_values(format!("`#[agree]` cannot take what the test has returned: {why}"));
    }
    ExitCode::SUCCESS
}

fn store<T: Number>(numbers: &[T], arguments: Arguments) -> Result<(), Box<dyn std::error::Error>> {
    let (count, bytes) = (numbers.len(), size_of_val(numbers));
    if bytes > MAX_MIB << 20 {
        return Err(format!("its {bytes} bytes are over the limit of {MAX_MIB} MiB").into());
    }
    let shape = arguments.shape_of(count)?.into();
    let Some(Destination { file, rank, first }) = destination().transpose()? else {
        return Ok(());
    };
    stored::write(&file, numbers).map_err(cannot_write(&file))?;
    let values = Values {
        file,
        count,
        format: format_of::<T>(),
        shape,
        tolerance: arguments.tolerance::<T>(),
        default_tolerance: Arguments::NONE.tolerance::<T>(),
        rank,
        run: 1,
    };
    // Under `--repeat`, values that agree with the first run are not kept, or they would fill the
    // disk.
    let is_as_before =
        first.map_or(Ok(false), |first| agreement::agree(&values, &first, tolerance_scale()))?;
    report_values((!is_as_before).then_some(values));
    Ok(())
}

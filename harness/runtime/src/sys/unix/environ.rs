//! Changes and checks the environment safely while other threads may be running the user's code.
//!
//! `setenv` frees the `environ` array that another thread's `getenv` may be reading, and a test's
//! `setenv` could free the array that we read. But the C library never frees an array that it did
//! not allocate. So we change the environment by installing a whole array of our own, and read only
//! such arrays directly.

use std::ffi::{CString, OsStr, OsString, c_char};
use std::os::unix::ffi::OsStrExt;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, Ordering};
use std::sync::{Mutex, PoisonError};

use super::kernel;
use crate::sys::{Change, changed_variable};

type Array = &'static [AtomicPtr<c_char>];

/// Every array that we have installed, with its strings. None is ever freed, because another thread
/// may still be reading it.
static ARRAYS: Mutex<Vec<(Array, Vec<CString>)>> = Mutex::new(Vec::new());

/// Sets these environment variables, and removes those whose value is `None`.
pub fn change_environment(
    changes: impl IntoIterator<Item = (impl AsRef<OsStr>, Option<impl AsRef<OsStr>>)>,
) {
    let mut variables: Vec<(OsString, OsString)> = std::env::vars_os().collect();
    for (name, value) in changes {
        variables.retain(|(other, _)| other != name.as_ref());
        variables.extend(value.map(|value| (name.as_ref().into(), value.as_ref().into())));
    }
    install(&variables);
}

fn install(variables: &[(OsString, OsString)]) -> Array {
    let entry = |(name, value): &(OsString, OsString)| {
        CString::new([name.as_bytes(), b"=", value.as_bytes()].concat()).ok()
    };
    let strings: Vec<CString> = variables.iter().filter_map(entry).collect();
    let pointers = strings.iter().map(|string| string.as_ptr().cast_mut()).chain([null_mut()]);
    let array: Array = Vec::from_iter(pointers.map(AtomicPtr::new)).leak();
    ARRAYS.lock().unwrap_or_else(PoisonError::into_inner).push((array, strings));
    kernel::environ().store(array[0].as_ptr(), Ordering::Release);
    array
}

fn is_in_place(array: Array) -> bool {
    kernel::environ().load(Ordering::Acquire) == array[0].as_ptr()
}

/// A snapshot of the environment that is cheap to compare: any change either replaces the `environ`
/// array or changes a pointer in it.
pub(super) struct Snapshot {
    array: Array,
    addresses: Vec<usize>,
    variables: Vec<(OsString, OsString)>,
}

impl Snapshot {
    pub(super) fn take() -> Self {
        let last = ARRAYS.lock().unwrap_or_else(PoisonError::into_inner).last().map(|last| last.0);
        let array = last.filter(|array| is_in_place(array));
        let variables = Vec::from_iter(std::env::vars_os());
        let array = array.unwrap_or_else(|| install(&variables));
        Self {
            array,
            variables,
            addresses: array.iter().map(|at| at.load(Ordering::Relaxed).addr()).collect(),
        }
    }

    /// Returns the first variable that differs from the snapshot. Setting a variable to its current
    /// value is not a change.
    pub(super) fn change(&self) -> Option<Change> {
        if self.is_untouched() { None } else { changed_variable(&self.variables) }
    }

    fn is_untouched(&self) -> bool {
        let size = size_of_val(self.array);
        // SAFETY: both buffers have `size` bytes, and the array is never freed. A concurrent change
        // by another thread can only affect the result of the comparison.
        let same = || unsafe {
            libc::memcmp(self.array.as_ptr().cast(), self.addresses.as_ptr().cast(), size) == 0
        };
        is_in_place(self.array) && same()
    }
}

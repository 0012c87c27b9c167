//! C libraries, loaded at run time so that the examples build without any SDK.

#![allow(unsafe_code)]

pub mod cuda;

pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// Calls a function that returns 0 for success. Each argument comes with its C type.
macro_rules! call {
    ($library:expr, $name:ident($($argument:expr => $type:ty),*)) => {{
        let name = stringify!($name);
        match $library.get::<unsafe extern "C" fn($($type),*) -> i32>(name.as_bytes())?($($argument),*) {
            0 => {}
            code => return Err(format!("{name} failed with code {code}").into()),
        }
    }};
}
use call;

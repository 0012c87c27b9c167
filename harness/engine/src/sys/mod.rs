//! The operating system, as the runtime has it, and what only a supervisor needs of it.

#![allow(unsafe_code)]

#[cfg(feature = "nvidia")]
pub(crate) mod nvml;
#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod system;

pub(crate) use hwtest_runtime::sys::*;

pub(crate) use self::system::*;

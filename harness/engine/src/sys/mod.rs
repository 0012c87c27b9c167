//! Access to the operating system: re-exports the runtime's `sys`, and adds the calls that only a
//! supervisor needs.

#![allow(unsafe_code)]

#[cfg(feature = "nvidia")]
pub(crate) mod nvml;
#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod system;

pub(crate) use hwtest_runtime::sys::*;

pub(crate) use self::system::*;

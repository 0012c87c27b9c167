//! The operating system, as the runtime has it, and the drivers that only a supervisor calls.

#![allow(unsafe_code)]

#[cfg(feature = "nvidia")]
pub(crate) mod nvml;

pub(crate) use hwtest_runtime::sys::*;

//! A kernel on one OpenCL device.

mod sys;

pub use self::sys::Scaler;

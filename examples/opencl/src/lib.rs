//! An OpenCL kernel that multiplies integers by a factor, on one device.

mod sys;

pub use self::sys::Scaler;

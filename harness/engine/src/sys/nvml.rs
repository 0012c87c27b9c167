//! Minimal bindings to NVML, NVIDIA's management library, which is loaded at run time.
//!
//! The signatures come from `nvml.h`. The `nvml-wrapper` crate has them too, but would add a
//! quarter to a user's cold build.

use std::ffi::{CStr, c_char, c_int, c_uint, c_ulonglong, c_void};
use std::ptr::null_mut;

use libloading::Library;

const LIBRARY: &str = if cfg!(windows) { "nvml.dll" } else { "libnvidia-ml.so.1" };

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The driver lacks this function. WSL and older drivers lack individual queries, and a
    /// container may have NVML without CUDA.
    #[error("this driver lacks {0}")]
    Unsupported(&'static str),
    /// The device or property does not exist, or this process has no permission to see it.
    #[error("{0}")]
    Absent(String),
    /// Some drivers return this error for an empty MIG slot.
    #[error("{0}")]
    InvalidArgument(String),
    #[error("the driver is not loaded")]
    NoDriver,
    #[error("{0}")]
    Failed(String),
}

type Result<T> = std::result::Result<T, Error>;

/// `nvmlDevice_t`.
type RawDevice = *mut c_void;

const SUCCESS: c_uint = 0;
const INVALID_ARGUMENT: c_uint = 2;
const NOT_SUPPORTED: c_uint = 3;
const NO_PERMISSION: c_uint = 4;
const NOT_FOUND: c_uint = 6;
const DRIVER_NOT_LOADED: c_uint = 9;
const LIBRARY_NOT_FOUND: c_uint = 12;
const FUNCTION_NOT_FOUND: c_uint = 13;

/// Calls an NVML function, which may be missing from the library, and turns its status code into a
/// `Result`. Each argument is written as `value => type`, with the type from `nvml.h`.
macro_rules! call {
    ($nvml:expr, $name:ident($($argument:expr => $type:ty),*)) => {{
        let name = stringify!($name);
        let function = $nvml.0.get::<unsafe extern "C" fn($($type),*) -> c_uint>(name.as_bytes());
        $nvml.check(name, function.map_or(FUNCTION_NOT_FOUND, |function| function($($argument),*)))
    }};
}

/// `nvmlMemory_t`.
#[derive(Default)]
#[repr(C)]
struct Memory {
    total: c_ulonglong,
    free: c_ulonglong,
    used: c_ulonglong,
}

/// `nvmlPciInfo_t`.
#[derive(Default)]
#[repr(C)]
struct PciInfo {
    legacy_bus_id: [u8; 16],
    numbers: [c_uint; 5],
    bus_id: [u8; 32],
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ComputeMode {
    Shared,
    Prohibited,
    ExclusiveProcess,
}

/// The loaded and initialised library. Dropping it shuts NVML down.
pub(crate) struct Nvml(Library);

/// A GPU or a MIG instance.
pub(crate) struct DeviceHandle<'a>(&'a Nvml, RawDevice);

impl Nvml {
    /// Loads and initialises NVML. Returns `None` if the library is not installed.
    pub(crate) fn open() -> Option<Result<Self>> {
        // SAFETY: the library's initialisers are the driver's, and expect to be run.
        let nvml = match unsafe { Library::new(LIBRARY) }.map_err(|error| error.to_string()) {
            Ok(library) => Self(library),
            Err(error) => return (!is_absent(&error)).then_some(Err(Error::Failed(error))),
        };
        // SAFETY: the function has no arguments.
        Some(unsafe { call!(nvml, nvmlInit_v2()) }.map(|()| nvml))
    }

    fn check(&self, function: &'static str, status: c_uint) -> Result<()> {
        let described = || format!("{function}: {}", self.error_string(status));
        match status {
            SUCCESS => Ok(()),
            NOT_SUPPORTED | FUNCTION_NOT_FOUND | LIBRARY_NOT_FOUND => {
                Err(Error::Unsupported(function))
            }
            INVALID_ARGUMENT => Err(Error::InvalidArgument(described())),
            DRIVER_NOT_LOADED => Err(Error::NoDriver),
            NOT_FOUND | NO_PERMISSION => Err(Error::Absent(described())),
            _ => Err(Error::Failed(described())),
        }
    }

    /// Returns NVML's description of a status code.
    fn error_string(&self, status: c_uint) -> String {
        // SAFETY: for any status, the function returns a string that lives as long as the library.
        unsafe {
            match self.0.get::<unsafe extern "C" fn(c_uint) -> *const c_char>(b"nvmlErrorString") {
                Ok(error_string) => {
                    CStr::from_ptr(error_string(status)).to_string_lossy().into_owned()
                }
                Err(_) => format!("error {status}"),
            }
        }
    }

    /// Returns the driver's CUDA version as `major * 1000 + minor * 10`.
    pub(crate) fn cuda_version(&self) -> Result<u32> {
        let mut version: c_int = 0;
        // SAFETY: the function writes one integer.
        unsafe { call!(self, nvmlSystemGetCudaDriverVersion_v2(&mut version => *mut c_int)) }?;
        Ok(version.unsigned_abs())
    }

    pub(crate) fn gpu_count(&self) -> Result<u32> {
        let mut count: c_uint = 0;
        // SAFETY: the function writes one integer.
        unsafe { call!(self, nvmlDeviceGetCount_v2(&mut count => *mut c_uint)) }.map(|()| count)
    }

    pub(crate) fn gpu(&self, index: c_uint) -> Result<DeviceHandle<'_>> {
        let mut gpu: RawDevice = null_mut();
        // SAFETY: the function checks the index, and writes one handle.
        unsafe {
            call!(self, nvmlDeviceGetHandleByIndex_v2(index => c_uint, &mut gpu => *mut RawDevice))
        }?;
        Ok(DeviceHandle(self, gpu))
    }
}

impl Drop for Nvml {
    fn drop(&mut self) {
        // SAFETY: no handle outlives its `Nvml`. If initialisation failed, this call only returns
        // an error.
        let _ = unsafe { call!(self, nvmlShutdown()) };
    }
}

impl DeviceHandle<'_> {
    pub(crate) fn uuid(&self) -> Result<String> {
        // SAFETY: the handle is live, and the buffer comes with its size.
        string(|buffer, size| unsafe {
            call!(self.0, nvmlDeviceGetUUID(self.1 => RawDevice, buffer => *mut c_char, size => c_uint))
        })
    }

    pub(crate) fn name(&self) -> Result<String> {
        // SAFETY: the handle is live, and the buffer comes with its size.
        string(|buffer, size| unsafe {
            call!(self.0, nvmlDeviceGetName(self.1 => RawDevice, buffer => *mut c_char, size => c_uint))
        })
    }

    pub(crate) fn compute_capability(&self) -> Result<(i32, i32)> {
        let (mut major, mut minor): (c_int, c_int) = (0, 0);
        // SAFETY: the handle is live, and the function writes two integers.
        unsafe {
            call!(self.0, nvmlDeviceGetCudaComputeCapability(self.1 => RawDevice, &mut major => *mut c_int, &mut minor => *mut c_int))
        }?;
        Ok((major, minor))
    }

    /// Returns the total memory in bytes.
    pub(crate) fn memory(&self) -> Result<u64> {
        let mut memory = Memory::default();
        // SAFETY: the handle is live, and the function writes one structure.
        unsafe {
            call!(self.0, nvmlDeviceGetMemoryInfo(self.1 => RawDevice, &mut memory => *mut Memory))
        }?;
        Ok(memory.total)
    }

    /// Returns the PCI address, such as `00000000:3B:00.0`.
    pub(crate) fn pci_address(&self) -> Result<String> {
        let mut info = PciInfo::default();
        // SAFETY: the handle is live, and the function writes one `nvmlPciInfo_t`.
        unsafe {
            call!(self.0, nvmlDeviceGetPciInfo_v3(self.1 => RawDevice, &mut info => *mut PciInfo))
        }?;
        Ok(text_of(&info.bus_id))
    }

    pub(crate) fn compute_mode(&self) -> Result<ComputeMode> {
        let mut mode: c_uint = 0;
        // SAFETY: the handle is live, and the function writes one integer.
        unsafe {
            call!(self.0, nvmlDeviceGetComputeMode(self.1 => RawDevice, &mut mode => *mut c_uint))
        }?;
        Ok(match mode {
            2 => ComputeMode::Prohibited,
            3 => ComputeMode::ExclusiveProcess,
            _ => ComputeMode::Shared,
        })
    }

    pub(crate) fn is_in_mig_mode(&self) -> Result<bool> {
        let (mut current, mut pending): (c_uint, c_uint) = (0, 0);
        // SAFETY: the handle is live, and the function writes two integers.
        unsafe {
            call!(self.0, nvmlDeviceGetMigMode(self.1 => RawDevice, &mut current => *mut c_uint, &mut pending => *mut c_uint))
        }?;
        Ok(current != 0)
    }

    /// Returns the maximum number of MIG instances on this GPU. Some slots may be empty.
    pub(crate) fn mig_slots(&self) -> Result<u32> {
        let mut count: c_uint = 0;
        // SAFETY: the handle is live, and the function writes one integer.
        unsafe { call!(self.0, nvmlDeviceGetMaxMigDeviceCount(self.1 => RawDevice, &mut count => *mut c_uint)) }.map(|()| count)
    }

    pub(crate) fn mig_instance(&self, slot: c_uint) -> Result<Self> {
        let mut part: RawDevice = null_mut();
        // SAFETY: the handle is live; the function checks the slot, and writes one handle.
        unsafe {
            call!(self.0, nvmlDeviceGetMigDeviceHandleByIndex(self.1 => RawDevice, slot => c_uint, &mut part => *mut RawDevice))
        }?;
        Ok(Self(self.0, part))
    }
}

/// Lets `fill` write a C string to a buffer of the given size, and returns that string.
fn string(fill: impl FnOnce(*mut c_char, c_uint) -> Result<()>) -> Result<String> {
    let mut buffer = [0u8; 256];
    fill(buffer.as_mut_ptr().cast(), buffer.len() as c_uint)?;
    Ok(text_of(&buffer))
}

fn text_of(buffer: &[u8]) -> String {
    CStr::from_bytes_until_nul(buffer).unwrap_or_default().to_string_lossy().into_owned()
}

/// Whether the dynamic loader's error means that NVML is not installed, as opposed to broken.
///
/// The loader reports errors only as text. For a damaged library the text starts with its full
/// path, and for a missing dependency with the dependency's name.
fn is_absent(error: &str) -> bool {
    !cfg!(target_os = "linux")
        || error.trim_start_matches("Error loading shared library ").starts_with(LIBRARY)
        || error.starts_with("Dynamic loading not supported")
}

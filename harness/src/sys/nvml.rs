//! The few questions that we ask of NVML, NVIDIA's management library, which is loaded at run time.

use std::ffi::{CStr, c_char, c_uint};
use std::ptr::null_mut;

use nvml_wrapper_sys::bindings::{self as c, NvmlLib, nvmlDevice_t, nvmlReturn_t};

pub(crate) const LIBRARY: &str = if cfg!(windows) { "nvml.dll" } else { "libnvidia-ml.so.1" };

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    /// The loader's own words.
    #[error("{0}")]
    Load(String),
    /// WSL and older drivers lack single queries.
    #[error("this driver lacks {0}")]
    Unsupported(&'static str),
    /// What was asked about is not there, or not ours to see.
    #[error("{0}")]
    Absent(String),
    #[error("{0}")]
    Failed(String),
}

type Result<T> = std::result::Result<T, Error>;

/// Calls a function, which may be missing from the library, and checks its status.
macro_rules! call {
    ($nvml:expr, $function:ident($($argument:expr),*)) => {
        $nvml.check(stringify!($function), $nvml.0.$function.as_ref().ok().map(|f| f($($argument),*)))
    };
}

pub(crate) struct Nvml(NvmlLib);

/// A GPU or a MIG instance.
pub(crate) struct Handle<'a>(&'a Nvml, nvmlDevice_t);

impl Nvml {
    pub(crate) fn open() -> Result<Self> {
        // SAFETY: the library's initialisers are the driver's, and expect to be run.
        let library = unsafe { NvmlLib::new(LIBRARY) };
        let nvml = Self(library.map_err(|error| Error::Load(error.to_string()))?);
        // SAFETY: it takes nothing.
        unsafe { call!(nvml, nvmlInit_v2()) }.map(|()| nvml)
    }

    fn check(&self, function: &'static str, status: Option<nvmlReturn_t>) -> Result<()> {
        let describe = |status| {
            let Ok(words) = &self.0.nvmlErrorString else { return format!("error {status}") };
            // SAFETY: for any status, it gives a string that lives as long as the library.
            format!("{function}: {}", unsafe { CStr::from_ptr(words(status)) }.to_string_lossy())
        };
        match status.ok_or(Error::Unsupported(function))? {
            c::nvmlReturn_enum_NVML_SUCCESS => Ok(()),
            c::nvmlReturn_enum_NVML_ERROR_NOT_SUPPORTED
            | c::nvmlReturn_enum_NVML_ERROR_FUNCTION_NOT_FOUND => Err(Error::Unsupported(function)),
            status @ (c::nvmlReturn_enum_NVML_ERROR_NOT_FOUND
            | c::nvmlReturn_enum_NVML_ERROR_NO_PERMISSION
            | c::nvmlReturn_enum_NVML_ERROR_LIBRARY_NOT_FOUND) => {
                Err(Error::Absent(describe(status)))
            }
            status => Err(Error::Failed(describe(status))),
        }
    }

    /// The major version times 1000, plus the minor times 10.
    pub(crate) fn cuda_version(&self) -> Result<u32> {
        let mut version = 0;
        // SAFETY: it writes one integer.
        unsafe { call!(self, nvmlSystemGetCudaDriverVersion_v2(&mut version)) }?;
        Ok(version.unsigned_abs())
    }

    pub(crate) fn gpu_count(&self) -> Result<u32> {
        let mut count = 0;
        // SAFETY: it writes one integer.
        unsafe { call!(self, nvmlDeviceGetCount_v2(&mut count)) }.map(|()| count)
    }

    pub(crate) fn gpu(&self, index: u32) -> Result<Handle<'_>> {
        let mut gpu = null_mut();
        // SAFETY: it checks the index, and writes one handle.
        unsafe { call!(self, nvmlDeviceGetHandleByIndex_v2(index, &mut gpu)) }?;
        Ok(Handle(self, gpu))
    }
}

impl Drop for Nvml {
    fn drop(&mut self) {
        // SAFETY: no handle outlives its `Nvml`. After a failed start this only fails too.
        let _ = unsafe { call!(self, nvmlShutdown()) };
    }
}

impl Handle<'_> {
    pub(crate) fn uuid(&self) -> Result<String> {
        // SAFETY: the handle is live, and the buffer comes with its size.
        string(|buffer, size| unsafe { call!(self.0, nvmlDeviceGetUUID(self.1, buffer, size)) })
    }

    pub(crate) fn name(&self) -> Result<String> {
        // SAFETY: the handle is live, and the buffer comes with its size.
        string(|buffer, size| unsafe { call!(self.0, nvmlDeviceGetName(self.1, buffer, size)) })
    }

    pub(crate) fn compute_capability(&self) -> Result<(i32, i32)> {
        let (mut major, mut minor) = (0, 0);
        // SAFETY: the handle is live, and it writes two integers.
        unsafe {
            call!(self.0, nvmlDeviceGetCudaComputeCapability(self.1, &mut major, &mut minor))
        }?;
        Ok((major, minor))
    }

    pub(crate) fn memory(&self) -> Result<u64> {
        let mut memory = c::nvmlMemory_t { total: 0, free: 0, used: 0 };
        // SAFETY: the handle is live, and it writes one `nvmlMemory_t`.
        unsafe { call!(self.0, nvmlDeviceGetMemoryInfo(self.1, &mut memory)) }?;
        Ok(memory.total)
    }

    pub(crate) fn is_in_mig_mode(&self) -> Result<bool> {
        let (mut current, mut pending) = (0, 0);
        // SAFETY: the handle is live, and it writes two integers.
        unsafe { call!(self.0, nvmlDeviceGetMigMode(self.1, &mut current, &mut pending)) }?;
        Ok(current != 0)
    }

    pub(crate) fn mig_slots(&self) -> Result<u32> {
        let mut count = 0;
        // SAFETY: the handle is live, and it writes one integer.
        unsafe { call!(self.0, nvmlDeviceGetMaxMigDeviceCount(self.1, &mut count)) }.map(|()| count)
    }

    pub(crate) fn mig_instance(&self, slot: u32) -> Result<Self> {
        let mut part = null_mut();
        // SAFETY: the handle is live; it checks the slot, and writes one handle.
        unsafe { call!(self.0, nvmlDeviceGetMigDeviceHandleByIndex(self.1, slot, &mut part)) }?;
        Ok(Self(self.0, part))
    }
}

fn string(fill: impl FnOnce(*mut c_char, c_uint) -> Result<()>) -> Result<String> {
    let mut buffer = [0u8; 256];
    fill(buffer.as_mut_ptr().cast(), buffer.len() as c_uint)?;
    Ok(CStr::from_bytes_until_nul(&buffer).unwrap_or_default().to_string_lossy().into_owned())
}

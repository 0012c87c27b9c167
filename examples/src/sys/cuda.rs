//! Bindings to the CUDA driver that list the visible GPUs, and run kernels on the first one.

use std::ffi::{CStr, c_char, c_void};
use std::ptr::null_mut;
use std::sync::LazyLock;

use libloading::Library;

use super::{Result, call};

type Handle = *mut c_void;

/// Two kernels in PTX, which the driver compiles for any GPU. In `sum`, block `i` adds `b[i]` to
/// `a[i]`. `spin` loops until `a[0]` is not zero.
const KERNELS: &CStr = c"
.version 6.0
.target sm_50
.address_size 64
.visible .entry sum(.param .u64 a, .param .u64 b) {
    .reg .u32 %index;
    .reg .u64 %offset, %left, %right;
    .reg .f32 %x, %y;
    mov.u32 %index, %ctaid.x;
    mul.wide.u32 %offset, %index, 4;
    ld.param.u64 %left, [a];
    ld.param.u64 %right, [b];
    add.u64 %left, %left, %offset;
    add.u64 %right, %right, %offset;
    ld.f32 %x, [%left];
    ld.f32 %y, [%right];
    add.rn.f32 %x, %x, %y;
    st.f32 [%left], %x;
    ret;
}
.visible .entry spin(.param .u64 a, .param .u64 b) {
    .reg .u64 %flag;
    .reg .u32 %value;
    .reg .pred %waits;
    ld.param.u64 %flag, [a];
again:
    ld.volatile.u32 %value, [%flag];
    setp.eq.u32 %waits, %value, 0;
    @%waits bra again;
    ret;
}";

/// The error from `cuInit` when `CUDA_VISIBLE_DEVICES` selects no GPU.
const NO_DEVICE: i32 = 100;
/// The error from `cuInit` when `CUDA_VISIBLE_DEVICES` names a GPU twice.
const INVALID_DEVICE: i32 = 101;

/// The `cuDeviceGetAttribute` codes for the major and minor compute capability.
const CAPABILITY: [i32; 2] = [75, 76];

/// The driver library. Like the CUDA context, it is loaded once per worker process.
static DRIVER: LazyLock<std::result::Result<Library, libloading::Error>> = LazyLock::new(|| {
    // SAFETY: the driver has no initialiser that depends on us.
    unsafe { Library::new(if cfg!(windows) { "nvcuda.dll" } else { "libcuda.so.1" }) }
});

/// Returns the error from loading the driver library, or `None` if it loaded.
pub fn absence() -> Option<String> {
    DRIVER.as_ref().err().map(ToString::to_string)
}

/// Lists the GPUs that this process sees, in the driver's order. Each entry has the UUID, the
/// architecture and the PCI address, as in `6f1c2a3b-… sm_90 0000:1a:00.0`.
pub fn devices() -> Result<Vec<String>> {
    let (driver, mut count) = (DRIVER.as_ref()?, 0);
    // SAFETY: the signatures are those of cuda.h.
    unsafe {
        match driver.get::<unsafe extern "C" fn(u32) -> i32>(b"cuInit")?(0) {
            0 => call!(driver, cuDeviceGetCount(&mut count => *mut i32)),
            NO_DEVICE | INVALID_DEVICE => {}
            code => return Err(format!("cuInit failed with code {code}").into()),
        }
    }
    (0..count).map(|number| describe(driver, number)).collect()
}

fn describe(driver: &Library, number: i32) -> Result<String> {
    let (mut device, mut uuid, mut pci, mut capability) = (0, [0u8; 16], [0u8; 32], [0; 2]);
    // SAFETY: the signatures match cuda.h, and each buffer has the size that the driver expects or
    // is told.
    unsafe {
        call!(driver, cuDeviceGet(&mut device => *mut i32, number => i32));
        call!(driver, cuDeviceGetUuid_v2(uuid.as_mut_ptr() => *mut u8, device => i32));
        call!(driver, cuDeviceGetPCIBusId(pci.as_mut_ptr() => *mut u8, 32 => i32, device => i32));
        for (part, attribute) in capability.iter_mut().zip(CAPABILITY) {
            call!(driver, cuDeviceGetAttribute(part => *mut i32, attribute => i32, device => i32));
        }
    }
    let digits = format!("{:032x}", u128::from_be_bytes(uuid));
    let uuid = [0..8, 8..12, 12..16, 16..20, 20..32].map(|group| &digits[group]).join("-");
    let ([major, minor], pci) = (capability, CStr::from_bytes_until_nul(&pci)?.to_str()?);
    Ok(format!("{uuid} sm_{major}{minor} {}", pci.to_lowercase()))
}

/// The first visible GPU, with the kernels loaded. Device memory is not freed until the process
/// exits.
pub struct Gpu {
    driver: &'static Library,
    module: Handle,
}

/// An address in the GPU's memory.
#[derive(Clone, Copy)]
struct Address(u64);

impl Gpu {
    pub fn open() -> Result<Self> {
        let (driver, mut device, mut context, mut module) =
            (DRIVER.as_ref()?, 0, null_mut(), null_mut());
        // SAFETY: the signatures are those of cuda.h.
        unsafe {
            call!(driver, cuInit(0 => u32));
            call!(driver, cuDeviceGet(&mut device => *mut i32, 0 => i32));
            call!(driver, cuDevicePrimaryCtxRetain(&mut context => *mut Handle, device => i32));
            call!(driver, cuCtxSetCurrent(context => Handle));
            call!(driver, cuModuleLoadData(&mut module => *mut Handle, KERNELS.as_ptr() => *const c_char));
        }
        Ok(Self { driver, module })
    }

    pub fn add(&self, a: &[f32], b: &[f32]) -> Result<Vec<f32>> {
        assert_eq!(a.len(), b.len());
        let (left, right, mut sum) = (self.upload(a)?, self.upload(b)?, vec![0.0; a.len()]);
        self.launch(c"sum", a.len().try_into()?, [left, right])?;
        // SAFETY: the signature is that of cuda.h, and both buffers have the size of `a`.
        unsafe {
            call!(self.driver, cuMemcpyDtoH_v2(sum.as_mut_ptr() => *mut f32, left.0 => u64, size_of_val(a) => usize));
        }
        Ok(sum)
    }

    /// Provokes CUDA error 700 (illegal address). All later CUDA calls in this process fail too.
    pub fn read_an_illegal_address(&self) -> Result<()> {
        self.launch(c"sum", 1, [Address(16); 2])
    }

    /// Calls `announce`, and waits for a kernel that never ends.
    pub fn hang(&self, announce: impl FnOnce()) -> Result<()> {
        let flag = self.upload(&[0.0])?;
        announce();
        self.launch(c"spin", 1, [flag; 2])
    }

    fn upload(&self, values: &[f32]) -> Result<Address> {
        let (mut address, bytes) = (0, size_of_val(values));
        // SAFETY: the signatures are those of cuda.h, and both buffers hold `bytes` bytes.
        unsafe {
            call!(self.driver, cuMemAlloc_v2(&mut address => *mut u64, bytes => usize));
            call!(self.driver, cuMemcpyHtoD_v2(address => u64, values.as_ptr() => *const f32, bytes => usize));
        }
        Ok(Address(address))
    }

    /// Runs a kernel to its end, with one thread in each block.
    fn launch(&self, name: &CStr, blocks: u32, arguments: [Address; 2]) -> Result<()> {
        let (mut kernel, pointers) = (null_mut(), arguments.each_ref().map(|it| &raw const it.0));
        // SAFETY: the signatures match cuda.h, and each kernel takes two addresses. A bad address
        // harms only the GPU's context.
        unsafe {
            call!(self.driver, cuModuleGetFunction(&mut kernel => *mut Handle, self.module => Handle, name.as_ptr() => *const c_char));
            call!(self.driver, cuLaunchKernel(
                kernel => Handle, blocks => u32, 1 => u32, 1 => u32, 1 => u32, 1 => u32, 1 => u32, 0 => u32,
                null_mut() => Handle, pointers.as_ptr() => *const *const u64, null_mut() => Handle
            ));
            call!(self.driver, cuCtxSynchronize());
        }
        Ok(())
    }
}

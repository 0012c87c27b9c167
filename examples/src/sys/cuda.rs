//! A vector sum on the first visible NVIDIA GPU, through the CUDA driver.

use std::ffi::{CStr, c_char, c_void};
use std::ptr::null_mut;
use std::sync::LazyLock;

use libloading::Library;

use super::{Result, call};

type Handle = *mut c_void;

/// Block `i` adds `b[i]` to `a[i]`. The driver compiles this for whatever GPU there is.
const KERNEL: &CStr = c"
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
}";

/// Once for each worker, like the context that it keeps.
static DRIVER: LazyLock<std::result::Result<Library, libloading::Error>> = LazyLock::new(|| {
    // SAFETY: the driver has no initialiser that depends on us.
    unsafe { Library::new(if cfg!(windows) { "nvcuda.dll" } else { "libcuda.so.1" }) }
});

fn driver() -> Result<&'static Library> {
    let driver = DRIVER.as_ref()?;
    // SAFETY: the signature is that of cuda.h.
    unsafe { call!(driver, cuInit(0 => u32)) };
    Ok(driver)
}

pub fn device_count() -> Result<i32> {
    let mut count = 0;
    // SAFETY: the signature is that of cuda.h.
    unsafe { call!(driver()?, cuDeviceGetCount(&mut count => *mut i32)) };
    Ok(count)
}

pub fn add(a: &[f32], b: &[f32]) -> Result<Vec<f32>> {
    assert_eq!(a.len(), b.len());
    let (driver, bytes, blocks) = (driver()?, size_of_val(a), u32::try_from(a.len())?);
    let (mut device, mut context, mut module, mut kernel) = (0, null_mut(), null_mut(), null_mut());
    let mut buffers = [0u64; 2];
    let mut sum = vec![0.0; a.len()];
    // SAFETY: the signatures are those of cuda.h, and every buffer holds `bytes` bytes.
    unsafe {
        call!(driver, cuDeviceGet(&mut device => *mut i32, 0 => i32));
        call!(driver, cuDevicePrimaryCtxRetain(&mut context => *mut Handle, device => i32));
        call!(driver, cuCtxSetCurrent(context => Handle));
        call!(driver, cuModuleLoadData(&mut module => *mut Handle, KERNEL.as_ptr() => *const c_char));
        call!(driver, cuModuleGetFunction(&mut kernel => *mut Handle, module => Handle, c"sum".as_ptr() => *const c_char));
        for (buffer, values) in buffers.iter_mut().zip([a, b]) {
            call!(driver, cuMemAlloc_v2(buffer => *mut u64, bytes => usize));
            call!(driver, cuMemcpyHtoD_v2(*buffer => u64, values.as_ptr() => *const f32, bytes => usize));
        }
        let arguments = buffers.each_ref().map(std::ptr::from_ref);
        call!(driver, cuLaunchKernel(
            kernel => Handle, blocks => u32, 1 => u32, 1 => u32, 1 => u32, 1 => u32, 1 => u32, 0 => u32,
            null_mut() => Handle, arguments.as_ptr() => *const *const u64, null_mut() => Handle
        ));
        call!(driver, cuMemcpyDtoH_v2(sum.as_mut_ptr() => *mut f32, buffers[0] => u64, bytes => usize));
        for buffer in buffers {
            call!(driver, cuMemFree_v2(buffer => u64));
        }
        call!(driver, cuModuleUnload(module => Handle));
    }
    Ok(sum)
}

//! The calls into OpenCL.

use opencl3::command_queue::CommandQueue;
use opencl3::context::Context;
use opencl3::device::Device;
use opencl3::error_codes::ClError;
use opencl3::kernel::{ExecuteKernel, Kernel};
use opencl3::memory::{Buffer, CL_MEM_READ_WRITE};
use opencl3::program::Program;
use opencl3::types::CL_BLOCKING;

const SOURCE: &str =
    "kernel void scale(global int *values, int factor) { values[get_global_id(0)] *= factor; }";

pub struct Scaler {
    context: Context,
    queue: CommandQueue,
    program: Program,
}

impl Scaler {
    pub fn new(device: &Device) -> Result<Self, Box<dyn std::error::Error>> {
        let context = Context::from_device(device)?;
        let program = Program::create_and_build_from_source(&context, SOURCE, "")?;
        Ok(Self { queue: CommandQueue::create_default(&context, 0)?, context, program })
    }

    pub fn scale(&self, values: &mut [i32], factor: i32) -> Result<(), ClError> {
        let kernel = Kernel::create(&self.program, "scale")?;
        // SAFETY: the buffer and the work size have the length of `values`, the arguments match the
        // kernel's parameters, and both copies are blocking.
        unsafe {
            let mut buffer = Buffer::create(
                &self.context,
                CL_MEM_READ_WRITE,
                values.len(),
                std::ptr::null_mut(),
            )?;
            self.queue.enqueue_write_buffer(&mut buffer, CL_BLOCKING, 0, values, &[])?;
            ExecuteKernel::new(&kernel)
                .set_arg(&buffer)
                .set_arg(&factor)
                .set_global_work_size(values.len())
                .enqueue_nd_range(&self.queue)?;
            self.queue.enqueue_read_buffer(&buffer, CL_BLOCKING, 0, values, &[]).map(drop)
        }
    }
}

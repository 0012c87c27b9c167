//! Element-wise compute shaders.

mod conformance;

use bytemuck::Pod;
use wgpu::util::{BufferInitDescriptor, DeviceExt};
use wgpu::{BufferUsages, Device, Queue};

const WORKGROUP: usize = 64;

pub struct Gpu {
    pub device: Device,
    queue: Queue,
}

/// A type that has a name in WGSL.
pub trait Element: Pod {
    const WGSL: &str;
}

impl Element for f32 {
    const WGSL: &str = "f32";
}

impl Element for u32 {
    const WGSL: &str = "u32";
}

impl Element for u64 {
    const WGSL: &str = "u64";
}

impl Gpu {
    /// Opens a device with the adapter's limits and all its non-experimental features.
    pub fn open(adapter: &wgpu::Adapter) -> Result<Self, wgpu::RequestDeviceError> {
        let (device, queue) =
            pollster::block_on(adapter.request_device(&wgpu::DeviceDescriptor {
                required_features: adapter.features() - wgpu::Features::all_experimental_mask(),
                required_limits: adapter.limits(),
                ..Default::default()
            }))?;
        Ok(Self { device, queue })
    }

    /// Applies a WGSL expression of `x` to each value.
    pub fn map<T: Element>(&self, expression: &str, values: &[T]) -> Vec<T> {
        let buffer = self.device.create_buffer_init(&BufferInitDescriptor {
            label: None,
            contents: bytemuck::cast_slice(values),
            usage: BufferUsages::STORAGE | BufferUsages::COPY_SRC,
        });
        self.map_in_place::<T>(expression, &buffer, values.len());
        self.download(&buffer)
    }

    /// Applies a WGSL expression of `x` to the first `count` values of `buffer`, in place.
    pub fn map_in_place<T: Element>(&self, expression: &str, buffer: &wgpu::Buffer, count: usize) {
        let source = format!(
            "@group(0) @binding(0) var<storage, read_write> values: array<{}>;
             @compute @workgroup_size({WORKGROUP})
             fn main(@builtin(global_invocation_id) id: vec3<u32>) {{
                 if id.x < {count}u {{
                     let x = values[id.x];
                     values[id.x] = {expression};
                 }}
             }}",
            T::WGSL
        );
        let module = self.device.create_shader_module(wgpu::ShaderModuleDescriptor {
            label: None,
            source: wgpu::ShaderSource::Wgsl(source.into()),
        });
        let pipeline = self.device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
            label: None,
            layout: None,
            module: &module,
            entry_point: None,
            compilation_options: Default::default(),
            cache: None,
        });
        let bindings = self.device.create_bind_group(&wgpu::BindGroupDescriptor {
            label: None,
            layout: &pipeline.get_bind_group_layout(0),
            entries: &[wgpu::BindGroupEntry { binding: 0, resource: buffer.as_entire_binding() }],
        });
        let mut encoder = self.device.create_command_encoder(&Default::default());
        let mut pass = encoder.begin_compute_pass(&Default::default());
        pass.set_pipeline(&pipeline);
        pass.set_bind_group(0, &bindings, &[]);
        pass.dispatch_workgroups(count.div_ceil(WORKGROUP) as u32, 1, 1);
        drop(pass);
        self.queue.submit([encoder.finish()]);
    }

    fn download<T: Pod>(&self, buffer: &wgpu::Buffer) -> Vec<T> {
        let readable = self.device.create_buffer(&wgpu::BufferDescriptor {
            label: None,
            size: buffer.size(),
            usage: BufferUsages::MAP_READ | BufferUsages::COPY_DST,
            mapped_at_creation: false,
        });
        let mut encoder = self.device.create_command_encoder(&Default::default());
        encoder.copy_buffer_to_buffer(buffer, 0, &readable, 0, None);
        self.queue.submit([encoder.finish()]);
        readable
            .map_async(wgpu::MapMode::Read, .., |mapped| mapped.expect("the buffer is readable"));
        self.device.poll(wgpu::PollType::wait_indefinitely()).expect("the device is not lost");
        bytemuck::pod_collect_to_vec(&readable.get_mapped_range(..).expect("it is mapped"))
    }
}

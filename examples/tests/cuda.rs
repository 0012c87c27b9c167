//! A real kernel on a leased GPU. Without one, these tests skip and say why.

use examples::sys::{Result, cuda};
use hwtest::gpu;

hwtest::defaults! { #[hw(CUDA)] }

#[gpu(when = "compute >= 5.0")]
fn a_kernel_adds_two_vectors() -> Result<()> {
    let (a, b): (Vec<f32>, Vec<f32>) =
        (0..1000u16).map(|i| (f32::from(i), f32::from(2 * i))).unzip();
    assert_eq!(cuda::add(&a, &b)?, (0..1000u16).map(|i| f32::from(3 * i)).collect::<Vec<_>>());
    Ok(())
}

#[gpu]
fn the_driver_sees_only_the_lease() -> Result<()> {
    assert_eq!((cuda::device_count()?, hwtest::devices().len()), (1, 1));
    Ok(())
}

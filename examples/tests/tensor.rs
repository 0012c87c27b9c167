//! One suite, run in each of the tensor library's four modes.

use examples::tensor::{Disabled, Tensor};
use hwtest::{Variant, env, gpu, hw, variant, variants};

const EAGER: Variant = variant!(eager("TENSOR_EAGER=1"));
const EXPERIMENTAL: Variant = variant!(experimental("TENSOR_EXPERIMENTAL=nonzero:masked_select"));

#[hw(GENERIC)]
#[variants(default, unfunctionalized("TENSOR_DISABLE_FUNCTIONALIZATION=1"), EAGER, EXPERIMENTAL)]
mod operations {
    use super::*;

    #[test]
    fn a_chain_gives_the_right_values() {
        let (a, b) = (Tensor::new([1.0, 2.0]), Tensor::new([3.0, 4.0]));
        assert_eq!(a.add(&b).mul(&b).values(), [12.0, 24.0]);
    }

    #[test]
    fn an_update_in_place_does_not_reach_earlier_results() {
        let mut a = Tensor::new([1.0, 2.0]);
        let doubled = a.add(&a);
        a.scale_in_place(10.0);
        assert_eq!((doubled.values(), a.values()), (vec![2.0, 4.0], vec![10.0, 20.0]));
    }

    #[test]
    #[should_panic(expected = "the shapes differ")]
    fn unlike_shapes_are_refused() {
        Tensor::new([1.0]).add(&Tensor::new([1.0, 2.0])).values();
    }

    /// The GPU's sum is the reference.
    #[hw(CUDA)]
    #[gpu(shared)]
    fn a_sum_matches_the_gpus() {
        let (a, b) = ([0.1, -2.5, 1e20], [0.2, 2.5, 1.0]);
        let on_gpu = examples::sys::cuda::Gpu::open().and_then(|gpu| gpu.add(&a, &b)).unwrap();
        assert_eq!(Tensor::new(a).add(&Tensor::new(b)).values(), on_gpu);
    }
}

#[hw(GENERIC)]
#[env(unset = "TENSOR_EAGER", unset = "TENSOR_EXPERIMENTAL")]
mod modes {
    use super::*;

    fn sum() -> Tensor {
        Tensor::new([0.0, 1.0]).add(&Tensor::new([0.0, 6.0]))
    }

    #[test]
    fn work_waits_until_it_is_read() {
        assert!(sum().is_pending());
    }

    #[env("TENSOR_EAGER=1")]
    fn eager_work_does_not_wait() {
        assert!(!sum().is_pending());
    }

    #[test]
    fn experimental_operations_are_off_by_default() {
        assert_eq!(sum().nonzero(), Err(Disabled("nonzero")));
    }

    #[variants(EXPERIMENTAL)]
    fn a_mask_selects() {
        assert_eq!(Tensor::new([5.0, 8.0]).masked_select(&sum()).unwrap().values(), [8.0]);
    }
}

//! A sum should not depend on how many ranks share the work. `#[agree]` compares the results
//! between ranks, and between the runs on 1, 2 and 4 ranks.

use hwtest::agree;
use mpi::collective::SystemOperation;
use mpi::traits::{Communicator, CommunicatorCollectives};

hwtest::defaults! {
    #[hw(CPU)]
    #[mpi(ranks = [1, 2, 4])]
}

/// Each rank adds up its part of the terms, and all get the total.
fn sum(terms: &[f32]) -> f32 {
    let universe = mpi::initialize().unwrap();
    let world = universe.world();
    let mut parts = terms.chunks(terms.len() / world.size() as usize);
    let own: f32 = parts.nth(world.rank() as usize).unwrap().iter().sum();
    let mut total = 0.0;
    world.all_reduce_into(&own, &mut total, SystemOperation::sum());
    total
}

#[agree(rtol = 1e-5)]
fn sums_terms_of_one_size() -> f32 {
    sum(&Vec::from_iter((1000..2000u16).map(|n| 1.0 / f32::from(n))))
}

/// A deliberate bug, which `hwtest.toml` lists as an expected failure. Each 1 that rank 0 adds to
/// the large term is lost to rounding, and with more ranks, rank 0 has fewer terms to lose.
#[agree(rtol = 1e-5)]
fn sums_terms_of_all_sizes() -> f32 {
    let mut terms = vec![1.0; 4096];
    terms[0] = 16_777_216.0;
    sum(&terms)
}

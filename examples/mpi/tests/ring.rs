//! Tests the halo exchange. Each rank runs the test in a fresh process, so each test initialises
//! MPI itself.

use mpi::traits::{Communicator, CommunicatorCollectives};

hwtest::defaults! {
    #[hw(CPU)]
}

#[hwtest::mpi(ranks = [2, 4])]
fn each_rank_gets_the_edges_of_its_neighbours() {
    let universe = mpi::initialize().unwrap();
    let world = universe.world();
    let (rank, cells) = (world.rank(), 2 * world.size());
    let halo = halo::exchange(&world, &[2 * rank, 2 * rank + 1]);
    assert_eq!(halo, [(2 * rank - 1).rem_euclid(cells), (2 * rank + 2) % cells]);
}

/// Rank 1 panics and unwinds into `MPI_Finalize`, while rank 0 waits in the barrier. This would
/// deadlock if hwtest did not stop both ranks.
#[hwtest::mpi(ranks = 2)]
#[hwtest::xfail(matches = "rank 1 failed: .* wrong halo", reason = "it shows a failure")]
fn a_failed_assertion_ends_all_ranks() {
    let universe = mpi::initialize().unwrap();
    assert_eq!(universe.world().rank(), 0, "wrong halo");
    universe.world().barrier();
}

//! A halo exchange on a ring of cells that is divided among the MPI ranks.

use mpi::point_to_point::send_receive;
use mpi::traits::Communicator;

/// Returns the last cell of the previous rank and the first cell of the next rank.
pub fn exchange(world: &impl Communicator, cells: &[i32]) -> [i32; 2] {
    let neighbour =
        |step: i32| world.process_at_rank((world.rank() + step).rem_euclid(world.size()));
    let (before, after) = (neighbour(-1), neighbour(1));
    [
        send_receive(&cells[cells.len() - 1], &after, &before).0,
        send_receive(&cells[0], &before, &after).0,
    ]
}

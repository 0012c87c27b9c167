//! The cells of a ring, of which each rank has a part.

use mpi::point_to_point::send_receive;
use mpi::traits::Communicator;

/// Gives the last cell of the rank before this one, and the first of the one after it.
pub fn exchange(world: &impl Communicator, cells: &[i32]) -> [i32; 2] {
    let neighbour =
        |step: i32| world.process_at_rank((world.rank() + step).rem_euclid(world.size()));
    let (before, after) = (neighbour(-1), neighbour(1));
    [
        send_receive(&cells[cells.len() - 1], &after, &before).0,
        send_receive(&cells[0], &before, &after).0,
    ]
}

//! A collective on every rank, under the machine's own MPI.

use examples::sys::{Result, mpi};
use hwtest::{hw, mpi, requires};

#[hw(CPU)]
#[mpi(ranks = 3)]
#[requires("mpi and os == linux and (mpi_impl == openmpi or mpi_impl == mpich)")]
fn every_rank_gets_the_sum() -> Result<()> {
    let implementation = hwtest::fact("mpi_impl").expect("it is required").to_string();
    let own = 10i32.pow(hwtest::rank().try_into()?);
    assert_eq!(mpi::sum_over_ranks(&implementation, own)?, 111);
    Ok(())
}

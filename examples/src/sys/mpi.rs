//! An all-reduce through Open MPI or MPICH.

use std::ptr::null_mut;

use libloading::Library;

use super::{Result, call};

/// Starts MPI, sums `value` over all ranks, and ends MPI; so once for each process.
pub fn sum_over_ranks(implementation: &str, value: i32) -> Result<i32> {
    let mut sum = 0;
    // SAFETY: the signatures are those of mpi.h. Handles are addresses in Open MPI and numbers in
    // MPICH, and either is passed in one register.
    unsafe {
        let library = match implementation {
            "openmpi" => Library::new("libmpi.so.40")?,
            _ => Library::new("libmpich.so.12").or_else(|_| Library::new("libmpi.so.12"))?,
        };
        // MPI leaves exit handlers behind, so it must stay loaded.
        let mpi = &*Box::leak(Box::new(library));
        let address =
            |name: &str| mpi.get::<*const u8>(name.as_bytes()).map(|symbol| symbol.addr());
        let (int, plus, world) = match implementation {
            "openmpi" => (
                address("ompi_mpi_int")?,
                address("ompi_mpi_op_sum")?,
                address("ompi_mpi_comm_world")?,
            ),
            _ => (0x4c00_0405, 0x5800_0003, 0x4400_0000),
        };
        call!(mpi, MPI_Init(null_mut() => *mut i32, null_mut() => *mut u8));
        call!(mpi, MPI_Allreduce(&value => *const i32, &mut sum => *mut i32, 1 => i32, int => usize, plus => usize, world => usize));
        call!(mpi, MPI_Finalize());
    }
    Ok(sum)
}

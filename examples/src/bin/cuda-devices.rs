//! Prints a line for each GPU that the CUDA driver shows to this process.

use examples::sys::{Result, cuda};

fn main() -> Result<()> {
    cuda::devices()?.iter().for_each(|device| println!("{device}"));
    Ok(())
}

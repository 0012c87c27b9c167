//! `check-trace FILE` validates a trace.

use std::error::Error;

fn main() -> Result<(), Box<dyn Error>> {
    let path = std::env::args().nth(1).ok_or("usage: check-trace FILE")?;
    let events = examples::trace::validate(&serde_json::from_slice(&std::fs::read(path)?)?)?;
    println!("{events} events");
    Ok(())
}

//! `workload LIMIT` counts the primes below a limit. It is the program that the tracer traces.

use std::error::Error;

use examples::trace::Trace;

fn main() -> Result<(), Box<dyn Error>> {
    let mut trace = Trace::if_instrumented();
    let mut enter = |phase| trace.iter_mut().for_each(|trace| trace.record(phase));

    enter("parse");
    let limit: u32 = std::env::args().nth(1).ok_or("usage: workload LIMIT")?.parse()?;
    enter("count");
    let primes = (2..limit).filter(|n| (2..=n.isqrt()).all(|divisor| n % divisor != 0)).count();
    enter("print");
    println!("{primes} primes");
    Ok(trace.map_or(Ok(()), |trace| trace.write("probes"))?)
}

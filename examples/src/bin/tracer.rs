//! A small profiler.
//!
//! `tracer sample PROGRAM ARGS..` runs a program and samples its state from `/proc`.
//! `tracer rewrite OUTPUT PROGRAM` writes a copy of a program with its probes turned on.

use std::error::Error;
use std::process::{Command, ExitCode};
use std::time::Duration;
use std::{env, fs, thread};

use examples::trace::{SWITCH, Trace};

fn main() -> Result<ExitCode, Box<dyn Error>> {
    match env::args().skip(1).collect::<Vec<_>>().as_slice() {
        [mode, program, arguments @ ..] if mode == "sample" => sample(program, arguments),
        [mode, output, program] if mode == "rewrite" => rewrite(output, program),
        _ => Err("usage: tracer sample PROGRAM ARGS.. | tracer rewrite OUTPUT PROGRAM".into()),
    }
}

fn sample(program: &str, arguments: &[String]) -> Result<ExitCode, Box<dyn Error>> {
    let mut trace = Trace::start();
    let mut child = Command::new(program).args(arguments).spawn()?;
    loop {
        let status = fs::read_to_string(format!("/proc/{}/status", child.id()))?;
        trace.record(
            status.lines().find_map(|line| line.strip_prefix("State:")).ok_or("no state")?.trim(),
        );
        if let Some(status) = child.try_wait()? {
            trace.write("sampling")?;
            return Ok(ExitCode::from(status.code().map_or(1, |code| code as u8)));
        }
        thread::sleep(Duration::from_millis(1));
    }
}

fn rewrite(output: &str, program: &str) -> Result<ExitCode, Box<dyn Error>> {
    let mut bytes = fs::read(program)?;
    let at = bytes.windows(SWITCH.len()).position(|window| window == SWITCH);
    bytes[at.ok_or("the program has no probes")? + SWITCH.len() - 1] = b'1';
    fs::write(output, bytes)?;
    fs::set_permissions(output, fs::metadata(program)?.permissions())?;
    Ok(ExitCode::SUCCESS)
}

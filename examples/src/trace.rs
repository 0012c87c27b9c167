//! The tracer's file format, and the probes that it turns on by rewriting a program.

use std::time::Instant;
use std::{env, fs, io};

use serde_json::{Value, json};

/// A marker that occurs once in every program with probes. `tracer rewrite` turns the probes on by
/// changing its last byte to `1`.
pub static SWITCH: [u8; 16] = *b"tracer-probes=?0";

pub struct Trace {
    start: Instant,
    events: Vec<Value>,
}

impl Trace {
    pub fn start() -> Self {
        Self { start: Instant::now(), events: Vec::new() }
    }

    /// Starts a trace if `tracer rewrite` has turned on this program's probes.
    pub fn if_instrumented() -> Option<Self> {
        (std::hint::black_box(&SWITCH)[15] == b'1').then(Self::start)
    }

    pub fn record(&mut self, name: &str) {
        self.events.push(json!({ "name": name, "seconds": self.start.elapsed().as_secs_f64() }));
    }

    /// Writes `trace-RANK.json` in the working directory.
    pub fn write(self, source: &str) -> io::Result<()> {
        let rank = ["OMPI_COMM_WORLD_RANK", "PMI_RANK"].iter().find_map(|name| env::var(name).ok());
        let file = format!("trace-{}.json", rank.as_deref().unwrap_or("0"));
        eprintln!("tracer: {} events in {file}", self.events.len());
        fs::write(file, json!({ "source": source, "events": self.events }).to_string())
    }
}

/// Checks that a trace has events, each with a name, in the order of their times.
pub fn validate(trace: &Value) -> Result<usize, String> {
    let events =
        trace["events"].as_array().filter(|events| !events.is_empty()).ok_or("no events")?;
    let time = |event: &Value| event["name"].as_str().and(event["seconds"].as_f64());
    let times: Vec<f64> =
        events.iter().map(time).collect::<Option<_>>().ok_or("an event is damaged")?;
    if times.is_sorted() { Ok(times.len()) } else { Err("time runs backwards".into()) }
}

#[cfg(test)]
#[hwtest::hw(GENERIC)]
mod tests {
    use super::*;

    #[test]
    fn events_must_be_in_order() {
        let trace = |a, b| json!({ "events": [{ "name": "a", "seconds": a }, { "name": "b", "seconds": b }] });
        assert_eq!(validate(&trace(1, 2)), Ok(2));
        assert_eq!(validate(&trace(2, 1)), Err("time runs backwards".into()));
    }
}

//! Writes the journals of a synthetic nightly run, as input for `cargo hwtest report`. It has two
//! binaries on two kinds of machine, and up to 57 failures from four causes.

use std::fmt::Write;
use std::fs;
use std::path::Path;

use serde_json::{Value, json};

/// Each machine's name, GPU architecture and number of devices.
const MACHINES: [(&str, &str, usize); 2] = [("mi300-x2", "gfx942", 2), ("mi210-x4", "gfx90a", 4)];
const BINARIES: [&str; 2] = ["app::ops", "app::store"];
const SHARDS: usize = 4;

/// The settings of one synthetic run.
#[derive(Clone, Copy)]
pub struct Night {
    /// The number of tests in each binary. With 1,000 the night has 4,000 results.
    pub tests: usize,
    pub has_failures: bool,
    /// Whether results are missing: one shard leaves no journal, and another is killed.
    pub has_gaps: bool,
    /// When the run started, in seconds since the Unix epoch.
    pub started: f64,
}

/// A night with failures and missing results.
pub const BAD: Night =
    Night { tests: 1000, has_failures: true, has_gaps: true, started: 1_798_160_400.0 };
/// The night before [`BAD`], with no failures and no missing results.
pub const GOOD: Night =
    Night { has_failures: false, has_gaps: false, started: BAD.started - 86_400.0, ..BAD };

/// Returns the full name, the module and the variant of the test with this number.
fn name(binary: &str, number: usize) -> (String, &'static str, Option<&'static str>) {
    let (module, function) = match (binary, number % 5) {
        ("app::ops", 0) => ("norm", "batch"),
        ("app::ops", 1 | 2) => ("matmul", "tiled"),
        ("app::ops", _) => ("reduce", "sum"),
        (_, 0) => ("tcp", "connects"),
        _ => ("file", "puts"),
    };
    let variant = (module == "matmul").then_some(if number % 5 == 1 { "default" } else { "eager" });
    let name = format!(
        "{module}::{function}::{}{}",
        number / 5 * 5 + if variant.is_some() { 0 } else { number % 5 },
        variant.map(|it| format!("::{it}")).unwrap_or_default()
    );
    (name, module, variant)
}

impl Night {
    /// Writes one journal for each machine, binary and shard into `directory`.
    pub fn write(self, directory: &Path) {
        fs::create_dir_all(directory).unwrap();
        for (machine, binary) in
            MACHINES.into_iter().flat_map(|machine| BINARIES.map(|binary| (machine, binary)))
        {
            for shard in 1..=SHARDS {
                let is_gap = |number| {
                    self.has_gaps
                        && (machine.0, binary, shard) == ("mi210-x4", "app::store", number)
                };
                let text = self.journal(machine, binary, shard, is_gap(2));
                if !is_gap(3) {
                    fs::write(
                        directory.join(format!("{}-{}-{shard}.jsonl", machine.0, &binary[5..])),
                        text,
                    )
                    .unwrap();
                }
            }
        }
    }

    fn journal(
        self,
        (machine, arch, devices): (&str, &str, usize),
        binary: &str,
        shard: usize,
        is_killed: bool,
    ) -> String {
        let numbers =
            Vec::from_iter((0..self.tests).filter(|number| number / 20 % SHARDS + 1 == shard));
        let sizes = Vec::from_iter(
            (0..SHARDS).map(|part| (0..self.tests).filter(|it| it / 20 % SHARDS == part).count()),
        );
        let header = json!({
            "version": 1, "binary": binary, "machine": machine, "host": format!("node-{}", &machine[2..5]), "condition": format!("arch == {arch}"),
            "shard": {"first": shard, "last": shard, "total": SHARDS}, "digest": "1", "sizes": sizes,
            "started": self.started + 500.0 * shard as f64 + 20.0 * binary.len() as f64 * f64::from(binary != "app::ops"),
            "tests": Vec::from_iter(numbers.iter().map(|&number| name(binary, number).0)), "left_out": [],
            "devices": Vec::from_iter((0..devices).filter(|_| binary == "app::ops").map(|it| format!("amd {it}"))),
            "run": {"attempt": format!("{machine} {shard}"), "selection": ""},
            "command": ["cargo", "test", "-p", "app", "--test", &binary[5..], "--"],
        });
        let (mut text, mut clocks) = (format!("{header}\n"), vec![0.0; devices]);
        for (position, &number) in numbers.iter().enumerate() {
            let (name, module, variant) = name(binary, number);
            writeln!(text, "{}", json!({"started": name})).unwrap();
            if is_killed && position + 7 == numbers.len() {
                return text;
            }
            let worker = number % devices;
            let mut last = self.attempt(machine, module, number, worker);
            let seconds = if last["frame"]["function"] == "app::tcp::accept" {
                60.0
            } else {
                0.25 + (number * 7 % 11) as f64 / 4.0
            };
            if last["outcome"]["skipped"].is_null() {
                let leased =
                    Vec::from_iter((binary == "app::ops").then(|| format!("amd {worker}")));
                last["ran"] = json!({"start": clocks[worker], "seconds": seconds, "worker": worker, "devices": leased});
                clocks[worker] += seconds;
            }
            let record = json!({"name": name, "module": module, "class": "ROCM", "variant": variant, "result": {"last": last}});
            writeln!(text, "{}", json!({"finished": record})).unwrap();
        }
        text + &format!(
            "{}\n",
            json!({"ended": {"seconds": clocks.into_iter().fold(0.0, f64::max), "errors": []}})
        )
    }

    /// Returns the journal's JSON for one attempt. This is where the failures are injected.
    fn attempt(self, machine: &str, module: &str, number: usize, device: usize) -> Value {
        let failed = |cause, note: Option<&str>| json!({"failed": {"cause": cause, "note": note}});
        let panic = |place, message: String| {
            let output =
                format!("\nthread 'test' \x1b[1;31mpanicked\x1b[0m at {place}:\n{message}\n");
            json!({"outcome": failed("assert", None), "panic": {"message": message, "place": place}, "output": output})
        };
        match (module, machine) {
            ("file", _) if number % 400 == 1 => {
                let reason = format!("needs 8 GPUs, found {}", &machine[7..]);
                json!({"outcome": {"skipped": {"cause": "unable", "reason": reason}}})
            }
            _ if !self.has_failures => json!({"outcome": "passed"}),
            ("matmul", "mi300-x2") if number % 25 == 2 => panic(
                "tests/ops.rs:88:5",
                format!("element {number} is off by 0.0{number}\n  left: 1.5\n right: <b>1.25</b>"),
            ),
            ("reduce", "mi210-x4") if device == 3 && number < 120 => panic(
                "src/hip.rs:41:9",
                format!("\x1b[31mhipErrorLaunchFailure\x1b[0m at 0x7f{number:x}a0"),
            ),
            ("norm", "mi300-x2") if number < 15 => json!({
                "outcome": failed("crash", Some("the test's process was killed by SIGSEGV (signal 11) before the test ended")),
                "frame": {"function": "app::norm::launch", "place": "src/norm.rs:17:9"}, "environment": ["HSA_XNACK=1"],
            }),
            ("tcp", _) if number == 0 => json!({
                "outcome": failed("timeout", Some("the test timed out after 1m")),
                "frame": {"function": "app::tcp::accept", "place": "src/tcp.rs:52:19"},
            }),
            _ => json!({"outcome": "passed"}),
        }
    }
}

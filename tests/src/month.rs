//! Writes the journals of twenty synthetic nightly runs on two kinds of machine, as input for
//! `cargo hwtest history`.

use std::fmt::Write;
use std::fs;
use std::path::Path;

use serde_json::{Value, json};

/// Each test's results, one character per night, as in the history's legend: `F` failed, `f` flaky,
/// `x` expected failure, `s` skipped, `q` quarantined, `?` no result, `-` not in the suite. A digit
/// is a pass that took that many seconds.
const ON_H100: [(&str, &str); 13] = [
    ("matmul::tiled::16", "1111111111111111FFFF"),
    ("matmul::tiled::32", "1111111111111111FF?F"),
    ("matmul::batched", "------------------FF"),
    ("norm::<b>layer</b>", "FFFFFFFFFFFFFFFFFFFF"),
    ("tcp::connects", "1F11F11F111F1F11F11F"),
    ("tcp::retries", "11111f111111111f1111"),
    ("reduce::sum", "22322223222344556677"),
    ("reduce::max", "22222222292222222292"),
    ("file::puts", "1111FFF1111111111111"),
    ("file::old", "111111111111111-----"),
    ("peer::copies", "11111111111111111sss"),
    ("fft::large", "111FFqqqqqqqqqqqqq?q"),
    ("conv::grouped", "xxxxxxxxxxxxxxxxxxxx"),
];
const ON_MI300: [(&str, &str); 2] =
    [("matmul::tiled::16", "11111111111111111111"), ("fft::large", "qqqqqqqqqqqqqqqqqqqq")];

/// Writes the folders `night-1` to `night-20` into `directory`, and returns their names.
pub fn write(directory: &Path) -> Vec<String> {
    let night = |night: usize| {
        let name = format!("night-{}", night + 1);
        fs::create_dir_all(directory.join(&name)).unwrap();
        for (machine, tests) in [("h100", &ON_H100[..]), ("mi300", &ON_MI300)] {
            let path = directory.join(&name).join(format!("{machine}.jsonl"));
            fs::write(path, journal(night, machine, tests)).unwrap();
        }
        name
    };
    (0..20).map(night).collect()
}

fn journal(night: usize, machine: &str, tests: &[(&str, &str)]) -> String {
    let letters = tests.iter().map(|&(name, strip)| (name, strip.chars().nth(night).unwrap()));
    let letters = letters.filter(|&(_, letter)| letter != '-');
    let header = json!({
        "version": 1, "binary": "app::ops", "machine": machine, "shard": {"first": 1, "last": 1, "total": 1},
        "digest": "1", "started": 1_796_086_800 + 86_400 * night, "left_out": [],
        "tests": Vec::from_iter(letters.clone().map(|(name, _)| name)),
    });
    let mut text = format!("{header}\n");
    for (name, letter) in letters.filter(|&(_, letter)| letter != '?') {
        let record = json!({"name": name, "class": "CUDA", "result": result(name, letter, night)});
        writeln!(text, "{}", json!({"finished": record})).unwrap();
    }
    text + "{\"ended\":{\"seconds\":60,\"errors\":[]}}\n"
}

fn result(name: &str, letter: char, night: usize) -> Value {
    let ran = json!({"start": 0, "seconds": letter.to_digit(10).unwrap_or(1), "worker": 0});
    let module = name.split("::").next().unwrap();
    let message = match module {
        "tcp" => format!("connection refused on port {}", 4000 + night),
        _ => format!("element {night} is off"),
    };
    let panic = json!({"message": message, "place": format!("tests/{module}.rs:7:5")});
    let failed = json!({"outcome": {"failed": {"cause": "assert"}}, "panic": panic, "ran": ran});
    let skip = |cause, reason| json!({"last": {"outcome": {"skipped": {"cause": cause, "reason": reason}}}});
    match letter {
        'F' => json!({"last": failed}),
        'f' => json!({"last": {"outcome": "passed", "ran": ran}, "retried": [failed]}),
        'x' => {
            json!({"last": {"outcome": {"xfailed": {"reason": "wrong for odd groups"}}, "ran": ran}})
        }
        'q' => skip("quarantined", "hangs the driver"),
        's' => skip("unable", "needs 2 GPUs, found 1"),
        _ => json!({"last": {"outcome": "passed", "ran": ran}}),
    }
}

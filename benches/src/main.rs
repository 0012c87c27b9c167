//! Benchmarks, as ratios within one run: `cargo run --release -p hwtest-benches -- [NAME]...`.
//!
//! The suites are generated, and built in the dev profile, as users build theirs.

mod adoption;
mod archives;
mod devices;
mod growth;
mod measure;
mod merging;
mod numbers;
mod project;
mod rules;
mod speed;
mod workspaces;

use std::process::ExitCode;

use crate::project::Project;

type Benchmark = fn(&Project);

const BENCHMARKS: [(&str, Benchmark); 22] = [
    ("size", adoption::size),
    ("edit", adoption::edit),
    ("cold", adoption::cold),
    ("trivial", adoption::trivial),
    ("select", adoption::select),
    ("journal", speed::journal),
    ("nextest", speed::nextest),
    ("test-r", speed::test_r),
    ("start-up", speed::start_up),
    ("skips", speed::skips),
    ("growth", growth::growth),
    ("rules", rules::rules),
    ("numbers", numbers::numbers),
    ("leases", devices::leases),
    ("wgpu", devices::wgpu),
    ("workspace-gpus", workspaces::gpus),
    ("workspace-trivial", workspaces::trivial),
    ("workspace-growth", workspaces::growth),
    ("merge", merging::merge),
    ("history", merging::history),
    ("archive", archives::start),
    ("balance", merging::balance),
];

fn main() -> ExitCode {
    let wanted: Vec<String> = std::env::args().skip(1).collect();
    if let Some(unknown) =
        wanted.iter().find(|name| BENCHMARKS.iter().all(|(known, _)| known != name))
    {
        eprintln!(
            "there is no benchmark `{unknown}`; there are {}",
            BENCHMARKS.map(|(name, _)| name).join(", ")
        );
        return ExitCode::FAILURE;
    }
    let project = Project::generate();
    println!("| Measure | Result | Medians |\n|---|---|---|");
    for (name, benchmark) in BENCHMARKS {
        if wanted.is_empty() || wanted.iter().any(|wanted| wanted == name) {
            benchmark(&project);
        }
    }
    ExitCode::SUCCESS
}

//! Runs a case's commands in a sandbox, and passes their logs and journals to the model.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};

use support::script::{Attr, PASSWORD, RulesFile, Sources};
use support::{Run, Runnable, Sandbox, sys};

use crate::case::{Case, Filter, Flag, Step};
use crate::evidence::{Evidence, Id, Journals, Log, Verdict};
use crate::model::{History, ensure};
use crate::{history, rules};

/// A command that takes this long is considered hung. No healthy command comes close.
const HANG_TIMEOUT: Duration = Duration::from_secs(40);

/// The executables that all cases share. The copies of cargo's builds are stripped, since resolving
/// symbols would make each crash take a second.
pub(crate) struct Programs(Sandbox);

impl Programs {
    pub(crate) fn build() -> Self {
        let folder = Sandbox::default();
        let suite = env!("CARGO_BIN_EXE_generated");
        for (name, program) in [
            ("build-0", suite),
            ("build-1", suite),
            ("opaque", env!("CARGO_BIN_EXE_foreign")),
            ("cargo-hwtest", env!("CARGO_BIN_EXE_subcommand")),
        ] {
            folder.command("strip", "-o").arg(name).arg(program).run().passed();
        }
        File::options().append(true).open(folder.path("build-1")).unwrap().write_all(&[0]).unwrap();
        let mut rustc = Command::new("rustc");
        rustc.args(["--edition=2024", "--test", "fixtures/generated/foreign.rs", "-o"]);
        rustc.arg(folder.path("libtest")).run().passed();
        folder.script("mpiexec", "shift 2\nPMI_RANK=0 exec \"$@\"");
        Self(folder)
    }
}

/// Runs the commands of one case, in a sandbox of its own.
pub(crate) struct Driver<'a> {
    case: &'a Case,
    programs: &'a Programs,
    pub(crate) sandbox: Sandbox,
    timeout_scale: u32,
    /// How many commands have run tests so far.
    runs: usize,
    /// Whether the suite's binary is `build-1`.
    is_rebuilt: bool,
    /// For each step so far, the letter that `cargo hwtest history` should show for each test. The
    /// step's journals are linked into the folder `step-N` for that command.
    letters: Vec<BTreeMap<Id, char>>,
}

/// Runs a case, and returns the first mismatch between hwtest and the model as an error.
pub(crate) fn check(case: &Case, programs: &Programs, timeout_scale: u32) -> Result<(), String> {
    let mut driver = Driver::new(case, programs, timeout_scale);
    let mut history = History::new(case);
    for (number, step) in case.steps.iter().enumerate() {
        driver.run_step(step, &mut history).map_err(|why| format!("in step {number}, {why}"))?;
    }
    let (text, denying) = (driver.report(""), || driver.report("--deny flaky").code);
    history
        .check_report(text.code, &text.stdout, denying)
        .map_err(|why| format!("in the report, {why}"))?;
    driver.check_history().map_err(|why| format!("in the history, {why}"))?;
    if case.has_other_kind {
        let (step, mut other) = (Step(Vec::new()), History::new(case));
        let run = driver.run(driver.command(&step).arg("--tier=other"))?;
        other.check_step(&step, &[run]).map_err(|why| format!("in the other tier, {why}"))?;
        let text = driver.report("");
        history
            .check_report_beside(&other, text.code, &text.stdout)
            .map_err(|why| format!("in the report of both kinds, {why}"))?;
    }
    Ok(())
}

impl<'a> Driver<'a> {
    pub(crate) fn new(case: &'a Case, programs: &'a Programs, timeout_scale: u32) -> Self {
        let driver = Self {
            case,
            programs,
            sandbox: Sandbox::default(),
            timeout_scale,
            runs: 0,
            is_rebuilt: false,
            letters: Vec::new(),
        };
        driver.prepare();
        driver
    }

    pub(crate) fn report(&self, words: &str) -> Run {
        self.sandbox.run(self.programs.0.path("cargo-hwtest"), &format!("report out {words}"))
    }

    fn check_history(&self) -> Result<(), String> {
        let steps = String::from_iter((0..self.letters.len()).map(|step| format!(" step-{step}")));
        let run = self
            .sandbox
            .run(self.programs.0.path("cargo-hwtest"), &format!("history --format html{steps}"));
        ensure!(run.code == Some(0), "the command has given {run}");
        history::check(&run.stdout, &self.letters)
    }

    fn link(&self, program: &str, name: &str) {
        let _ = fs::remove_file(self.sandbox.path(name));
        fs::hard_link(self.programs.0.path(program), self.sandbox.path(name)).unwrap();
    }

    /// Writes the suite's description, the machine file and the configuration into the sandbox.
    fn prepare(&self) {
        let Self { case, sandbox, .. } = self;
        sandbox.write("suite.json", serde_json::to_string(&case.suite).unwrap());
        sandbox.write("log", "");
        sandbox.machine("machine.json", &["sm_80", "sm_90", "sm_90"][..case.gpus as usize]);
        fs::create_dir(sandbox.path("out")).and(fs::create_dir(sandbox.path("tmp"))).unwrap();
        let config = match case.suite.sources {
            None => "static-locks.files = ['locked.rs']\n".into(),
            Some(sources) => {
                self.write_sources(sources);
                format!("allow-lost-tests = {}\n", sources == Sources::MayLoseTest)
            }
        };
        for foreign in case.foreign() {
            let binary = foreign.harness.binary();
            self.link(if binary == "mimic" { "build-0" } else { binary }, binary);
            for (id, script) in foreign.harness.ids().zip(&foreign.scripts) {
                sandbox.write(
                    &id,
                    Vec::from_iter(script.iter().map(|act| format!("{act:?}"))).join(" "),
                );
            }
        }
        let include = "include = ['included.toml', 'tiers.toml', 'known.toml']";
        sandbox.write(
            "config.toml",
            format!("{include}\n{config}{}", rules::entries(case, RulesFile::Main)),
        );
        sandbox.write("included.toml", rules::entries(case, RulesFile::Included));
        sandbox.write("hwtest.local.toml", rules::entries(case, RulesFile::Local));
        sandbox.write("known.toml", "");
    }

    /// Writes the source files, and the dep-info file that lists them, for hwtest to scan for lost
    /// tests and static locks.
    fn write_sources(&self, sources: Sources) {
        let lost = "#[::core::prelude::v1::test]\nfn lost() {}\n";
        let lost = if sources == Sources::Whole { "" } else { lost };
        self.sandbox.write("generated.rs", format!("mod locked;\n{lost}"));
        self.sandbox.write("locked.rs", "static TURN: Mutex<()> = Mutex::new(());\n");
        self.sandbox.write("ours.d", "generated.rs:\nlocked.rs:\n");
    }

    /// Runs all commands of a step, and checks them against the model.
    fn run_step(&mut self, step: &Step, history: &mut History) -> Result<(), String> {
        self.is_rebuilt ^= step.has(Flag::RebuildFirst);
        if step.has(Flag::ExplainFirst) {
            let before = self.sandbox.read("log");
            let explained = self.command(step).arg("--explain").run();
            ensure!(self.sandbox.read("log") == before, "--explain has run something");
            let is_denied = step.has(Flag::DenyStale) && self.case.suite.has_stale_entry;
            ensure!((explained.code == Some(0)) != is_denied, "--explain has given {explained}");
        }
        if step.has(Flag::RequireFirst) {
            let run = self.command(&Step(Vec::new())).args(["--explain", "--tier=covered"]).run();
            ensure!(
                (run.code == Some(0)) == (self.case.suite.adapters == 2),
                "`require` has given {run}"
            );
        }
        let total = step.shards();
        let (mut runs, old_journals) = (Vec::new(), self.journals());
        for shard in 1..=total - u32::from(step.loses_shard()) {
            runs.push(self.run(self.command(step).arg(format!("--shard={shard}/{total}")))?);
            self.runs += 1;
        }
        let folder = self.sandbox.path(&format!("step-{}", self.letters.len()));
        fs::create_dir(&folder).unwrap();
        for path in self.journals().difference(&old_journals) {
            fs::hard_link(path, folder.join(path.file_name().unwrap())).unwrap();
        }
        self.letters.push(history::letters(&runs));
        history.check_step(step, &runs)
    }

    /// Builds the command for a step, without `--shard`. Also puts the current build and the step's
    /// tiers in place.
    pub(crate) fn command(&self, step: &Step) -> Command {
        let Self { case, sandbox, .. } = self;
        let builds = if self.is_rebuilt { ["build-1", "build-0"] } else { ["build-0", "build-1"] };
        self.link(builds[0], "ours");
        self.link(builds[1], "next-build");
        let mut command = sandbox.command(sandbox.path("ours"), "");
        if let Some(others) = &case.workspace {
            command = sandbox.command(self.programs.0.path("cargo-hwtest"), "run --binary=ours");
            command
                .args(others.iter().map(|it| format!("--binary={}", it.harness.binary())))
                .arg("--");
        }
        command
            .env("CASE", sandbox.path(""))
            .env("RUN", self.runs.to_string())
            .env("TMPDIR", sandbox.path("tmp"));
        command
            .env("HWTEST_MPIEXEC", self.programs.0.path("mpiexec"))
            .env("RUST_TEST_THREADS", "1");
        let always = "--format=json --report-dir=out --machine=machine.json --config=config.toml --keep-output=never";
        command.args(always.split(' ')).arg(format!("--timeout-scale={}", self.timeout_scale));
        command.args(match case.filter {
            Some(Filter::Generic) => Some("--hw-classification=GENERIC"),
            // A tag that no test has is an error.
            Some(Filter::NotSlow) if case.suite.tests.iter().any(|it| it.has(Attr::Slow)) => {
                Some("--tag=not slow")
            }
            _ => None,
        });
        sandbox.write("tiers.toml", rules::tiers(step));
        command.args(case.has_tier.then_some("--tier=step"));
        let path = |number: usize| case.suite.path(number % case.suite.tests.len());
        let mut words = Vec::new();
        for &flag in &step.0 {
            let mut stop =
                |signal, test| _ = command.env("STOP", format!("{signal} ours {}", path(test)));
            words.push(match flag {
                Flag::Retries(_) | Flag::DenyFlaky | Flag::DenySkipped | Flag::DenyStale
                    if case.has_tier =>
                {
                    continue;
                }
                Flag::DenyStale => "--deny=stale".into(),
                Flag::Threads(count) => format!("--test-threads={count}"),
                Flag::Retries(count) => format!("--retries={count}"),
                Flag::Repeat => "--repeat=2".into(),
                Flag::IsolateProcess => "--isolation=process".into(),
                Flag::IsolateNone => "--isolation=none".into(),
                Flag::FailFast => "--fail-fast".into(),
                Flag::Shuffle(seed) => format!("--shuffle-seed={seed}"),
                Flag::Seed(Some(seed)) => format!("--seed={seed}"),
                Flag::Seed(None) => "--seed=random".into(),
                Flag::NoCapture => "--nocapture".into(),
                Flag::IncludeIgnored => "--include-ignored".into(),
                Flag::DenyFlaky => "--deny=flaky".into(),
                Flag::DenySkipped => "--deny=skipped".into(),
                Flag::Only(test) => format!("--match=^{}", path(test)),
                Flag::RerunFailed => "--rerun-failed".into(),
                Flag::FailedIn => "--failed-in=out".into(),
                Flag::Terminate(test) | Flag::Kill(test) => {
                    stop(if flag == Flag::Kill(test) { sys::SIGKILL } else { sys::SIGTERM }, test);
                    continue;
                }
                Flag::Coverage => {
                    command.env("LLVM_PROFILE_FILE", "%p.profraw");
                    continue;
                }
                Flag::Shards(_)
                | Flag::LoseShard
                | Flag::RebuildFirst
                | Flag::ExplainFirst
                | Flag::RequireFirst => {
                    continue;
                }
            });
        }
        command.args(BTreeSet::from_iter(words));
        command
    }

    fn journals(&self) -> BTreeSet<PathBuf> {
        let names = self.sandbox.list("out").into_iter().filter(|name| name.ends_with(".jsonl"));
        names.map(|name| self.sandbox.path("out").join(name)).collect()
    }

    /// Runs a command and collects its evidence. Also checks what must hold for every command: it
    /// ends, leaves no process or temporary file, and shows no password.
    pub(crate) fn run(&self, command: &mut Command) -> Result<Evidence, String> {
        let sandbox = &self.sandbox;
        let (old_log, old_journals, old_files) =
            (sandbox.read("log").len(), self.journals(), sandbox.list("tmp"));
        let file = |name| File::create(sandbox.path(name)).unwrap();
        sandbox.write("run", "");
        let mut child = command.stdout(file("stdout")).stderr(file("stderr")).spawn().unwrap();
        sandbox.write("run", format!("{}\n", child.id()));
        let has_ended = poll_until(|| child.try_wait().unwrap().is_some());
        let code = child.kill().and_then(|()| child.wait()).unwrap().code();
        ensure!(has_ended, "the run hangs");

        // After SIGKILL the workers take a moment to notice, and may write their first line until then.
        let read_log = || Log::parse(&sandbox.read("log")[old_log..]);
        let suspects = || match code {
            Some(_) => Vec::from_iter(read_log().processes),
            None => all_processes(),
        };
        let is_left = || suspects().into_iter().any(|pid| sandbox.has_process(pid));
        ensure!(poll_until(|| !is_left()), "a process is left");

        let run = Run { code, stdout: sandbox.read("stdout"), stderr: sandbox.read("stderr") };
        let (mut journals, mut texts) = (Journals::default(), run.stdout.clone() + &run.stderr);
        for path in self.journals().difference(&old_journals) {
            let text = fs::read_to_string(path).unwrap();
            journals.add(&text);
            texts += &text;
        }
        ensure!(!journals.binaries.is_empty(), "there is no journal: {run}");
        ensure!(!texts.contains(PASSWORD), "the password is shown");
        if journals.has_ended {
            ensure!(sandbox.list("tmp") == old_files, "files are left: {:?}", sandbox.list("tmp"));
            check_output(&run, &journals)?;
        }
        Ok(Evidence { process: child.id() as i32, code, log: read_log(), journals })
    }
}

fn all_processes() -> Vec<i32> {
    let entries = fs::read_dir("/proc").unwrap();
    entries.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok()).collect()
}

/// Polls until `condition` holds. Returns `false` after [`HANG_TIMEOUT`].
fn poll_until(mut condition: impl FnMut() -> bool) -> bool {
    let start = Instant::now();
    while !condition() {
        if start.elapsed() > HANG_TIMEOUT {
            return false;
        }
        std::thread::sleep(Duration::from_millis(4));
    }
    true
}

/// Checks that the JSON output has the same verdicts as the journals. The model sees only the
/// journals.
fn check_output(run: &Run, journals: &Journals) -> Result<(), String> {
    let shown = run.results();
    ensure!(shown.len() == journals.results.len(), "the output and the journals have other tests");
    for (id, reported) in &journals.results {
        let shown = shown.get(id).unwrap_or_else(|| &shown[id.trim_start_matches("ours ")]);
        let verdict = match shown["event"].as_str() {
            Some("ok") if shown["xfail"] == true => Verdict::Xfail,
            Some("ok") => Verdict::Pass,
            Some("ignored") => Verdict::Skip,
            _ => Verdict::Fail,
        };
        let is_same = (verdict, shown["flaky"] == true) == (reported.verdict, reported.is_flaky());
        ensure!(is_same, "the output has {shown}, and the journal {reported:?}");
    }
    Ok(())
}

//! The generated package: each suite once on libtest, as `libtest_NAME`, and once on hwtest.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

use crate::measure::output;
use crate::{devices, growth, numbers};

pub(crate) struct Project {
    pub(crate) root: PathBuf,
}

pub(crate) const PRELUDE: &str = "#[macro_use] extern crate hwtest; hwtest::main!();\n";

const COUNT: &str = "fn count() -> u32 { std::env::var(\"COUNT\").unwrap().parse().unwrap() }\n";

const START_UP: &str = "static CONTEXT: std::sync::LazyLock<()> = \
    std::sync::LazyLock::new(|| std::thread::sleep(std::time::Duration::from_millis(200)));\n";

pub(crate) fn tests(count: usize, body: &str) -> String {
    let test = |n| {
        format!("#[test] fn t{n:05}() {{ {body} assert_eq!(std::hint::black_box({n}), {n}); }}\n")
    };
    (0..count).map(test).collect()
}

pub(crate) fn workspace() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("the package is in the workspace")
}

/// A release build of `cargo-hwtest`.
pub(crate) fn subcommand() -> PathBuf {
    let mut cargo = Command::new(env!("CARGO"));
    executable(cargo.args("build --release -p cargo-hwtest".split(' ')).current_dir(workspace()))
}

impl Project {
    pub(crate) fn generate() -> Self {
        let project = Self { root: workspace().join("target/benches") };
        let both = [
            ("t10000", tests(10_000, "")),
            ("t1000", tests(1_000, "")),
            ("sleeping", tests(400, devices::WORK)),
            ("start_up", START_UP.to_owned() + &tests(200, "*CONTEXT;")),
        ];

        let [exclusive, budget] = ["", "memory = \"4GiB\""].map(devices::suite);
        let skips = format!(
            "{START_UP}mod returns {{ use super::*; {} }}\nmod skips {{ use super::*; {} }}",
            tests(40, "*CONTEXT; if std::hint::black_box(true) { return }"),
            tests(40, "*CONTEXT; if std::hint::black_box(true) { skip!(\"no tensor cores\") }"),
        );
        let growing = growth::SUITES.into_iter().chain([("numbers", numbers::SUITE)]);
        let growing =
            Vec::from_iter(growing.map(|(name, source)| (name, format!("{COUNT}{source}"))));
        let ours = growing.iter().map(|(name, source)| (*name, source.as_str())).chain([
            ("exclusive", &*exclusive),
            ("budget", &*budget),
            ("skips", &*skips),
            ("failing", crate::merging::SUITE),
        ]);
        let harness = workspace().join("harness");
        let mut manifest = format!(
            "[package]\nname = 'suites'\nedition = '2024'\n[workspace]\n[dependencies]\nhwtest.path = {harness:?}\n"
        );
        for (name, source) in &both {
            project.write(&format!("tests/libtest_{name}.rs"), source);
        }
        for (name, source) in both.iter().map(|(name, source)| (*name, source.as_str())).chain(ours)
        {
            project.write(&format!("tests/{name}.rs"), &format!("{PRELUDE}{source}"));
            manifest += &format!("[[test]]\nname = '{name}'\nharness = false\n");
        }
        project.write("Cargo.toml", &manifest);
        project.write(
            "Cargo.lock",
            &fs::read_to_string(workspace().join("Cargo.lock")).expect("it is there"),
        );
        project
    }

    /// A package with `count` test targets of the same source. They are on libtest if `harness` is true.
    pub(crate) fn of_copies(name: &str, count: usize, harness: bool, source: &str) -> Self {
        let project = Self { root: workspace().join("target/benches-copies").join(name) };
        let hwtest = workspace().join("harness");
        let mut manifest = format!(
            "[package]\nname = '{name}'\nedition = '2024'\n[workspace]\n[profile.dev]\ndebug = false\n\
             [dependencies]\nhwtest.path = {hwtest:?}\n"
        );
        for number in 0..count {
            project.write(&format!("tests/t{number}.rs"), source);
            manifest += &format!("[[test]]\nname = 't{number}'\nharness = {harness}\n");
        }
        project.write("Cargo.toml", &manifest);
        project
    }

    /// A suite on test-r. It is a separate package, so that its dependencies share no features with ours.
    pub(crate) fn on_test_r() -> Self {
        let project = Self { root: workspace().join("target/benches-test-r") };
        let manifest = "[package]\nname = 'peer'\nedition = '2024'\n[workspace]\n\
            [dependencies]\ntest-r = '3'\n[[test]]\nname = 't1000'\nharness = false\n";
        project.write("Cargo.toml", manifest);
        let prelude = "use test_r::test; test_r::enable!();\n";
        project.write("tests/t1000.rs", &(prelude.to_owned() + &tests(1_000, "")));
        project
    }

    /// Writes a file of the package, unless it has this text already: cargo would rebuild it.
    pub(crate) fn write(&self, name: &str, text: &str) -> PathBuf {
        let path = self.root.join(name);
        if fs::read_to_string(&path).ok().as_deref() != Some(text) {
            fs::create_dir_all(path.parent().expect("it is under the root"))
                .expect("the directory is made");
            fs::write(&path, text).expect("the file is written");
        }
        path
    }

    pub(crate) fn cargo(&self, words: &str) -> Command {
        let mut cargo = Command::new(env!("CARGO"));
        cargo
            .args(words.split(' '))
            .current_dir(&self.root)
            .env("CARGO_TARGET_DIR", self.root.join("target"));
        cargo
    }

    /// Builds a suite, and gives the command that runs it on two threads.
    pub(crate) fn suite(&self, name: &str, words: &str) -> Command {
        let mut command =
            Command::new(executable(&mut self.cargo(&format!("test --no-run --test {name}"))));
        command.args(words.split_whitespace()).env("RUST_TEST_THREADS", "2");
        command
    }
}

/// The last program that a cargo command builds.
pub(crate) fn executable(cargo: &mut Command) -> PathBuf {
    executables(cargo).pop().expect("cargo names what it built")
}

pub(crate) fn executables(cargo: &mut Command) -> Vec<PathBuf> {
    let messages = output(cargo.arg("--message-format=json"));
    let path =
        |line| Some(serde_json::from_str::<Value>(line).ok()?["executable"].as_str()?.into());
    messages.lines().filter_map(path).collect()
}

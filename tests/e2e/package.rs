//! Creates cargo packages that depend on this checkout of hwtest, and runs commands in them.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use regex::Regex;
use support::{Run, Runnable};

/// The root of the repository.
pub(crate) const CHECKOUT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

/// The path of the built `cargo-hwtest`, quoted for a shell.
pub(crate) const SUBCOMMAND: &str = concat!("'", env!("CARGO_BIN_EXE_subcommand"), "'");

/// The first line of a test target with `harness = false`.
pub(crate) const PRELUDE: &str = "#[macro_use] extern crate hwtest; hwtest::main!();\n";

const HAS_ENGINE: bool = cfg!(feature = "engine");

/// A cargo package in a directory of its own, with a fresh lock file. All packages share one target
/// directory, so that their dependencies are built once.
pub(crate) struct Package(pub(crate) PathBuf);

impl Package {
    /// Creates a package that depends on hwtest. `manifest` is appended to Cargo.toml, inside
    /// `[dev-dependencies]`. Each of `files` is a path and its text.
    pub(crate) fn new(name: &str, edition: &str, manifest: &str, files: &[(&str, &str)]) -> Self {
        let line =
            format!("hwtest = {{ path = '{CHECKOUT}/harness', default-features = {HAS_ENGINE} }}");
        Self::bare(name, edition, &format!("{line}\n{manifest}"), files)
    }

    /// Like [`Self::new`], but hwtest is always thin, whichever features these tests are built
    /// with.
    pub(crate) fn thin(name: &str, edition: &str, manifest: &str, files: &[(&str, &str)]) -> Self {
        let line = format!("hwtest = {{ path = '{CHECKOUT}/harness', default-features = false }}");
        Self::bare(name, edition, &format!("{line}\n{manifest}"), files)
    }

    /// Like [`Self::new`], but the package also depends on the stand-in, `hwtest-libtest`.
    pub(crate) fn on_stand_in(
        name: &str,
        edition: &str,
        manifest: &str,
        files: &[(&str, &str)],
    ) -> Self {
        Self::new(
            name,
            edition,
            &format!(
                "hwtest-libtest = {{ path = '{CHECKOUT}/libtest', default-features = {HAS_ENGINE} }}\n{manifest}"
            ),
            files,
        )
    }

    /// Like [`Self::new`], but without any dependency on hwtest.
    pub(crate) fn bare(name: &str, edition: &str, manifest: &str, files: &[(&str, &str)]) -> Self {
        let package = Self(Path::new(env!("CARGO_TARGET_TMPDIR")).join("consumers").join(name));
        let _ = fs::remove_dir_all(&package.0);
        let manifest = format!(
            "[package]\nname = '{name}'\nedition = '{edition}'\n[workspace]\nresolver = '3'\n\
             [profile.dev]\ndebug = false\n\
             [dev-dependencies]\n{manifest}"
        );
        package.write("Cargo.toml", &manifest);
        files.iter().for_each(|(file, text)| package.write(file, text));
        package
    }

    /// Copies a package or workspace from `tests/ecosystem`.
    pub(crate) fn copy_of(name: &str) -> Self {
        let package = Self::bare(name, "2024", "", &[]);
        package.shell(&format!("cp -r '{CHECKOUT}/tests/ecosystem/{name}/.' .")).passed();
        let manifest = package.read("Cargo.toml").replace("../../..", CHECKOUT);
        let with_features = format!("$0\n$1.default-features = {HAS_ENGINE}");
        let entry = Regex::new(r"(?m)^(hwtest\S*)\.path = .*").unwrap();
        package.write("Cargo.toml", &entry.replace_all(&manifest, with_features));
        package
    }

    pub(crate) fn write(&self, file: &str, text: &str) {
        fs::create_dir_all(self.0.join(file).parent().unwrap()).unwrap();
        fs::write(self.0.join(file), text).unwrap();
    }

    pub(crate) fn read(&self, file: &str) -> String {
        fs::read_to_string(self.0.join(file)).unwrap()
    }

    /// Builds the test target that `selector` names, such as `--lib`, and returns its executable.
    pub(crate) fn binary(&self, selector: &str) -> PathBuf {
        self.built_by(&format!("cargo test --no-run --message-format json {selector}"))
    }

    /// Builds `tests/<name>.rs` with `panic=abort`, and returns its executable.
    pub(crate) fn aborting_binary(&self, name: &str) -> PathBuf {
        let flags = "-Cpanic=abort -Zpanic-abort-tests";
        // Set `RUSTC_BOOTSTRAP` in a rustc wrapper. Build scripts watch that variable, so setting
        // it for cargo would rebuild every dependency, twice.
        self.write("bootstrap", "#!/bin/sh\nRUSTC_BOOTSTRAP=1 exec \"$@\"");
        self.built_by(&format!(
            "install -m 755 bootstrap rustc && RUSTC_WORKSPACE_WRAPPER=$PWD/rustc cargo rustc --test {name} --message-format json -- {flags}"
        ))
    }

    /// Runs a cargo command that prints JSON messages, and returns the last executable that it
    /// built.
    fn built_by(&self, line: &str) -> PathBuf {
        let run = self.shell(line);
        let path = |line| {
            Some(
                serde_json::from_str::<serde_json::Value>(line).ok()?["executable"]
                    .as_str()?
                    .into(),
            )
        };
        run.passed().stdout.lines().rev().find_map(path).unwrap()
    }

    /// Runs a shell command in the package's directory.
    pub(crate) fn shell(&self, line: &str) -> Run {
        let mut command = Command::new("sh");
        command
            .args(["-c", line])
            .current_dir(&self.0)
            .env("CARGO_TARGET_DIR", self.0.with_file_name("target"));
        command.env("HWTEST_LOCK_DIR", self.0.join("locks")).env_remove("NEXTEST");
        command
            .env("CARGO_INCREMENTAL", "0")
            .env("HWTEST_ENGINE", env!("CARGO_BIN_EXE_subcommand"));
        // CI resolves the newest dependencies; elsewhere the tests need no network.
        command
            .envs(std::env::var_os("CI").is_none().then_some(("CARGO_NET_OFFLINE", "true")))
            .run()
    }
}

//! `--ctest-export`: this binary's part of a `CTestTestfile.cmake`.
//!
//! It is made from the selection alone, so nothing is probed, and its paths are relative to the
//! file, so it can move together with the binaries.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::SKIP_CODE;
use crate::model::{JobId, Manifest};
use crate::options::{CtestOptions, JobOptions};
use crate::plan::{self, Selection};
use crate::report::cannot_write;
use crate::text::{count, file_stem};

/// Room for hwtest to start, and to end a test itself and say why, before CTest does.
const MARGIN: Duration = Duration::from_secs(30);

pub(crate) struct Export<'a> {
    pub(crate) manifest: &'a Manifest,
    pub(crate) selection: &'a Selection,
    pub(crate) jobs: &'a JobOptions,
    pub(crate) ctest: &'a CtestOptions,
}

fn replace_part(path: &Path, id: &str, part: &str) -> io::Result<()> {
    let (begin, end) = (format!("# hwtest: begin {id}\n"), format!("# hwtest: end {id}\n"));
    let mut file = File::options().read(true).append(true).create(true).open(path)?;
    file.lock()?;
    let mut text = String::new();
    file.read_to_string(&mut text)?;
    let (before, rest) = text.split_once(&begin).unwrap_or((&text, ""));
    let after = rest.split_once(&end).map_or("", |(_, after)| after);
    let gap = if before.is_empty() || before.ends_with('\n') { "" } else { "\n" };
    file.set_len(0)?;
    file.write_all(format!("{before}{gap}{begin}{part}{end}{after}").as_bytes())
}

/// A bracket argument, in which nothing has a meaning.
fn literal(text: &str) -> String {
    let closes = |fence: &String| format!("{text}]").contains(&format!("]{fence}]"));
    let fence =
        (1..).map(|length| "=".repeat(length)).find(|fence| !closes(fence)).unwrap_or_default();
    format!("[{fence}[{text}]{fence}]")
}

fn list<T: AsRef<str>>(items: impl IntoIterator<Item = T>) -> String {
    items.into_iter().map(|item| item.as_ref().replace(';', r"\;")).collect::<Vec<_>>().join(";")
}

fn relative(path: &Path, base: &Path) -> String {
    let shared = path.components().zip(base.components()).take_while(|(a, b)| a == b).count();
    let up = base.components().skip(shared).map(|_| std::path::Component::ParentDir);
    let path: PathBuf = up.chain(path.components().skip(shared)).collect();
    path.to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/")
}

impl Export<'_> {
    /// Gives a line that says what it did.
    pub(crate) fn write_to(&self, directory: &Path) -> io::Result<String> {
        let path = directory.join("CTestTestfile.cmake");
        let export = || {
            fs::create_dir_all(directory)?;
            replace_part(&path, self.id(), &self.script(&directory.canonicalize()?)?)
        };
        export().map_err(cannot_write(&path))?;
        let tests = count(self.selection.instances.len(), "test");
        Ok(format!("exported {tests} to {}\n", path.display()))
    }

    fn id(&self) -> &str {
        &self.manifest.binary.id
    }

    fn script(&self, directory: &Path) -> io::Result<String> {
        let set = |name: &str, path: &str| {
            format!("string(CONCAT hwtest_{name} \"${{hwtest_here}}/\" {})\n", literal(path))
        };
        // CTest reads the file from its directory, and leaves CMAKE_CURRENT_LIST_DIR empty.
        let mut script = "get_filename_component(hwtest_here CTestTestfile.cmake REALPATH)\n\
             get_filename_component(hwtest_here \"${hwtest_here}\" DIRECTORY)\n"
            .to_owned();
        script += &set("binary", &relative(&crate::program::path()?.canonicalize()?, directory));
        // Tests run in their package's directory, as under cargo, where that has come along.
        let package =
            self.manifest.binary.directory.as_ref().and_then(|path| path.canonicalize().ok());
        script +=
            &set("directory", &package.map(|path| relative(&path, directory)).unwrap_or_default());
        script += "if(NOT IS_DIRECTORY \"${hwtest_directory}\")\n  set(hwtest_directory \"${hwtest_here}\")\nendif()\n";

        let stem = file_stem(&self.id().replace("::", "-"));
        let mut command = "\"${hwtest_binary}\"".to_owned();
        if let Some(config) = self.jobs.config.path() {
            fs::write(directory.join(format!("{stem}.toml")), fs::read(config)?)?;
            script += &set("config", &format!("{stem}.toml"));
            command += " --config \"${hwtest_config}\"";
        }
        command.extend(self.ctest.entry_flags.iter().map(|word| format!(" {word}")));

        let has_hooks = !self.manifest.setups.is_empty() || !self.manifest.teardowns.is_empty();
        if has_hooks {
            script += &set("state", &format!("{stem}.state.json"));
            command += " --ctest-state \"${hwtest_state}\"";
            for (role, property) in [("setup", "FIXTURES_SETUP"), ("cleanup", "FIXTURES_CLEANUP")] {
                let command = format!("{command} --ctest-fixture {role}");
                script += &entry(
                    &format!("{} {role}", self.id()),
                    &command,
                    vec![(property, self.id().to_owned())],
                );
            }
        }
        for (job, instance) in self.selection.instances.entries() {
            let command = format!("{command} --ctest --exact -- {}", literal(instance.name()));
            let mut properties = self.properties(job);
            properties.extend(has_hooks.then(|| ("FIXTURES_REQUIRED", self.id().to_owned())));
            script += &entry(&self.name(job), &command, properties);
        }
        Ok(script)
    }

    fn name(&self, job: JobId) -> String {
        format!("{}::{}", self.id(), self.selection.instances[job].name())
    }

    fn properties(&self, job: JobId) -> Vec<(&'static str, String)> {
        let (instance, config) = (&self.selection.instances[job], &self.jobs.config);
        let spec = &instance.spec;
        let tiers = config
            .tiers
            .iter()
            .filter(|(_, tier)| tier.contains(instance.name(), &instance.own_tags()));
        let labels = plan::tags(instance, config).into_iter().chain(tiers.map(|(name, _)| &**name));
        let mut labels: Vec<&str> = labels.chain([spec.class.name()]).collect();
        labels.sort_unstable();
        labels.dedup();

        let properties = [
            ("LABELS", Some(list(labels))),
            ("SKIP_RETURN_CODE", Some(SKIP_CODE.to_string())),
            ("TIMEOUT", self.limit(job).map(|limit| limit.as_secs().to_string())),
            ("DEPENDS", Some(list(self.selection.dependencies(job).map(|other| self.name(other))))),
            ("RUN_SERIAL", spec.alone.then(|| "TRUE".to_owned())),
            (
                "RESOURCE_LOCK",
                Some(list(spec.locks.iter().filter(|it| !it.shared).map(|it| &it.name))),
            ),
            ("RESOURCE_GROUPS", spec.gpu.as_ref().map(|gpu| format!("{},gpus:1", gpu.count))),
            ("PROCESSORS", spec.mpi.map(|mpi| mpi.ranks.to_string())),
        ];
        properties
            .into_iter()
            .filter_map(|(name, value)| Some((name, value.filter(|v| !v.is_empty())?)))
            .collect()
    }

    /// An entry also runs its test's dependencies, and every retry.
    fn limit(&self, job: JobId) -> Option<Duration> {
        let (mut total, mut seen, mut unvisited) = (MARGIN, HashSet::new(), vec![job]);
        while let Some(job) = unvisited.pop() {
            let spec = &self.selection.instances[job].spec;
            let attempts = spec.retries.unwrap_or(self.jobs.retries).saturating_add(1);
            total =
                total.saturating_add(self.jobs.limits.of(spec.timeout)?.saturating_mul(attempts));
            unvisited.extend(self.selection.dependencies(job).filter(|&other| seen.insert(other)));
        }
        Some(total)
    }
}

fn entry(name: &str, command: &str, properties: Vec<(&str, String)>) -> String {
    let name = literal(name);
    let properties: String =
        properties.iter().map(|(key, value)| format!(" {key} {}", literal(value))).collect();
    format!(
        "add_test({name} {command})\nset_tests_properties({name} PROPERTIES WORKING_DIRECTORY \"${{hwtest_directory}}\"{properties})\n"
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_literal_has_a_fence_that_its_text_cannot_close() {
        assert_eq!(literal("a;${X}"), "[=[a;${X}]=]");
        assert_eq!(literal("]=] ]=="), "[===[]=] ]==]===]");
    }
}

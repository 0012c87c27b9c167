//! `--ctest-export`: writes each binary's section of a `CTestTestfile.cmake`.
//!
//! The export depends only on the selected tests, so the machine is not probed. Its paths are
//! relative to the file, so the file can be moved together with the binaries.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fs::{self, File};
use std::io::{self, Seek, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::SKIP_CODE;
use crate::model::{Attribute, BinaryId, Count, Foreign, Gpu, JobId, Manifest, SetId};
use crate::options::{BinaryOptions, CtestOptions};
use crate::plan::{self, Selection};
use crate::text::{cannot_write, count, file_stem};

/// Added to each CTest `TIMEOUT`, so that hwtest has time to start, and to stop a hung test and
/// report why, before CTest kills the process.
const MARGIN: Duration = Duration::from_secs(30);

/// One binary to export.
pub(crate) struct Export<'a> {
    pub binary: BinaryId,
    pub manifest: &'a Manifest,
    pub selection: &'a Selection,
    pub options: &'a BinaryOptions,
    pub(crate) ctest: &'a CtestOptions,
}

/// Writes the binaries' tests to `CTestTestfile.cmake` in `directory`, and returns a summary line
/// for the user.
pub(crate) fn export(binaries: &[Export], directory: &Path) -> io::Result<String> {
    let path = directory.join("CTestTestfile.cmake");
    let export = || {
        fs::create_dir_all(directory)?;
        let directory = directory.canonicalize()?;
        let parts = binaries.iter().map(|binary| Ok((binary.id(), binary.script(&directory)?)));
        replace_parts(&path, &parts.collect::<io::Result<Vec<_>>>()?)
    };
    export().map_err(cannot_write(&path))?;
    let tests = binaries.first().map_or(0, |binary| binary.selection.instances.len());
    Ok(format!("exported {} to {}\n", count(tests, "test"), path.display()))
}

/// Replaces the file's sections for the given binaries, and keeps those of other binaries. Each
/// element of `parts` is a binary's id and its script.
fn replace_parts(path: &Path, parts: &[(&str, String)]) -> io::Result<()> {
    const BEGIN: &str = "# hwtest: begin ";
    const END: &str = "# hwtest: end ";
    // Not opened in append mode, because Windows cannot truncate such a file.
    let mut file =
        File::options().read(true).write(true).create(true).truncate(false).open(path)?;
    file.lock()?;
    let ids: HashSet<&str> = parts.iter().map(|&(id, _)| id).collect();
    let (mut text, mut is_replaced) = (String::new(), false);
    for line in io::read_to_string(&file)?.lines() {
        is_replaced |= line.strip_prefix(BEGIN).is_some_and(|id| ids.contains(id));
        text.extend((!is_replaced).then(|| format!("{line}\n")));
        is_replaced &= !line.starts_with(END);
    }
    text.extend(parts.iter().map(|(id, part)| format!("{BEGIN}{id}\n{part}{END}{id}\n")));
    file.set_len(0).and_then(|()| file.rewind())?;
    file.write_all(text.as_bytes())
}

/// Quotes `text` as a CMake bracket argument, in which no character is special.
fn literal(text: &str) -> String {
    let closes = |fence: &String| format!("{text}]").contains(&format!("]{fence}]"));
    let fence =
        (1..).map(|length| "=".repeat(length)).find(|fence| !closes(fence)).unwrap_or_default();
    format!("[{fence}[{text}]{fence}]")
}

fn arguments(words: &[String]) -> String {
    words.iter().map(|word| format!(" {}", literal(word))).collect()
}

/// Joins the items into a CMake list.
fn list<T: AsRef<str>>(items: impl IntoIterator<Item = T>) -> String {
    items.into_iter().map(|item| item.as_ref().replace(';', r"\;")).collect::<Vec<_>>().join(";")
}

fn relative(path: &Path, base: &Path) -> String {
    let shared = path.components().zip(base.components()).take_while(|(a, b)| a == b).count();
    let up = base.components().skip(shared).map(|_| std::path::Component::ParentDir);
    slashed(&up.chain(path.components().skip(shared)).collect::<PathBuf>())
}

fn slashed(path: &Path) -> String {
    path.to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/")
}

impl Export<'_> {
    fn id(&self) -> &str {
        &self.manifest.binary.id
    }

    /// Returns this binary's CMake script, and copies its configuration files into `directory`.
    fn script(&self, directory: &Path) -> io::Result<String> {
        let set = |name: &str, path: &str| {
            format!("string(CONCAT hwtest_{name} \"${{hwtest_here}}/\" {})\n", literal(path))
        };
        // CTest leaves CMAKE_CURRENT_LIST_DIR empty, but evaluates the file with its directory as
        // the working directory.
        let mut script = "get_filename_component(hwtest_here CTestTestfile.cmake REALPATH)\n\
             get_filename_component(hwtest_here \"${hwtest_here}\" DIRECTORY)\n"
            .to_owned();
        let program = &self.manifest.binary.program;
        script += &match self.installed(program) {
            Some(path) if path.is_absolute() => {
                format!("set(hwtest_binary {})\n", literal(&slashed(&path)))
            }
            Some(path) => set("binary", &slashed(&path)),
            None => set("binary", &relative(&program.canonicalize()?, directory)),
        };
        // As under cargo, tests run in their package's directory. If that was not moved along with
        // the export, they run in the export's directory.
        let package = self
            .manifest
            .binary
            .directory
            .as_ref()
            .filter(|_| self.ctest.bin_dir.is_none())
            .and_then(|path| path.canonicalize().ok());
        script +=
            &set("directory", &package.map(|path| relative(&path, directory)).unwrap_or_default());
        script += "if(NOT IS_DIRECTORY \"${hwtest_directory}\")\n  set(hwtest_directory \"${hwtest_here}\")\nendif()\n";

        let stem = file_stem(&self.id().replace("::", "-"));
        let mut command = self.program()?;
        let files = self.options.config.copy(&stem);
        files.iter().try_for_each(|(name, text)| fs::write(directory.join(name), text))?;
        if let Some((name, _)) = files.last() {
            script += &set("config", name);
            command += " --config \"${hwtest_config}\"";
        }
        command += &arguments(&self.ctest.entry_flags);
        // CTest evaluates this file on every run, so a time limit variable that is set then
        // overrides the flag recorded here.
        script += "set(hwtest_limits)\n";
        for (variable, flag) in self
            .ctest
            .limit_flags
            .iter()
            .filter_map(|(variable, flag)| Some((variable, flag.as_ref()?)))
        {
            script += &format!(
                "if(\"$ENV{{{variable}}}\" STREQUAL \"\")\n  list(APPEND hwtest_limits {})\nendif()\n",
                literal(flag)
            );
        }
        command += " ${hwtest_limits}";
        script += &set("results", &format!("{stem}.results"));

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
        let (fixtures, mut names) = (self.fixtures(), String::new());
        for (job, instance) in self.selection.jobs_of(self.binary) {
            let (set_up, awaited) = (fixtures.get(&job), &self.selection.after[job]);
            let mut command = command.clone();
            command.extend(
                (set_up.is_some() || !awaited.is_empty())
                    .then_some(" --ctest-results \"${hwtest_results}\""),
            );
            command.extend(set_up.map(|_| " --ctest-producer"));
            command += &format!(" --ctest --exact -- {}", literal(instance.name()));
            let required = awaited
                .iter()
                .map(|&set| self.fixture(set))
                .chain(has_hooks.then(|| self.id().to_owned()));
            let mut properties = self.properties(job);
            properties.extend(set_up.map(|names| ("FIXTURES_SETUP", list(names))));
            properties.extend(
                Some(("FIXTURES_REQUIRED", list(required))).filter(|(_, names)| !names.is_empty()),
            );
            script += &entry(&self.name(job), &command, properties);
            names += &format!("    {}\n", literal(&self.name(job)));
        }
        if !names.is_empty() {
            let variables: String = self
                .ctest
                .limit_flags
                .iter()
                .map(|(variable, _)| format!("$ENV{{{variable}}}"))
                .collect();
            script += &format!(
                "if(NOT \"{variables}\" STREQUAL \"\")\n  set_tests_properties(\n{names}    PROPERTIES TIMEOUT 0)\nendif()\n"
            );
        }
        Ok(script)
    }

    /// Returns where `program` will be installed, if the user gave `--ctest-bin-dir`.
    fn installed(&self, program: &Path) -> Option<PathBuf> {
        Some(self.ctest.bin_dir.as_ref()?.join(program.file_name()?))
    }

    /// Returns the name of the CTest fixture that stands for a set of dependencies.
    fn fixture(&self, set: SetId) -> String {
        format!("{} producers {}", self.id(), set.0)
    }

    /// Maps each test that others depend on to the CTest fixtures that it sets up.
    fn fixtures(&self) -> HashMap<JobId, Vec<String>> {
        let awaited = BTreeSet::from_iter(
            self.selection.jobs_of(self.binary).flat_map(|(job, _)| &self.selection.after[job]),
        );
        let mut fixtures = HashMap::<_, Vec<_>>::new();
        for &set in awaited {
            self.selection.sets[set]
                .iter()
                .for_each(|&job| fixtures.entry(job).or_default().push(self.fixture(set)));
        }
        fixtures
    }

    /// Returns the start of each entry's command. A binary with another harness runs through
    /// `cargo hwtest run`, which is needed to tell a skip from a pass.
    fn program(&self) -> io::Result<String> {
        let ours = || {
            // An installed export finds `cargo-hwtest` on `PATH`.
            let path = if self.ctest.bin_dir.is_some() {
                "cargo-hwtest".into()
            } else {
                crate::program::path()?
            };
            Ok::<_, io::Error>(literal(&path.to_string_lossy()))
        };
        Ok(match self.manifest.binary.foreign() {
            None => "\"${hwtest_binary}\"".to_owned(),
            Some(Foreign::Doctests) => {
                format!("{}{}", ours()?, arguments(&self.manifest.binary.command[2..]))
            }
            Some(_) => format!("{} run --binary \"${{hwtest_binary}}\" --", ours()?),
        })
    }

    fn name(&self, job: JobId) -> String {
        format!("{}::{}", self.id(), self.selection.instances[job].name())
    }

    /// Returns the CTest properties that express the test's labels, time limit and resources.
    fn properties(&self, job: JobId) -> Vec<(&'static str, String)> {
        let (instance, config) = (&self.selection.instances[job], &self.options.config);
        let spec = &instance.spec;
        let tiers = config
            .tiers
            .iter()
            .filter(|(_, tier)| tier.contains(instance.name(), &instance.own_tags()));
        let labels = plan::tags(instance, config).into_iter().chain(tiers.map(|(name, _)| &**name));
        let mut labels: Vec<&str> = labels.chain([spec.class.name()]).collect();
        // `ctest -L` takes a regex, so a numeric label such as `1` would match far too much.
        labels.retain(|label| {
            label.parse::<f64>().is_err() || label.starts_with(char::is_alphabetic)
        });
        labels.sort_unstable();
        labels.dedup();

        // CTest cannot allocate a provider's devices. Nor can it serve `#[gpu(each)]`, which needs
        // every model, while CTest would assign only one.
        let gpus = match spec.gpu.as_deref() {
            Some(&Gpu { count: Count::Exactly(count), from: None, each: false, .. }) => Some(count),
            _ => None,
        };
        // A `when` condition can only be evaluated on the target machine, so assume it holds.
        let (mut alone, mut locks) = (false, BTreeSet::<&str>::new());
        let mut threads = spec.mpi.as_ref().map(|mpi| mpi.ranks[0]);
        for attribute in spec.attributes() {
            match attribute {
                Attribute::Alone => alone = true,
                Attribute::Locks(all) => {
                    locks.extend(all.iter().filter(|it| !it.shared).map(|it| &*it.name))
                }
                Attribute::Cpus(cpus) => threads = threads.max(Some(*cpus)),
                _ => {}
            }
        }
        let properties = [
            ("LABELS", Some(list(labels))),
            ("SKIP_RETURN_CODE", Some(SKIP_CODE.to_string())),
            ("TIMEOUT", self.limit(job).map(|limit| limit.as_secs().to_string())),
            ("RUN_SERIAL", alone.then(|| "TRUE".to_owned())),
            ("RESOURCE_LOCK", Some(list(locks))),
            ("RESOURCE_GROUPS", gpus.map(|count| format!("{count},gpus:1"))),
            ("PROCESSORS", threads.map(|count| count.to_string())),
        ];
        properties
            .into_iter()
            .filter_map(|(name, value)| Some((name, value.filter(|v| !v.is_empty())?)))
            .collect()
    }

    /// Returns the entry's `TIMEOUT`, or `None` for no limit. The timeout covers every retry, and
    /// also the test's dependencies, which the entry runs itself if CTest was told to exclude them.
    fn limit(&self, job: JobId) -> Option<Duration> {
        let (mut total, mut seen, mut unvisited) = (MARGIN, HashSet::new(), vec![job]);
        while let Some(job) = unvisited.pop() {
            let instance = &self.selection.instances[job];
            let BinaryOptions { limits, retries, .. } = self.options;
            let (mut limit, mut retries) = (limits.of(None), *retries);
            // A `when` condition can only be evaluated on the target machine, so use the largest
            // value that may apply.
            for given in &instance.spec.given {
                match (&given.attribute, &given.when) {
                    (Attribute::Timeout(own), None) => limit = limits.of(Some(*own)),
                    (Attribute::Timeout(own), _) => {
                        limit = limit.and(limit.max(limits.of(Some(*own))))
                    }
                    (Attribute::Retries(own), None) => retries = *own,
                    (Attribute::Retries(own), _) => retries = retries.max(*own),
                    _ => {}
                }
            }
            let limit = limit.filter(|_| !instance.is_agreement())?;
            total = total.saturating_add(limit.saturating_mul(retries.saturating_add(1)));
            unvisited.extend(self.selection.dependencies(job).filter(|&other| seen.insert(other)));
        }
        Some(total)
    }
}

/// Returns the CMake commands that declare one CTest test.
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

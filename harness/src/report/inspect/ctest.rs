//! `--ctest-export`: this binary's part of a `CTestTestfile.cmake`.
//!
//! It is made from the selection alone, so nothing is probed, and its paths are relative to the
//! file, so it can move together with the binaries.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::outcome::code::CTEST_SKIP;
use crate::plan::{self, Selection};
use crate::registry::{SETUPS, TEARDOWNS};
use crate::report::cannot_write;
use crate::settings::Settings;
use crate::text::{count, file_stem};

/// Room for hwtest to start, and to end a test itself and say why, before CTest does.
const MARGIN: Duration = Duration::from_secs(30);

pub(crate) fn export_to_ctest(
    directory: &Path,
    selection: &Selection,
    settings: &Settings,
) -> io::Result<String> {
    let path = directory.join("CTestTestfile.cmake");
    let export = || {
        fs::create_dir_all(directory)?;
        let part = Export { selection, settings, id: settings.target.id() }
            .script(&directory.canonicalize()?)?;
        replace_part(&path, &settings.target.id(), &part)
    };
    export().map_err(cannot_write(&path))?;
    Ok(format!("exported {} to {}\n", count(selection.instances.len(), "test"), path.display()))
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

struct Export<'a> {
    selection: &'a Selection,
    settings: &'a Settings,
    id: String,
}

impl Export<'_> {
    fn script(&self, directory: &Path) -> io::Result<String> {
        let set = |name: &str, path: &str| {
            format!("string(CONCAT hwtest_{name} \"${{hwtest_here}}/\" {})\n", literal(path))
        };
        // CTest reads the file from its directory, and leaves CMAKE_CURRENT_LIST_DIR empty.
        let mut script = "get_filename_component(hwtest_here CTestTestfile.cmake REALPATH)\n\
             get_filename_component(hwtest_here \"${hwtest_here}\" DIRECTORY)\n"
            .to_owned();
        script += &set("binary", &relative(&std::env::current_exe()?.canonicalize()?, directory));
        // Tests run in their package's directory, as under cargo, where that has come along.
        let package = self.settings.target.directory().and_then(|path| path.canonicalize().ok());
        script +=
            &set("directory", &package.map(|path| relative(&path, directory)).unwrap_or_default());
        script += "if(NOT IS_DIRECTORY \"${hwtest_directory}\")\n  set(hwtest_directory \"${hwtest_here}\")\nendif()\n";

        let stem = file_stem(&self.id.replace("::", "-"));
        let mut command = "\"${hwtest_binary}\"".to_owned();
        if let Some(config) = self.settings.config.path() {
            fs::write(directory.join(format!("{stem}.toml")), fs::read(config)?)?;
            script += &set("config", &format!("{stem}.toml"));
            command += " --config \"${hwtest_config}\"";
        }
        let flags = &self.settings.flags;
        command.extend(
            flags.timeout.map(|limit| format!(" --timeout {}ms", limit.0.as_millis().max(1))),
        );
        command.extend(flags.timeout_scale.map(|scale| format!(" --timeout-scale {}", scale.0)));
        command.extend(flags.retries.map(|retries| format!(" --retries {retries}")));
        command.extend((flags.ignored || flags.include_ignored).then_some(" --include-ignored"));

        let has_hooks = !SETUPS.is_empty() || !TEARDOWNS.is_empty();
        if has_hooks {
            script += &set("state", &format!("{stem}.state.json"));
            command += " --ctest-state \"${hwtest_state}\"";
            for (role, property) in [("setup", "FIXTURES_SETUP"), ("cleanup", "FIXTURES_CLEANUP")] {
                let command = format!("{command} --ctest-fixture {role}");
                script += &entry(
                    &format!("{} {role}", self.id),
                    &command,
                    vec![(property, self.id.clone())],
                );
            }
        }
        for (position, instance) in self.selection.instances.iter().enumerate() {
            let command = format!("{command} --ctest --exact -- {}", literal(&instance.name));
            let mut properties = self.properties(position);
            properties.extend(has_hooks.then(|| ("FIXTURES_REQUIRED", self.id.clone())));
            script += &entry(&self.name(position), &command, properties);
        }
        Ok(script)
    }

    fn name(&self, position: usize) -> String {
        format!("{}::{}", self.id, self.selection.instances[position].name)
    }

    fn properties(&self, position: usize) -> Vec<(&'static str, String)> {
        let (instance, config) = (&self.selection.instances[position], &self.settings.config);
        let spec = &instance.spec;
        let tiers = config
            .tiers
            .iter()
            .filter(|(_, tier)| tier.contains(&instance.name, &instance.own_tags()));
        let labels = plan::tags(instance, config).into_iter().chain(tiers.map(|(name, _)| &**name));
        let mut labels: Vec<&str> = labels.chain([spec.class.name()]).collect();
        labels.sort_unstable();
        labels.dedup();
        let after = &self.selection.after[position];
        let properties = [
            ("LABELS", Some(list(labels))),
            ("SKIP_RETURN_CODE", Some(CTEST_SKIP.to_string())),
            ("TIMEOUT", self.limit(position).map(|limit| limit.as_secs().to_string())),
            ("DEPENDS", Some(list(after.iter().map(|&other| self.name(other))))),
            ("RUN_SERIAL", spec.alone.then(|| "TRUE".to_owned())),
            ("RESOURCE_LOCK", Some(list(&spec.locks))),
            ("RESOURCE_GROUPS", spec.gpu.as_ref().map(|gpu| format!("{},gpus:1", gpu.count))),
            ("PROCESSORS", spec.mpi.map(|mpi| mpi.ranks.to_string())),
        ];
        properties
            .into_iter()
            .filter_map(|(name, value)| Some((name, value.filter(|v| !v.is_empty())?)))
            .collect()
    }

    /// An entry also runs its test's dependencies, and every retry.
    fn limit(&self, position: usize) -> Option<Duration> {
        let (mut total, mut seen, mut unvisited) = (MARGIN, HashSet::new(), vec![position]);
        while let Some(position) = unvisited.pop() {
            let spec = &self.selection.instances[position].spec;
            let attempts = self.settings.retries(spec.retries).saturating_add(1);
            total =
                total.saturating_add(self.settings.timeout(spec.timeout)?.saturating_mul(attempts));
            unvisited
                .extend(self.selection.after[position].iter().filter(|&&other| seen.insert(other)));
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

//! Turns the targets that cargo would run into entries of the archive's index, and collects the
//! files that they need.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use cargo_metadata::{Artifact, Metadata};

use super::contents::{Contents, is_dynamic_library};
use super::index::{ArchivedTarget, Variable};
use super::layout::{Layout, normalize};
use super::secrets::Secrets;
use super::{Result, variables};
use crate::run::build::Built;
use crate::run::cargo_config::Setting;
use crate::run::identify::RunTarget;
use crate::run::proxy::Absence;
use hwtest_engine::model::SourceFindings;
use hwtest_engine::options::{Config, Roots};
use hwtest_engine::sources::cfg::Cfg;
use hwtest_engine::sources::{self, lost, static_locks};
use hwtest_engine::text::count;
use hwtest_runtime::secrets::masked_setting;

/// Plans the entries of an archive, from the facts that all its targets share.
pub(super) struct Packer<'a> {
    built: &'a Built,
    /// The target triple of the platform that the archive runs on.
    pub(super) platform: String,
    /// The platform's `cfg` options, as rustc prints them.
    cfg: Vec<String>,
    workspace: PathBuf,
    /// Cargo's target and build directories.
    builds: Vec<PathBuf>,
    output: &'a Path,
}

/// An [`ArchivedTarget`] that still has the build machine's paths. They can be mapped into the
/// archive only once all files are known.
pub(super) struct TargetPlan<'a> {
    target: &'a RunTarget,
    directory: &'a Path,
    absence: Option<Absence>,
    runner: &'a [String],
    variables: BTreeMap<String, Setting>,
    withheld: BTreeSet<String>,
    library_path: Vec<PathBuf>,
    config: Option<PathBuf>,
    findings: Option<SourceFindings>,
    compiled_in: Vec<String>,
}

impl<'a> Packer<'a> {
    pub(super) fn new(built: &'a Built, metadata: &Metadata, output: &'a Path) -> Result<Self> {
        let binaries = built.targets.iter().filter(|target| target.root.is_some());
        let platforms = binaries.map(|it| built.configuration.platform_of(&it.binary.program));
        let mut platforms = platforms.collect::<Result<BTreeSet<_>>>()?;
        // Cargo builds the tests of a procedural macro for the host, whatever the target.
        if platforms.len() > 1 {
            platforms.remove(built.configuration.host()?);
        }
        let platform = match &*Vec::from_iter(platforms) {
            [only] => only.clone(),
            [] => {
                return Err("cargo has built no test binary, so there is nothing to archive".into());
            }
            several => {
                let several = several.join(" and ");
                return Err(format!("an archive is for one `--target`, not for {several}").into());
            }
        };
        let builds = [&metadata.target_directory].into_iter().chain(&metadata.build_directory);
        Ok(Self {
            built,
            cfg: built.configuration.cfg(&platform)?,
            platform,
            workspace: normalize(metadata.workspace_root.as_ref()),
            builds: builds.map(|it| normalize(it.as_ref())).collect(),
            output,
        })
    }

    pub(super) fn layout(&self, contents: &Contents) -> Layout {
        let movable_roots = [&self.workspace].into_iter().chain(&self.builds).cloned().collect();
        Layout::new(movable_roots, contents.files.iter().map(|file| &**file))
    }

    /// Whether `path` is in one of cargo's build directories.
    fn is_in_build_directory(&self, path: &Path) -> bool {
        self.builds.iter().any(|build| normalize(path).starts_with(build))
    }

    fn is_for_platform(&self, file: &Path) -> bool {
        self.built.configuration.platform_of(file).is_ok_and(|it| it == self.platform)
    }

    /// Adds the test binaries, and the programs, examples and dynamic libraries that cargo has
    /// built for them.
    pub(super) fn add_programs(&self, contents: &mut Contents) {
        for artifact in &self.built.artifacts {
            let is_needed = |file: &&Path| match &artifact.executable {
                // On Windows, the symbols for stack traces are in a separate `.pdb` file.
                Some(program) => *file == program || file.extension().is_some_and(|it| it == "pdb"),
                None => is_dynamic_library(file) && !artifact.target.is_proc_macro(),
            };
            let files = artifact.filenames.iter().map(|it| it.as_std_path()).filter(is_needed);
            files.filter(|file| self.is_for_platform(file)).for_each(|file| contents.add(file));
        }
    }

    /// Plans the entry for one target, and adds the files that it needs to `contents`.
    pub(super) fn plan(
        &self,
        target: &'a RunTarget,
        contents: &mut Contents,
        secrets: &mut Secrets,
    ) -> Result<TargetPlan<'a>> {
        let program = &target.binary.program;
        let directory = target
            .binary
            .directory
            .as_deref()
            .ok_or("cargo did not set CARGO_MANIFEST_DIR for a test target")?;
        // Put a file into the tests' working directory, since some ways to copy an archive drop
        // empty directories.
        contents.add(directory.join("Cargo.toml"));
        let mut plan = TargetPlan {
            target,
            directory,
            absence: None,
            runner: &[],
            variables: BTreeMap::new(),
            withheld: BTreeSet::new(),
            library_path: Vec::new(),
            config: None,
            findings: None,
            compiled_in: Vec::new(),
        };
        let is_this_program =
            |it: &&Artifact| it.executable.as_ref().is_some_and(|path| path == program);
        let artifact = self.built.artifacts.iter().find(is_this_program);
        self.add_variables(&mut plan, artifact, contents, secrets);
        match artifact {
            None => plan.absence = Some(doctests(target)),
            Some(_) if !self.is_for_platform(program) => {
                let why = "cargo has built it for the builder's platform, so the archive lacks it";
                plan.absence = Some(Absence::LeftBehind(why.into()));
            }
            Some(artifact) => {
                self.add_program_variables(&mut plan, artifact);
                self.add_runner(&mut plan, contents)?;
                self.add_libraries(&mut plan, contents);
                plan.findings = self.findings(target, artifact, directory);
            }
        }
        self.add_config(&mut plan, contents)?;
        Ok(plan)
    }

    fn add_variables(
        &self,
        plan: &mut TargetPlan,
        artifact: Option<&Artifact>,
        contents: &mut Contents,
        secrets: &mut Secrets,
    ) {
        let all = variables::of(plan.target, artifact, self.built);
        // Learn all secrets first, since one variable's value may contain another's secret.
        all.iter().for_each(|(name, it)| _ = secrets.note(name, &it.value));
        for (name, setting) in all {
            if secrets.note(&name, &setting.value) {
                plan.withheld.insert(name);
            } else {
                self.add_file_named_by(&setting.value, contents);
                plan.variables.insert(name, setting);
            }
        }
    }

    /// Sets the `CARGO_BIN_EXE_*` variables, and records which of them were compiled into the
    /// tests.
    fn add_program_variables(&self, plan: &mut TargetPlan, artifact: &Artifact) {
        // The binary's `.d` file lists the environment variables that the compiler has read.
        let listing = fs::read_to_string(plan.target.binary.program.with_extension("d"));
        let listing = listing.unwrap_or_default();
        for (name, value) in variables::of_programs(artifact, self.built) {
            let is_read = listing.contains(&format!("# env-dep:{name}="));
            plan.compiled_in.extend(is_read.then(|| value.clone()));
            plan.variables.insert(name, Setting { value, is_forced: true });
        }
    }

    /// Adds the file that `value` names, if that is in the workspace or a build directory. For a
    /// directory of the build, such as `OUT_DIR`, adds the files in it. `value` is a variable's
    /// value or a word of the runner's command.
    fn add_file_named_by(&self, value: &str, contents: &mut Contents) {
        let path = normalize(value.as_ref());
        if path.is_file()
            && (self.is_in_build_directory(&path) || path.starts_with(&self.workspace))
        {
            contents.add(path);
        } else if self.is_in_build_directory(&path) {
            contents.add_build_outputs(&path);
        }
    }

    /// Adds cargo's runner to the plan. When cross-compiling, the runner is the build machine's
    /// emulator, so it is left out.
    fn add_runner(&self, plan: &mut TargetPlan, contents: &mut Contents) -> Result<()> {
        if self.platform == self.built.configuration.host()? {
            plan.runner = &plan.target.words;
        }
        if let Some(word) = plan.runner.iter().find(|word| masked_setting(word) != **word) {
            return Err(format!(
                "cargo's runner has an argument that looks secret, and cannot be archived: {}",
                masked_setting(word)
            )
            .into());
        }
        plan.runner.iter().for_each(|word| self.add_file_named_by(word, contents));
        Ok(())
    }

    fn add_libraries(&self, plan: &mut TargetPlan, contents: &mut Contents) {
        for directory in variables::library_path(plan.target) {
            if self.is_in_build_directory(&directory) {
                contents.add_libraries(&directory);
                plan.library_path.push(directory);
            } else {
                contents.note_toolchain(&directory);
            }
        }
    }

    /// Adds the target's `hwtest.toml`, the files that it includes, and its `[archive] data`.
    fn add_config(&self, plan: &mut TargetPlan, contents: &mut Contents) -> Result<()> {
        let given = self.built.configuration.variables().remove("HWTEST_CONFIG");
        let given = given.map(|it| PathBuf::from(it.value)).filter(|path| path.is_absolute());
        let mut roots = Roots::find(given.as_deref(), Some(plan.directory));
        contents.local_configs.extend(roots.take_local());
        let config = Config::load(roots, &[])?;
        config.paths().for_each(|path| contents.add(path));
        let skipped = [&self.builds[..], &[normalize(self.output)]].concat();
        config.data.iter().try_for_each(|data| contents.add_data(data, &skipped))?;
        plan.config = config.path().map(Into::into);
        Ok(())
    }

    /// Scans the target's sources for lost tests and static locks. This does not start the binary,
    /// which may need another processor or a driver.
    fn findings(
        &self,
        target: &RunTarget,
        artifact: &Artifact,
        directory: &Path,
    ) -> Option<SourceFindings> {
        let root = artifact.target.src_path.as_std_path();
        let root = root.strip_prefix(&self.workspace).unwrap_or(root);
        let sources = sources::read(&target.binary.program, root, directory)?;
        let features = artifact.features.iter().map(|name| format!("feature=\"{name}\""));
        let scripts = self.built.scripts.iter().filter(|it| it.package_id == artifact.package_id);
        let given = features.chain(scripts.flat_map(|it| it.cfgs.clone())).chain(self.cfg.clone());
        let cfg = Cfg { platform: self.cfg.clone(), given: Some(given.collect()) };
        let may_lose_tests = target.root.as_ref().is_some_and(|root| !root.has_rustcs_main);
        Some(SourceFindings {
            suspects: if may_lose_tests {
                lost::suspects(&sources, root, &cfg)
            } else {
                Vec::new()
            },
            lock_users: static_locks::users(&sources),
        })
    }
}

/// Counts a package's doctests, which cannot be archived, to say whether any are left behind.
fn doctests(target: &RunTarget) -> Absence {
    let mut rustdoc = Command::new(&target.words[0]);
    rustdoc.args(&target.words[1..]).args(["--test-args", "--list"]).stdin(Stdio::null());
    target.directory.iter().for_each(|directory| _ = rustdoc.current_dir(directory));
    target.env.apply_to(&mut rustdoc);
    // Listing may fail: rustdoc runs merged doctests to list them, and the build machine cannot run
    // them for every platform.
    let listed = rustdoc.output().ok().filter(|output| output.status.success()).map(|output| {
        String::from_utf8_lossy(&output.stdout).lines().filter(|it| it.ends_with(": test")).count()
    });
    let what = match listed {
        Some(0) => return Absence::Empty,
        Some(number) => count(number, "doctest"),
        None => "doctests".into(),
    };
    Absence::LeftBehind(format!("the archive lacks its {what}, which only rustdoc can run"))
}

impl TargetPlan<'_> {
    pub(super) fn into_entry(self, layout: &Layout) -> Result<ArchivedTarget> {
        let binary = &self.target.binary;
        let variable = |(name, Setting { value, is_forced })| {
            Ok((name, Variable { value: layout.template(&value)?, is_forced }))
        };
        let with_copy = |path: String| Ok((path.clone(), layout.place(path.as_ref())?));
        let directory = layout.place(self.directory)?;
        Ok(ArchivedTarget {
            id: binary.id.to_string(),
            package: binary.package.clone(),
            selector: binary.selector.clone(),
            command: binary.command.iter().map(|word| masked_setting(word)).collect(),
            root: self.target.root.clone(),
            // A program that is not archived may have no path in the archive. Any path will do
            // then, since it only decides where a run keeps its records.
            program: layout.place(&binary.program).unwrap_or(directory.clone()),
            absence: self.absence,
            runner: self.runner.iter().map(|it| layout.template(it)).collect::<Result<_>>()?,
            directory,
            variables: self.variables.into_iter().map(variable).collect::<Result<_>>()?,
            withheld: self.withheld,
            library_path: self
                .library_path
                .iter()
                .map(|it| layout.place(it))
                .collect::<Result<_>>()?,
            config: self.config.map(|path| layout.place(&path)).transpose()?,
            findings: self.findings,
            compiled_in: self.compiled_in.into_iter().map(with_copy).collect::<Result<_>>()?,
        })
    }
}

//! Picks the environment variables that an archive sets for a target: cargo's own, the build
//! script's, and `[env]` of cargo's configuration. They are picked by name, so that nothing leaks
//! from the build machine's shell.

use std::collections::BTreeMap;
use std::path::PathBuf;

use cargo_metadata::Artifact;

use crate::run::build::Built;
use crate::run::cargo_config::Setting;
use crate::run::identify::RunTarget;

/// The variable in which this system's loader looks for dynamic libraries, and which cargo sets.
pub(super) const LIBRARY_PATH: &str = if cfg!(windows) {
    "PATH"
} else if cfg!(target_os = "macos") {
    "DYLD_FALLBACK_LIBRARY_PATH"
} else {
    "LD_LIBRARY_PATH"
};

/// Returns the variables to store for `target`, except for the library search path. `artifact` is
/// the target's binary, or `None` for doctests.
pub(super) fn of(
    target: &RunTarget,
    artifact: Option<&Artifact>,
    built: &Built,
) -> BTreeMap<String, Setting> {
    let changed = target.env.iter().map(|(name, _)| name.to_owned());
    let inherited = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
    let set_by_cargo = changed.chain(inherited).filter(|name| {
        name.starts_with("CARGO_PKG_")
            || name == "CARGO_MANIFEST_DIR"
            || name == "CARGO_MANIFEST_PATH"
    });
    let scripts =
        built.scripts.iter().filter(|it| Some(&it.package_id) == artifact.map(|it| &it.package_id));
    let scripts = scripts.flat_map(|script| {
        script.env.iter().map(|(name, _)| name.clone()).chain(["OUT_DIR".into()])
    });
    let forced = |value| Setting { value, is_forced: true };

    let mut all = built.configuration.variables();
    for name in set_by_cargo.chain(scripts) {
        all.extend(target.env.lookup(&name).map(|value| (name, forced(value))));
    }
    all.remove(LIBRARY_PATH);
    all
}

/// Returns the `CARGO_BIN_EXE_*` variables, which cargo sets only for the targets in `tests/` and
/// `benches/`.
pub(super) fn of_programs(artifact: &Artifact, built: &Built) -> BTreeMap<String, String> {
    let programs = built.artifacts.iter().filter(|it| {
        it.package_id == artifact.package_id && it.target.is_bin() && !it.profile.test
    });
    programs
        .filter(|_| artifact.target.is_test() || artifact.target.is_bench())
        .filter_map(|it| {
            Some((format!("CARGO_BIN_EXE_{}", it.target.name), it.executable.clone()?.into()))
        })
        .collect()
}

pub(super) fn library_path(target: &RunTarget) -> Vec<PathBuf> {
    target.env.lookup(LIBRARY_PATH).iter().flat_map(std::env::split_paths).collect()
}

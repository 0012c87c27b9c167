//! Identifies a test binary's cargo target from the `CARGO_*` variables that were recorded at
//! compile time.

use std::path::{Path, PathBuf};

use crate::environment::Changes;
use crate::model::{Binary, Compiled};

/// Fills in the id, package, selector and directory of `bare`. `env` has the environment variables
/// that the binary runs with.
pub(super) fn describe(compiled: &Compiled, env: &Changes, bare: Binary) -> Binary {
    let package = compiled.package.as_deref();
    // nextest can relocate the package after the build, so prefer the run-time `CARGO_MANIFEST_DIR`
    // if it belongs to this package.
    let is_ours = package.is_some() && env.lookup("CARGO_PKG_NAME").as_deref() == package;
    let moved = env.lookup("CARGO_MANIFEST_DIR").filter(|_| is_ours);
    let directory = moved.as_deref().or(compiled.manifest_dir.as_deref()).map(PathBuf::from);
    let selector = Vec::from_iter(selector(compiled, &bare.root).into_iter().map(str::to_owned));
    Binary {
        id: package.map_or((*compiled.crate_name).into(), |package| {
            super::id(package, &selector, directory.as_deref())
        }),
        package: package.map(Into::into),
        selector,
        directory,
        ..bare
    }
}

/// Returns the arguments with which `cargo test` selects the target, such as `--test ops`.
fn selector<'a>(compiled: &'a Compiled, root: &'a Path) -> Vec<&'a str> {
    let directories = || root.ancestors().skip(1).filter_map(|path| path.file_name()?.to_str());
    let is_in = |directory| directories().take(2).any(|name| name == directory);
    match &compiled.bin_name {
        Some(name) => vec![if is_in("examples") { "--example" } else { "--bin" }, name],
        None if compiled.is_test_or_bench => {
            // The name that cargo knows may have `-` where the crate's name has `_`.
            let stem = root.file_stem().and_then(|stem| stem.to_str());
            let mut spellings = stem.into_iter().chain(directories().next());
            let name = spellings.find(|name| name.replace('-', "_") == compiled.crate_name);
            vec![
                if is_in("benches") { "--bench" } else { "--test" },
                name.unwrap_or(&compiled.crate_name),
            ]
        }
        None => vec!["--lib"],
    }
}

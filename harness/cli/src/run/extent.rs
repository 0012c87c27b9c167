//! Decides whether a `cargo test` command covers every target of the workspace. Only then is a
//! `hwtest.toml` entry that matches no test known to be stale.

use cargo_metadata::MetadataCommand;

use super::cargo_config::values_of;

/// Whether `cargo test` with these arguments runs every target of the workspace.
pub(crate) fn is_whole_workspace(arguments: &[String]) -> bool {
    let asks_for_all = arguments.iter().any(|word| word == "--workspace" || word == "--all");
    !arguments.iter().any(|word| picks_targets(word))
        && (asks_for_all || takes_all_members_by_default(arguments))
}

/// Whether cargo selects every member without `--workspace`. By default it selects the package of
/// the current directory, or the workspace's `default-members`.
fn takes_all_members_by_default(arguments: &[String]) -> bool {
    let mut command = MetadataCommand::new();
    for path in values_of("--manifest-path", arguments) {
        command.manifest_path(path);
    }
    command.no_deps().exec().is_ok_and(|metadata| {
        metadata.workspace_default_members.len() == metadata.workspace_members.len()
    })
}

/// Whether this argument of `cargo test` leaves some packages or targets out.
fn picks_targets(word: &str) -> bool {
    const FLAGS: [&str; 10] = [
        "-p",
        "--package",
        "--exclude",
        "--lib",
        "--bin",
        "--test",
        "--example",
        "--bench",
        "--doc",
        // Despite its name, this flag leaves out the doctests.
        "--all-targets",
    ];
    FLAGS.iter().any(|flag| word.starts_with(flag))
}

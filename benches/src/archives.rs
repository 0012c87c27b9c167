//! What an archive's `run` adds before the first test: checking its files, and asking its binaries for their tests.

use std::process::Command;

use crate::measure::{median, output, row, seconds};
use crate::project::{PRELUDE, Project, executables, subcommand, tests, workspace};

pub(crate) fn start(_: &Project) {
    for count in [1, 10] {
        let project = Project::of_copies(
            &format!("archived-{count}"),
            count,
            false,
            &format!("{PRELUDE}{}", tests(20, "")),
        );
        // With debug information, which makes the files that are checked several times larger.
        let with_debug = |command: &mut Command| {
            command.env("CARGO_PROFILE_DEV_DEBUG", "true");
            command.env("CARGO_TARGET_DIR", workspace().join("target/benches-copies/archived"));
        };
        let (mut cargo, mut archive) = (project.cargo("test --no-run"), Command::new(subcommand()));
        archive
            .args(["archive", "-o", "archive"])
            .current_dir(&project.root)
            .env("CARGO", env!("CARGO"));
        [&mut cargo, &mut archive].into_iter().for_each(with_debug);
        let mut bare = Command::new(&executables(&mut cargo)[0]);
        let size =
            output(&mut archive).split([',', ';']).nth(1).unwrap_or_default().trim().to_owned();
        let mut run = Command::new(project.root.join("archive/run"));
        let [bare, run] = [&mut bare, &mut run].map(|it| it.args(["--exact", "t00000"]));

        let pairs = Vec::from_iter((0..15).map(|_| (seconds(run), seconds(bare))));
        let more = median(pairs.iter().map(|(run, bare)| run - bare).collect());
        let (run, bare) = pairs.into_iter().unzip();
        row(
            &format!(
                "One test of each binary of an archive of {count}, {size}, beyond a bare binary's"
            ),
            &format!("{more:.3} s"),
            &format!("{:.3} s, {:.3} s", median(run), median(bare)),
        );
    }
}

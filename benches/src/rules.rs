//! What the entries of `hwtest.toml` add to a run of trivial tests.

use std::process::Command;

use crate::growth::tenfold;
use crate::measure::{compare, seconds};
use crate::project::Project;

/// Gives the suite an entry for every tenth test. Half are known failures of another system, as `report --format xfail`
/// writes them, and the others take effect.
fn add_entries(project: &Project, command: &mut Command, tests: u32) {
    let entry = |number: u32| {
        let test = format!("match = \"^t::{}$\"\nbinary = \"^suites::many$\"", number * 10);
        match number % 4 {
            0 => format!("[[override]]\n{test}\ntimeout = \"{}s\"\n", 60 + number),
            1 => format!("[[quarantine]]\n{test}\nreason = \"it hangs\"\n"),
            _ => format!(
                "[[xfail]]\n{test}\nwhen = \"os == windows\"\nmatches = '(?mR)left: {number}$'\nreason = \"it is off\"\n"
            ),
        }
    };
    let file = project
        .write(&format!("entries-{tests}.toml"), &String::from_iter((0..tests / 10).map(entry)));
    command.env("HWTEST_CONFIG", file).env("HWTEST_DENY", "stale");
}

pub(crate) fn rules(project: &Project) {
    let [mut with, mut without] = [(); 2].map(|()| project.suite("many", ""));
    add_entries(project, with.env("COUNT", "50000"), 50_000);
    without.env("COUNT", "50000");
    let what = "50,000 trivial tests with 5,000 entries / with none";
    compare(what, 7, || seconds(&mut with), || seconds(&mut without));
    let prepare = |command: &mut Command, tests| add_entries(project, command, tests);
    tenfold("Tests with an entry for every tenth", project.suite("many", ""), 50_000, prepare);
}

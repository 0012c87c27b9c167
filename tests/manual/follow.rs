//! Follows pages of the manual as a reader would: `follow FOLDER PAGE...`. Each page starts in
//! `FOLDER`, which must have a checkout named `hwtest`.
//!
//! | Code block | What happens |
//! |---|---|
//! | Its first line names a file | The file is written, in the current directory |
//! | `sh` | The commands run, and must succeed. A `cd` holds for the later blocks |
//! | `sh`, after `<!-- fails -->` | The commands run, and the last one must fail |
//! | `text` | The last `sh` block must have printed each line, in any order. Times may differ, and `…` stands for text that is left out |
//! | Any block after `<!-- not run: REASON -->` | Nothing |

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use regex::Regex;
use support::manual::{Sample, samples};
use support::{Run, Runnable};

fn main() {
    let mut arguments = std::env::args_os().skip(1).map(PathBuf::from);
    let folder = arguments.next().expect("usage: follow FOLDER PAGE...");
    for page in arguments {
        follow(&page, folder.clone());
        println!("followed {}", page.display());
    }
}

fn follow(page: &Path, mut directory: PathBuf) {
    let mut printed = String::new();
    for sample in samples(page).iter().filter(|sample| !sample.marker.starts_with("not run: ")) {
        match (sample.file(), sample.language.as_str()) {
            (Some(file), _) => {
                let written = fs::write(directory.join(file), &sample.text);
                written.unwrap_or_else(|error| panic!("{}: {file}: {error}", sample.place));
            }
            (None, "sh") => printed = run(sample, &mut directory),
            (None, "text") => check_output(sample, &printed),
            _ => panic!("{}: the block is no file, command or output", sample.place),
        }
    }
}

/// Runs a block of commands, and returns what they printed on both streams. `directory` follows
/// their `cd`.
fn run(commands: &Sample, directory: &mut PathBuf) -> String {
    let negation = if commands.marker == "fails" { " && exit 1" } else { "" };
    let script = format!("exec 2>&1\n{}{negation}\necho; pwd", commands.text.trim_end());
    let run: Run = Command::new("sh").args(["-ec", &script]).current_dir(&*directory).run();
    assert!(run.code == Some(0), "{}: unexpected exit code\n{}", commands.place, run.stdout);
    let (printed, last_directory) = run.stdout.trim_end().rsplit_once('\n').unwrap();
    *directory = last_directory.into();
    printed.to_owned()
}

fn check_output(expected: &Sample, printed: &str) {
    let varying = Regex::new(r"…|\d+\.\d+s\b").unwrap();
    for line in expected.text.lines().filter(|line| !line.is_empty()) {
        let fixed_parts = Vec::from_iter(varying.split(line).map(regex::escape));
        let pattern = format!("(?m)^{}$", fixed_parts.join(".*"));
        let is_printed = Regex::new(&pattern).unwrap().is_match(printed);
        assert!(is_printed, "{}: expected `{line}` in\n{printed}", expected.place);
    }
}

//! The checks on the files that a command has written.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::search::MultilineRegex;
use super::{Command, Output, pointer};
use hwtest_runtime::json;
use hwtest_runtime::text::{self, some_of};

impl Output {
    /// Checks that a file exists.
    ///
    /// ```no_run
    /// hwtest::command("tracer").run().file_exists("out/**/trace.json");
    /// ```
    #[track_caller]
    pub fn file_exists(&self, path: impl AsRef<Path>) -> &Self {
        self.files(path.as_ref());
        self
    }

    /// Checks that a regular expression matches somewhere in a file.
    ///
    /// ```no_run
    /// hwtest::command("tracer").run().file_matches("trace.txt", r"^main +\d+");
    /// ```
    #[track_caller]
    pub fn file_matches(&self, path: impl AsRef<Path>, pattern: &str) -> &Self {
        self.search(path.as_ref(), pattern, |line| {
            line.is_none().then(|| format!("should match `{pattern}`"))
        })
    }

    /// Checks that a file exists, and that a regular expression matches nowhere in it.
    ///
    /// ```no_run
    /// hwtest::command("tracer").run().file_lacks("rank-*.log", "(?i)dropped");
    /// ```
    #[track_caller]
    pub fn file_lacks(&self, path: impl AsRef<Path>, pattern: &str) -> &Self {
        self.search(path.as_ref(), pattern, |line| {
            Some(format!("should not match `{pattern}`, but has: {}", line?))
        })
    }

    /// Checks that the value at a JSON pointer (such as `/events/0/name`) in a file equals
    /// `expected`. Numbers are compared by value, so `1` equals `1.0`.
    ///
    /// ```no_run
    /// hwtest::command("tracer").run().json_is("trace.json", "/events/0/name", "main");
    /// ```
    #[track_caller]
    pub fn json_is(
        &self,
        path: impl AsRef<Path>,
        pointer: &str,
        expected: impl Serialize,
    ) -> &Self {
        let Ok(expected) = json::text(&expected) else {
            panic!(
                "the expected value cannot be serialized as JSON; convert a 128-bit integer to 64 bits"
            )
        };
        self.check(self.files(path.as_ref()).iter().find_map(|path| {
            let found = text::read(path, 1024)
                .and_then(|text| pointer::difference(&text, pointer, &expected));
            let path = path.display();
            match found {
                Ok(found) => {
                    Some(format!("`{pointer}` in {path} should be {expected}, but {}", found?))
                }
                Err(error) => Some(format!("cannot read {path} as JSON: {error}")),
            }
        }))
    }

    /// Runs `validator` with the file as its last argument, and checks that it succeeds, or exits
    /// as its `expect_code` or `expect_failure` says.
    ///
    /// ```no_run
    /// hwtest::command("tracer").run().validate("trace.otf2", &hwtest::command("otf2-print"));
    /// ```
    #[track_caller]
    pub fn validate(&self, path: impl AsRef<Path>, validator: &Command) -> &Self {
        self.validate_with(path, validator, |output| output)
    }

    /// Like [`validate`](Self::validate), but also runs `checks` on the validator's output for each
    /// file.
    ///
    /// ```no_run
    /// let print = hwtest::command("otf2-print");
    /// hwtest::command("tracer")
    ///     .run()
    ///     .validate_with("*.otf2", &print, |it| it.matches("ENTER +main"));
    /// ```
    #[track_caller]
    pub fn validate_with(
        &self,
        path: impl AsRef<Path>,
        validator: &Command,
        checks: impl Fn(&Self) -> &Self,
    ) -> &Self {
        for path in self.files(path.as_ref()) {
            checks(&self.accepted(&[path], validator).skipping_like(self));
        }
        self
    }

    /// Like [`validate`](Self::validate), but passes if the validator accepts at least one of the
    /// matching files.
    ///
    /// ```no_run
    /// hwtest::command("tracer").run().validate_any("*.json", &hwtest::command("check-trace"));
    /// ```
    #[track_caller]
    pub fn validate_any(&self, files: impl AsRef<Path>, validator: &Command) -> &Self {
        self.accepted(&self.files(files.as_ref()), validator);
        self
    }

    /// Returns the validator's output for the first file that it accepts. The check fails if it
    /// accepts none.
    #[track_caller]
    fn accepted(&self, paths: &[PathBuf], validator: &Command) -> Self {
        let mut refusals = String::new();
        for path in paths {
            let mut validator = validator.clone().arg(path);
            validator.directory.get_or_insert(self.directory().into());
            let output = validator.run_unchecked();
            let Some(problem) = validator.problem(&output) else { return output };
            refusals +=
                &format!("the validator refused {}: {}\n", path.display(), output.shown(&problem));
        }
        self.fail(&format!("{refusals}the files came from this command"))
    }

    /// Searches each file that `path` matches. `problem` gets the line of the first match, if any,
    /// and returns the failure message, if any.
    #[track_caller]
    fn search(
        &self,
        path: &Path,
        pattern: &str,
        problem: impl Fn(Option<String>) -> Option<String>,
    ) -> &Self {
        let pattern = MultilineRegex::new(pattern);
        self.check(self.files(path).iter().find_map(|path| {
            match File::open(path).and_then(|file| pattern.find_in_file(&file)) {
                Ok(line) => Some(format!("{} {}", path.display(), problem(line)?)),
                Err(error) => Some(format!("cannot read {}: {error}", path.display())),
            }
        }))
    }

    /// Expands a path or glob to at least one file, or fails the check. The leading part of the
    /// path that exists is taken literally, even if it contains glob characters.
    #[track_caller]
    fn files(&self, path: &Path) -> Vec<PathBuf> {
        let path = self.path(path);
        let known = path.ancestors().find(|part| part.exists()).unwrap_or(&path);
        let Some(rest) = path.strip_prefix(known).ok().filter(|rest| !rest.as_os_str().is_empty())
        else {
            return vec![path];
        };
        let pattern = Path::new(&glob::Pattern::escape(&known.to_string_lossy())).join(rest);
        let found = match glob::glob(&pattern.to_string_lossy()) {
            // `glob` also returns dangling symlinks.
            Ok(found) => found
                .filter(|it| it.as_ref().map_or(true, |path| path.exists()))
                .collect::<Result<Vec<_>, _>>(),
            Err(error) => {
                panic!("`{}` is neither a file nor a valid glob: {}", rest.display(), error.msg)
            }
        };
        match found {
            Ok(found) if found.is_empty() => self.fail(&missing(&path, known)),
            Ok(found) => found,
            Err(error) => self.fail(&error.to_string()),
        }
    }
}

/// Formats the failure for a missing file. It lists the entries of `known`, the nearest ancestor
/// directory that exists.
fn missing(path: &Path, known: &Path) -> String {
    let entries = fs::read_dir(known).into_iter().flatten().flatten();
    let mut names =
        Vec::from_iter(entries.map(|entry| entry.file_name().to_string_lossy().into_owned()));
    names.sort_unstable();
    let place =
        if path.parent() == Some(known) { "its directory".into() } else { known.to_string_lossy() };
    let has = if names.is_empty() { "nothing".into() } else { some_of(&names) };
    format!("{} should exist; {place} has {has}", path.display())
}

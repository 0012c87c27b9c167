//! The output of a libtest process that runs many tests: libtest's own lines, what it has captured of each test, and
//! what has bypassed its capture.

use std::collections::HashMap;
use std::sync::LazyLock;

use regex::bytes::Regex;

use hwtest_runtime::capture::Capture;

/// Each failure shows the output that belongs to no test, so less is kept of that.
const UNCAPTURED_END: usize = 16 << 10;

pub(super) struct Sections {
    by_test: HashMap<String, Capture>,
    /// The test whose section is being printed.
    current: Option<String>,
    uncaptured: Capture,
    /// Set from the list of names that ends the sections.
    is_in_names: bool,
}

impl Default for Sections {
    fn default() -> Self {
        Self {
            by_test: HashMap::new(),
            current: None,
            uncaptured: Capture::keeping(UNCAPTURED_END),
            is_in_names: false,
        }
    }
}

impl Sections {
    /// Gives the part of the line that has bypassed libtest's capture. `has_ended` says whether a name is that of a
    /// test whose section is still to come.
    pub(super) fn read<'a>(
        &mut self,
        line: &'a [u8],
        has_ended: impl FnOnce(&str) -> bool,
    ) -> &'a [u8] {
        static FRAME: LazyLock<Regex> = LazyLock::new(|| {
            let starts = r"test \S+( - should panic)? \.\.\. ";
            let lines = r"|ok|FAILED|running \d+ tests?|test result: .*|test \S+ has been running .*|warning: `--logfile`.*";
            Regex::new(&format!(r"^({starts})?(({lines})\r?\n)?")).expect("it is valid")
        });
        let text = str::from_utf8(line).unwrap_or_default().trim_end();
        let heading = text.strip_prefix("---- ").and_then(|rest| rest.strip_suffix(" stdout ----"));
        if let Some(name) =
            heading.filter(|name| !self.by_test.contains_key(*name) && has_ended(name))
        {
            self.by_test.insert(name.into(), Capture::default());
            self.current = Some(name.into());
        } else if let Some(section) =
            self.current.as_ref().and_then(|name| self.by_test.get_mut(name))
        {
            section.push(line);
        } else if matches!(text, "successes:" | "failures:")
            || (self.is_in_names && text.starts_with("    "))
        {
            self.is_in_names = true;
        } else {
            let rest = &line[FRAME.find(line).map_or(0, |frame| frame.end())..];
            self.uncaptured.push(rest);
            return rest;
        }
        &[]
    }

    /// The last section of each kind runs on into a list of names, which starts with `list`.
    pub(super) fn take(&mut self, name: &str, list: &str) -> String {
        let mut text = self.by_test.get_mut(name).map(Capture::take).unwrap_or_default();
        let has_own_name = |&start: &usize| text[start..].contains(&format!("\n    {name}\n"));
        text.truncate(
            text.rfind(&format!("\n{list}:\n")).filter(has_own_name).unwrap_or(usize::MAX),
        );
        text.truncate(text.trim_end_matches('\n').len() + usize::from(text.ends_with('\n')));
        text
    }

    pub(super) fn take_uncaptured(&mut self) -> String {
        self.uncaptured.take()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_test_gets_its_section_and_libtests_own_lines_are_dropped() {
        let output = "\nrunning 3 tests\ntest a ... from a child\nok\ntest b - should panic ... FAILED\n\n\
            successes:\n\n---- a stdout ----\nfine\n\n\nsuccesses:\n    a\n\nfailures:\n\n\
            ---- b stdout ----\n---- x stdout ----\n\nfailures:\n    x\n\n---- c stdout ----\nbad\n\n\n\
            failures:\n    b\n    c\n\ntest result: FAILED. 1 passed\n\n";
        let mut sections = Sections::default();
        output
            .split_inclusive('\n')
            .for_each(|line| _ = sections.read(line.as_bytes(), |name| name != "x"));
        assert_eq!(sections.take("a", "successes"), "fine\n");
        assert_eq!(sections.take("b", "failures"), "---- x stdout ----\n\nfailures:\n    x\n");
        assert_eq!(sections.take("c", "failures"), "bad\n");
        assert_eq!(sections.take_uncaptured(), "from a child\n");
    }
}

//! Splits the output of a libtest process that runs many tests into libtest's own lines, each
//! test's captured output, and output that bypassed libtest's capture.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;

use regex::bytes::{Captures, Regex};

use hwtest_runtime::capture::Capture;

/// How many bytes are kept from each end of the uncaptured output. It is less than for a test's own
/// output, since every failure repeats it.
const UNCAPTURED_END: usize = 16 << 10;

/// The output of one libtest process. A section is what follows a `---- NAME stdout ----` line.
pub(super) struct BatchOutput {
    /// The names of the tests in the process.
    names: HashSet<Vec<u8>>,
    by_test: HashMap<String, Capture>,
    /// The test whose section is being printed.
    current: Option<String>,
    uncaptured: Capture,
    /// Set once a `successes:` or `failures:` line is seen. Indented lines after it are libtest's
    /// list of test names.
    is_in_names: bool,
}

impl BatchOutput {
    pub(super) fn new<'a>(names: impl Iterator<Item = &'a str>) -> Self {
        Self {
            names: names.map(Vec::from).collect(),
            by_test: HashMap::new(),
            current: None,
            uncaptured: Capture::keeping(UNCAPTURED_END),
            is_in_names: false,
        }
    }

    /// Takes in one line of output, and returns the part that bypassed libtest's capture.
    /// `has_ended` says whether the named test has ended and still awaits its section.
    pub(super) fn read<'a>(
        &mut self,
        line: &'a [u8],
        has_ended: impl FnOnce(&str) -> bool,
    ) -> Cow<'a, [u8]> {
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
            let rest = self.without_libtests_text(line);
            self.uncaptured.push(&rest);
            return rest;
        }
        Cow::Borrowed(&[])
    }

    /// Removes libtest's own text from a line. libtest prints a result when its test ends, which
    /// may be in the middle of another test's line.
    fn without_libtests_text<'a>(&self, line: &'a [u8]) -> Cow<'a, [u8]> {
        static OWN_TEXT: LazyLock<[Regex; 2]> = LazyLock::new(|| {
            let result = r"test (\S+)( - should panic)? \.\.\. ";
            let lines = r"|ok|FAILED|running \d+ tests?|test result: .*|test \S+ has been running .*|warning: `--logfile`.*";
            [format!(r"^({result})?(({lines})\r?\n)?"), format!(r"{result}((ok|FAILED)\r?\n)?")]
                .map(|pattern| Regex::new(&pattern).expect("it is valid"))
        });
        let [at_start, inside] = &*OWN_TEXT;
        let rest = &line[at_start.find(line).map_or(0, |found| found.end())..];
        inside.replace_all(rest, |found: &Captures| match self.names.contains(&found[1]) {
            true => Vec::new(),
            false => found[0].to_vec(),
        })
    }

    /// Takes the captured output of the test `name`. `list` is "successes" or "failures": libtest's
    /// list of names under that heading follows the last section, and is cut off here.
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
        let mut sections = BatchOutput::new(["a", "b", "c"].into_iter());
        output
            .split_inclusive('\n')
            .for_each(|line| _ = sections.read(line.as_bytes(), |name| name != "x"));
        assert_eq!(sections.take("a", "successes"), "fine\n");
        assert_eq!(sections.take("b", "failures"), "---- x stdout ----\n\nfailures:\n    x\n");
        assert_eq!(sections.take("c", "failures"), "bad\n");
        assert_eq!(sections.take_uncaptured(), "from a child\n");
    }

    #[test]
    fn a_result_in_the_middle_of_another_tests_line_is_dropped() {
        let mut sections = BatchOutput::new(["a", "b"].into_iter());
        for line in ["  3: test a ... ok\n", "main\n", "x test b ... y\n", "my test z ... ok\n"] {
            sections.read(line.as_bytes(), |_| true);
        }
        assert_eq!(sections.take_uncaptured(), "  3: main\nx y\nmy test z ... ok\n");
    }
}

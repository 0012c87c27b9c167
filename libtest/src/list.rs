//! The types that rustc's generated list of tests is built from, and their conversion to hwtest's.
//! The compiler dictates the names and fields, which mirror libtest.

use std::process::{ExitCode, Termination};

use hwtest::__private::{Attr, Bencher, DeclaredBody, DeclaredPlace, DeclaredTest};

pub struct TestDescAndFn {
    pub desc: TestDesc,
    pub testfn: TestFn,
}

pub struct TestDesc {
    pub name: TestName,
    pub ignore: bool,
    pub ignore_message: Option<&'static str>,
    pub source_file: &'static str,
    pub start_line: usize,
    pub start_col: usize,
    pub end_line: usize,
    pub end_col: usize,
    pub compile_fail: bool,
    pub no_run: bool,
    pub should_panic: ShouldPanic,
    pub test_type: TestType,
}

pub enum TestName {
    StaticTestName(&'static str),
}

pub enum TestFn {
    StaticTestFn(fn() -> ExitCode),
    StaticBenchFn(fn(&mut Bencher) -> ExitCode),
}

pub enum ShouldPanic {
    No,
    Yes,
    YesWithMessage(&'static str),
}

pub enum TestType {
    UnitTest,
    IntegrationTest,
    Unknown,
}

/// `Termination` under another name, to give a better compile error for a wrong return type.
#[diagnostic::on_unimplemented(
    message = "a `#[test]` cannot return `{Self}`",
    note = "return `()`, a `Result` or another `Termination`; for `#[agree]`, put that above `#[test]` or leave `#[test]` out"
)]
pub trait TestResult: Termination {}

#[diagnostic::do_not_recommend]
impl<T: Termination> TestResult for T {}

/// Converts a test's return value to an exit code. rustc wraps the call of each test in this.
pub fn assert_test_result(result: impl TestResult) -> ExitCode {
    result.report()
}

impl TestDescAndFn {
    /// Describes a doctest. rustdoc's generated code calls this.
    pub const fn new_doctest(
        name: &'static str,
        ignore: bool,
        source_file: &'static str,
        start_line: usize,
        no_run: bool,
        should_panic: bool,
        testfn: TestFn,
    ) -> Self {
        let desc = TestDesc {
            name: TestName::StaticTestName(name),
            ignore,
            ignore_message: None,
            source_file,
            start_line,
            start_col: 0,
            end_line: 0,
            end_col: 0,
            compile_fail: false,
            no_run,
            should_panic: if should_panic { ShouldPanic::Yes } else { ShouldPanic::No },
            test_type: TestType::Unknown,
        };
        Self { desc, testfn }
    }

    pub(crate) fn translate_doctest(&self) -> DeclaredTest {
        let TestFn::StaticTestFn(run) = self.testfn else { return self.translate() };
        DeclaredTest {
            body: DeclaredBody::Doctest { run, is_only_compiled: self.desc.no_run },
            ..self.translate()
        }
    }

    /// Converts rustc's description of a test to an entry for hwtest's registry.
    pub(crate) fn translate(&self) -> DeclaredTest {
        let desc = &self.desc;
        let TestName::StaticTestName(path) = desc.name;
        DeclaredTest {
            path,
            types: &[],
            place: DeclaredPlace {
                file: desc.source_file,
                line: desc.start_line as u32,
                column: desc.start_col as u32,
            },
            attrs: self.attrs(),
            body: match self.testfn {
                TestFn::StaticTestFn(function) => DeclaredBody::Returns(function),
                TestFn::StaticBenchFn(function) => DeclaredBody::Bench(function),
            },
        }
    }

    fn attrs(&self) -> &'static [Attr] {
        let should_panic = match self.desc.should_panic {
            ShouldPanic::No if !self.desc.ignore => return &[],
            ShouldPanic::No => None,
            ShouldPanic::Yes => Some(Attr::ShouldPanic(None)),
            ShouldPanic::YesWithMessage(part) => Some(Attr::ShouldPanic(Some(part))),
        };
        let ignore = self.desc.ignore.then_some(Attr::Ignore(self.desc.ignore_message));
        Vec::from_iter(should_panic.into_iter().chain(ignore)).leak()
    }
}

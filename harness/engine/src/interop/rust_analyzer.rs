//! JSON output for rust-analyzer's test explorer. The explorer knows functions and not instances,
//! so the results of a function's instances are merged into one. It also spells names without `r#`,
//! and shows only the `stdout` field of a failure.

use std::collections::HashMap;
use std::io;

use crate::model::{Event, Outcome};
use crate::report::json::{Json, JsonLine};
use crate::report::{Console, ReportContext, Reporter, Summary, details};

/// Returns whether rust-analyzer is an ancestor process. It starts cargo, which starts the binary.
pub(super) fn is_ancestor(parents: &[Vec<String>]) -> bool {
    parents.iter().filter_map(|line| line.first()).any(|program| program.contains("rust-analyzer"))
}

/// Returns the reporter for the test explorer, if this run needs it.
pub(crate) fn reporter(run: ReportContext<'_>) -> Option<Box<dyn Reporter + '_>> {
    run.options.is_by_function.then(|| Box::new(Explorer::new(run)) as _)
}

/// The merged state of all instances of one test function.
#[derive(Default)]
struct Function {
    unfinished: usize,
    started: bool,
    passed: bool,
    failures: String,
}

struct Explorer<'a> {
    suite: Json<'a>,
    functions: HashMap<&'a str, Function>,
}

impl<'a> Explorer<'a> {
    fn new(run: ReportContext<'a>) -> Self {
        let mut functions: HashMap<_, Function> = HashMap::new();
        for instance in run.plan.selection.instances.iter() {
            functions.entry(instance.base_name()).or_default().unfinished += 1;
        }
        Self { suite: Json::new(run, functions.len()), functions }
    }
}

impl Reporter for Explorer<'_> {
    fn begin(&mut self, console: &mut Console) {
        self.suite.begin(console);
    }

    fn event(&mut self, event: &Event, console: &mut Console) -> io::Result<()> {
        let (Event::Started(instance) | Event::Finished(instance, _)) = event else {
            return Ok(());
        };
        let function =
            self.functions.get_mut(instance.base_name()).expect("every instance is in the plan");
        let line = |event| {
            JsonLine::new("test")
                .with("name", instance.base_name().replace("r#", ""))
                .with("event", event)
        };
        if !std::mem::replace(&mut function.started, true) {
            console.write(&line("started").finish());
        }
        let Event::Finished(_, result) = event else { return Ok(()) };
        match result.last.outcome {
            Outcome::Passed | Outcome::Xfailed { .. } => function.passed = true,
            Outcome::Skipped { .. } => {}
            Outcome::Failed { .. } => {
                function.failures +=
                    &format!("---- {} ----\n{}", instance.name(), details(&result.last));
            }
        }
        function.unfinished -= 1;
        if function.unfinished == 0 {
            let line = match function.failures.as_str() {
                "" => line(if function.passed { "ok" } else { "ignored" }),
                failures => line("failed").with("stdout", failures),
            };
            console.write(&line.finish());
        }
        Ok(())
    }

    fn end(&mut self, summary: &Summary, console: &mut Console) -> io::Result<()> {
        self.suite.end(summary, console)
    }
}

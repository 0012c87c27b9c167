//! `--list`, in libtest's formats.

use std::io;

use crate::model::Instance;
use crate::options::{Format, ReportOptions};
use crate::report::json::JsonLine;
use crate::report::logfile::Logfile;
use crate::text::count;

/// Returns the listing of `instances`, and also writes it to the `--logfile` if there is one.
pub fn list(instances: &[&Instance], options: &ReportOptions) -> io::Result<String> {
    if let Some(path) = &options.logfile {
        let mut log = Logfile::create(path, options)?;
        instances
            .iter()
            .try_for_each(|it| log.line(&format!("{} {}", kind(it), options.label(it))))?;
    }
    if options.format == Format::Json {
        return Ok(as_json(instances, options));
    }
    let mut text = String::new();
    for instance in instances {
        text.push_str(&options.label(instance));
        text.push_str(if instance.spec.is_bench { ": benchmark\n" } else { ": test\n" });
    }
    if options.format != Format::Terse {
        let gap = if instances.is_empty() { "" } else { "\n" };
        let benches = benches(instances);
        text += &format!(
            "{gap}{}, {}\n",
            count(instances.len() - benches, "test"),
            count(benches, "benchmark")
        );
    }
    Ok(text)
}

fn kind(instance: &Instance) -> &'static str {
    if instance.spec.is_bench { "benchmark" } else { "test" }
}

fn benches(instances: &[&Instance]) -> usize {
    instances.iter().filter(|instance| instance.spec.is_bench).count()
}

fn as_json(instances: &[&Instance], options: &ReportOptions) -> String {
    let is_ignored = |instance: &Instance| instance.is_ignored() && !options.runs_ignored;
    let discovered = instances.iter().map(|instance| {
        let place = &instance.place;
        let function = instance.base_name().rsplit("::").next().unwrap_or_default();
        JsonLine::new(kind(instance))
            .with("event", "discovered")
            .naming(instance, options)
            .with("ignore", is_ignored(instance))
            .with("ignore_message", instance.spec.ignore_reason.as_deref().unwrap_or_default())
            .with("source_path", &place.file)
            .with("start_line", place.line)
            .with("start_col", place.column)
            .with("end_line", place.line)
            .with("end_col", place.column as usize + function.chars().count())
    });
    let completed = JsonLine::new("suite")
        .with("event", "completed")
        .with("tests", instances.len() - benches(instances))
        .with("benchmarks", benches(instances))
        .with("total", instances.len())
        .with("ignored", instances.iter().filter(|instance| is_ignored(instance)).count());
    let start = JsonLine::new("suite").with("event", "discovery");
    [start].into_iter().chain(discovered).chain([completed]).map(JsonLine::finish).collect()
}

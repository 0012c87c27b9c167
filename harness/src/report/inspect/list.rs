//! `--list`, in libtest's formats.

use std::io;

use crate::cli::{Denied, Format};
use crate::outcome::{Outcome, Skip};
use crate::plan::{Course, Instance, Plan};
use crate::report::json::Line;
use crate::report::logfile::Logfile;
use crate::settings::Settings;
use crate::text::count;

pub(crate) fn list(instances: &[&Instance], settings: &Settings) -> io::Result<String> {
    if let Some(path) = &settings.flags.logfile {
        let mut log = Logfile::create(path, settings)?;
        instances.iter().try_for_each(|instance| log.line(&format!("test {}", instance.name)))?;
    }
    if settings.format == Format::Json {
        return Ok(as_json(instances, settings));
    }
    let mut text = String::new();
    for instance in instances {
        text.push_str(&instance.name);
        text.push_str(": test\n");
    }
    if settings.format != Format::Terse {
        let gap = if instances.is_empty() { "" } else { "\n" };
        text += &format!("{gap}{}, 0 benchmarks\n", count(instances.len(), "test"));
    }
    Ok(text)
}

/// nextest has no skips, but takes the tests that it is told are ignored for skipped. A skip that is
/// denied must reach it as a test, and fail.
pub(crate) fn list_skips(plan: &Plan, settings: &Settings) -> io::Result<String> {
    let is_skip = |course: &Course| match course {
        Course::Settled(Outcome::Skipped { cause, .. }) => {
            *cause != Skip::Unable || !settings.denies(Denied::Skipped)
        }
        _ => false,
    };
    let planned = plan.selection.instances.iter().zip(&plan.courses);
    let skips = planned.filter(|(_, course)| is_skip(course)).map(|(instance, _)| instance);
    list(&Vec::from_iter(skips), settings)
}

fn as_json(instances: &[&Instance], Settings { flags, .. }: &Settings) -> String {
    let is_ignored =
        |instance: &Instance| instance.is_ignored() && !flags.ignored && !flags.include_ignored;
    let discovered = instances.iter().map(|instance| {
        let place = instance.place();
        let function = instance.base_name().rsplit("::").next().unwrap_or_default();
        Line::new("test")
            .with("event", "discovered")
            .with("name", &instance.name)
            .with("ignore", is_ignored(instance))
            .with("ignore_message", instance.spec.ignore_reason.unwrap_or_default())
            .with("source_path", place.file)
            .with("start_line", place.line)
            .with("start_col", place.column)
            .with("end_line", place.line)
            .with("end_col", place.column as usize + function.chars().count())
    });
    let completed = Line::new("suite")
        .with("event", "completed")
        .with("tests", instances.len())
        .with("benchmarks", 0)
        .with("total", instances.len())
        .with("ignored", instances.iter().filter(|instance| is_ignored(instance)).count());
    let start = Line::new("suite").with("event", "discovery");
    [start].into_iter().chain(discovered).chain([completed]).map(Line::finish).collect()
}

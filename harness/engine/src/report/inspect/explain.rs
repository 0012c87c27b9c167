//! `--explain`: for each test, whether it runs, skips or is left out, and why.

use std::collections::HashMap;

use serde::Serialize;

use crate::model::{Attribute, Fact, Given, Instance, JobId, Outcome, Place};
use crate::options::{Format, ReportOptions};
use crate::plan::{Job, Plan, Planned};
use crate::report::json::JsonLine;
use crate::secrets::masked_setting;
use crate::text::{count, one_line, some_of_all};

/// What can happen to a test, as `--explain` words it.
const VERBS: [&str; 4] = ["runs", "skips", "fails", "left out"];

struct Explanation<'a> {
    instance: &'a Instance,
    verb: &'static str,
    why: String,
    origins: Vec<AttributeOrigin<'a>>,
}

/// Where one of a test's attributes comes from.
#[derive(Serialize)]
struct AttributeOrigin<'a> {
    attribute: &'static str,
    file: &'a str,
    line: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    when: Option<&'a str>,
}

pub(crate) fn explain(plan: &Plan, options: &ReportOptions) -> String {
    let [runs, skips, fails, left_out] = VERBS;
    let row = |instance, verb, why, unapplied| Explanation {
        instance,
        verb,
        why,
        origins: origins(instance, unapplied),
    };
    let selected =
        plan.jobs.entries().map(|(id, planned)| (id, &*plan.selection.instances[id], planned));
    let selected = selected.map(|(id, instance, planned)| match planned {
        Planned::Run(job) => {
            row(instance, runs, circumstances(id, instance, job, plan), &*job.unapplied)
        }
        Planned::Settled(outcome) => {
            let verb = if matches!(outcome, Outcome::Failed { .. }) { fails } else { skips };
            row(instance, verb, outcome.message().unwrap_or("ignored").to_owned(), &[])
        }
    });
    let others = plan.selection.left_out().map(|(instance, why)| Explanation {
        instance,
        verb: left_out,
        why: why.to_string(),
        origins: Vec::new(),
    });
    let mut rows: Vec<Explanation> = selected.chain(others).collect();
    rows.sort_unstable_by_key(|row| (row.instance.binary, row.instance.name()));

    if options.format == Format::Json {
        let line = |Explanation { instance, verb, why, origins }: &Explanation| {
            JsonLine::new("test")
                .with("event", "explained")
                .naming(instance, options)
                .with("class", instance.spec.class.name())
                .with("plan", verb)
                .with("reason", why)
                .with("origins", origins)
                .finish()
        };
        return rows.iter().map(line).collect();
    }
    let (mut lines, mut faults) = (String::new(), HashMap::new());
    for Explanation { instance, verb, why, origins } in &rows {
        let (label, class) = (options.label(instance), instance.spec.class);
        let why = match (*verb == fails).then(|| faults.entry(why).or_insert(label.clone())) {
            Some(first) if *first != label => format!(": for the same cause as {first}"),
            _ if why.is_empty() => String::new(),
            _ => format!(": {}", one_line(why)),
        };
        lines += &format!("{verb:8}  {label} [{class}]{why}\n");
        lines.extend(
            origins
                .chunk_by(|a, b| (a.file, a.line, a.when) == (b.file, b.line, b.when))
                .map(origin_line),
        );
    }
    let [run, skip, fail, out] =
        VERBS.map(|verb| rows.iter().filter(|row| row.verb == verb).count());
    format!("{lines}\n{run} would run; {skip} would skip; {fail} would fail; {out} left out\n\n")
}

/// Returns where the test's effective attributes come from. An attribute is effective if it applies
/// on some lease and no more specific attribute overrides it.
fn origins<'a>(instance: &'a Instance, unapplied: &[usize]) -> Vec<AttributeOrigin<'a>> {
    let all = instance.spec.given.iter().enumerate();
    let applied =
        Vec::from_iter(all.filter(|(at, _)| !unapplied.contains(at)).map(|(_, given)| given));
    let is_replaced = |at: usize| {
        let attribute = &applied[at].attribute;
        let replaces =
            |nearer: &&Given| nearer.when.is_none() && nearer.attribute.name() == attribute.name();
        attribute.replaces() && applied[at + 1..].iter().any(replaces)
    };
    let origin = |at: usize| {
        let Given { attribute, when, place: Place { file, line, .. }, .. } = applied[at];
        AttributeOrigin {
            attribute: attribute.name(),
            file,
            line: *line,
            when: when.as_ref().map(|it| &*it.text),
        }
    };
    (0..applied.len()).filter(|&at| !is_replaced(at)).map(origin).collect()
}

/// Formats the attributes that come from the same place as one line.
fn origin_line(origins: &[AttributeOrigin]) -> String {
    let AttributeOrigin { file, line, when, .. } = origins[0];
    let mut names = Vec::from_iter(origins.iter().map(|origin| origin.attribute));
    names.dedup();
    let when = when.map(|when| format!(", where {when}")).unwrap_or_default();
    format!("{:12}{}\n", "", one_line(&format!("{} from {file}:{line}{when}", names.join(", "))))
}

/// Describes how a job would run: its devices, environment, locks, time limit and so on.
fn circumstances(id: JobId, instance: &Instance, job: &Job, plan: &Plan) -> String {
    let needs = &plan.groups[job.group];
    let (suitable, mut parts) = (needs.suitable(), Vec::new());
    if let Some(need) = &needs.devices {
        let verb = if need.share.is_some() { "shares" } else { "leases" };
        let among = match instance.spec.provider() {
            Some(provider) => {
                format!("{} from {}", count(suitable.len(), "suitable device"), provider.text)
            }
            None => count(suitable.len(), "suitable GPU"),
        };
        parts.push(format!("{verb} {} of {among}", need.count));
        let budget = need.share.map(|share| share.memory).filter(|&bytes| bytes > 0);
        parts.extend(budget.map(|bytes| format!("takes {}", Fact::Size(bytes))));
    }
    parts.extend(
        (!needs.env.is_empty())
            .then(|| format!("with {}", needs.env.edits(&suitable).shown().join(" "))),
    );
    parts.extend(job.ranks.map(|ranks| format!("on {}", count(ranks as usize, "rank"))));
    parts.extend(
        (needs.extra_threads > 0).then(|| format!("takes {} threads", needs.extra_threads + 1)),
    );
    parts.extend(needs.alone.then(|| "alone".to_owned()));
    for lock in &needs.locks {
        parts.push(format!(
            "{} the lock `{}`",
            if lock.shared { "shares" } else { "holds" },
            lock.name
        ));
    }
    parts.extend(
        needs
            .wrapper
            .nearest(&suitable)
            .map(|words| format!("under `{}`", masked_setting(&words.join(" ")))),
    );
    let is_isolated = |(at, given): (usize, &Given)| {
        matches!(given.attribute, Attribute::Isolated { .. }) && !job.unapplied.contains(&at)
    };
    parts.extend(
        instance
            .spec
            .given
            .iter()
            .enumerate()
            .any(is_isolated)
            .then(|| "in a process of its own".to_owned()),
    );
    parts.extend(
        job.timeout(&suitable).map(|limit| format!("within {}", humantime::format_duration(limit))),
    );
    let selection = &plan.selection;
    let total = selection.after[id].iter().map(|&set| selection.sets[set].len()).sum();
    let after = selection.dependencies(id).map(|other| selection.instances[other].name());
    parts.extend((total > 0).then(|| format!("after {}", some_of_all(after, total))));
    parts.extend(
        job.xfails
            .nearest(&suitable)
            .map(|it| if it.may_pass { "allowed to fail" } else { "expected to fail" }.to_owned()),
    );
    parts.join(", ")
}

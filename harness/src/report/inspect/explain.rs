//! `--explain`: for each test, whether it runs, skips or is left out, and why.

use crate::cli::Format;
use crate::outcome::Outcome;
use crate::plan::{Course, Instance, Job, Plan};
use crate::report::json::Line;
use crate::settings::Settings;
use crate::text::{count, one_line, some_of};

const VERBS: [&str; 4] = ["runs", "skips", "fails", "left out"];

pub(crate) fn explain(plan: &Plan, settings: &Settings) -> String {
    let [runs, skips, fails, left_out] = VERBS;
    let selected = plan.selection.instances.iter().zip(&plan.courses).enumerate();
    let selected = selected.map(|(position, (instance, course))| match course {
        Course::Run(job) => (instance, runs, circumstances(position, instance, job, plan)),
        Course::Settled(outcome) => {
            let verb = if matches!(outcome, Outcome::Failed { .. }) { fails } else { skips };
            (instance, verb, outcome.message().unwrap_or("ignored").to_owned())
        }
    });
    let others =
        plan.selection.left_out.iter().map(|(instance, why)| (instance, left_out, why.to_string()));
    let mut rows: Vec<(&Instance, &str, String)> = selected.chain(others).collect();
    rows.sort_unstable_by(|a, b| a.0.name.cmp(&b.0.name));

    if settings.format == Format::Json {
        let line = |(instance, verb, why): &(&Instance, &str, String)| {
            Line::new("test")
                .with("event", "explained")
                .with("name", &instance.name)
                .with("class", instance.spec.class.name())
                .with("plan", verb)
                .with("reason", why)
                .finish()
        };
        return rows.iter().map(line).collect();
    }
    let line = |(instance, verb, why): &(&Instance, &str, String)| {
        format!(
            "{verb:8}  {} [{}]{}{}\n",
            instance.name,
            instance.spec.class,
            if why.is_empty() { "" } else { ": " },
            one_line(why)
        )
    };
    let [run, skip, fail, out] = VERBS.map(|verb| rows.iter().filter(|row| row.1 == verb).count());
    let lines: String = rows.iter().map(line).collect();
    format!("{lines}\n{run} would run; {skip} would skip; {fail} would fail; {out} left out\n\n")
}

fn circumstances(position: usize, instance: &Instance, job: &Job, plan: &Plan) -> String {
    let needs = &plan.groups[job.group];
    let mut parts = Vec::new();
    if let Some(need) = &needs.devices {
        let verb = if need.shared { "shares" } else { "leases" };
        let suitable: usize = need.pools.iter().map(Vec::len).sum();
        parts.push(format!("{verb} {} of {}", need.count, count(suitable, "suitable GPU")));
    }
    parts.extend((!needs.env.is_empty()).then(|| format!("with {}", needs.env.shown().join(" "))));
    parts.extend(job.ranks.map(|ranks| format!("on {}", count(ranks as usize, "rank"))));
    parts.extend(needs.alone.then(|| "alone".to_owned()));
    parts.extend(needs.locks.iter().map(|lock| format!("holds the lock `{lock}`")));
    parts.extend(instance.spec.isolated.then(|| "in a process of its own".to_owned()));
    parts.extend(job.timeout.map(|limit| format!("within {}", humantime::format_duration(limit))));
    let after: Vec<_> =
        plan.selection.after[position].iter().map(|&i| &plan.selection.instances[i].name).collect();
    parts.extend((!after.is_empty()).then(|| format!("after {}", some_of(&after))));
    let devices: Vec<_> = needs.devices.iter().flat_map(|need| need.pools.concat()).collect();
    parts.extend(job.expected_failure(&devices).map(|_| "expected to fail".to_owned()));
    parts.join(", ")
}

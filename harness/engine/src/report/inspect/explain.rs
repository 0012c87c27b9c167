//! `--explain`: for each test, whether it runs, skips or is left out, and why.

use crate::model::{Fact, Instance, JobId, Outcome};
use crate::options::{Format, ReportOptions};
use crate::plan::{Job, Plan, Planned};
use crate::report::json::Line;
use crate::secrets::masked_setting;
use crate::text::{count, one_line, some_of_all};

const VERBS: [&str; 4] = ["runs", "skips", "fails", "left out"];

pub(crate) fn explain(plan: &Plan, options: &ReportOptions) -> String {
    let [runs, skips, fails, left_out] = VERBS;
    let selected =
        plan.jobs.entries().map(|(id, planned)| (id, &*plan.selection.instances[id], planned));
    let selected = selected.map(|(id, instance, planned)| match planned {
        Planned::Run(job) => (instance, runs, circumstances(id, instance, job, plan)),
        Planned::Settled(outcome) => {
            let verb = if matches!(outcome, Outcome::Failed { .. }) { fails } else { skips };
            (instance, verb, outcome.message().unwrap_or("ignored").to_owned())
        }
    });
    let others =
        plan.selection.left_out().map(|(instance, why)| (instance, left_out, why.to_string()));
    let mut rows: Vec<(&Instance, &str, String)> = selected.chain(others).collect();
    rows.sort_unstable_by(|a, b| (a.0.binary, a.0.name()).cmp(&(b.0.binary, b.0.name())));

    if options.format == Format::Json {
        let line = |(instance, verb, why): &(&Instance, &str, String)| {
            Line::new("test")
                .with("event", "explained")
                .naming(instance, options)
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
            options.label(instance),
            instance.spec.class,
            if why.is_empty() { "" } else { ": " },
            one_line(why)
        )
    };
    let [run, skip, fail, out] = VERBS.map(|verb| rows.iter().filter(|row| row.1 == verb).count());
    let lines: String = rows.iter().map(line).collect();
    format!("{lines}\n{run} would run; {skip} would skip; {fail} would fail; {out} left out\n\n")
}

fn circumstances(id: JobId, instance: &Instance, job: &Job, plan: &Plan) -> String {
    let needs = &plan.groups[job.group];
    let mut parts = Vec::new();
    if let Some(need) = &needs.devices {
        let verb = if need.share.is_some() { "shares" } else { "leases" };
        let suitable: usize = need.pools.iter().map(Vec::len).sum();
        let among = match instance.spec.provider() {
            Some(provider) => {
                format!("{} from {}", count(suitable, "suitable device"), provider.text)
            }
            None => count(suitable, "suitable GPU"),
        };
        parts.push(format!("{verb} {} of {among}", need.count));
        let budget = need.share.map(|share| share.memory).filter(|&bytes| bytes > 0);
        parts.extend(budget.map(|bytes| format!("takes {}", Fact::Size(bytes))));
    }
    parts.extend((!needs.env.is_empty()).then(|| format!("with {}", needs.env.shown().join(" "))));
    parts.extend(job.ranks.map(|ranks| format!("on {}", count(ranks as usize, "rank"))));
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
            .iter()
            .map(|wrapper| format!("under `{}`", masked_setting(&wrapper.words.join(" ")))),
    );
    parts.extend(instance.spec.isolated.then(|| "in a process of its own".to_owned()));
    parts.extend(job.timeout.map(|limit| format!("within {}", humantime::format_duration(limit))));
    let selection = &plan.selection;
    let total = selection.after[id].iter().map(|&set| selection.sets[set].len()).sum();
    let after = selection.dependencies(id).map(|other| selection.instances[other].name());
    parts.extend((total > 0).then(|| format!("after {}", some_of_all(after, total))));
    let devices: Vec<_> = needs.devices.iter().flat_map(|need| need.pools.concat()).collect();
    parts.extend(
        job.xfails(&devices)
            .last()
            .map(|it| if it.may_pass { "allowed to fail" } else { "expected to fail" }.to_owned()),
    );
    parts.join(", ")
}

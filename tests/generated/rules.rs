//! Writes the TOML of a case's configuration files: entries in place of attributes, and a tier in
//! place of flags.

use support::script::{Attr, ON_FIRST_DEVICE, RulesFile, Xfail};

use crate::case::{Case, Flag, Step};

/// Returns the entries that belong in this configuration file.
pub(crate) fn entries(case: &Case, file: RulesFile) -> String {
    let (suite, mut text) = (&case.suite, String::new());
    for (position, test) in suite.tests.iter().enumerate() {
        if test.file.unwrap_or(RulesFile::Main) == file {
            let attrs =
                Vec::from_iter(test.attrs.iter().copied().filter(|&it| test.has_by_entry(it)));
            let selector =
                format!("match = '^{}($|::)'\nbinary = '^ours$'\n", suite.path(position));
            text += &of_attrs(&selector, &attrs);
            for other in suite.dependencies(position).filter(|_| test.file.is_some()) {
                text += &format!("[[override]]\n{selector}depends-on = '{}'\n", suite.path(other));
            }
        }
    }
    if file == RulesFile::Included {
        text.extend(suite.has_stale_entry.then_some("[[xfail]]\nmatch = '^absent$'\n"));
        for foreign in case.foreign() {
            let selector = format!("match = ''\nbinary = '{}'\n", foreign.harness.binary());
            text += &of_attrs(&selector, &foreign.attrs);
            text.extend(
                foreign.may_hang().then(|| format!("[[override]]\n{selector}timeout = '400ms'\n")),
            );
        }
    }
    text
}

/// Returns the entries that give `attrs` to the tests that `selector` matches.
fn of_attrs(selector: &str, attrs: &[Attr]) -> String {
    let on_first = format!("when = '{ON_FIRST_DEVICE}'");
    let (mut keys, mut others) = (std::collections::BTreeSet::new(), String::new());
    for &attr in attrs {
        let (table, rest) = match attr {
            Attr::Xfail(Xfail::Always) => ("xfail", String::new()),
            Attr::Xfail(Xfail::Known) => ("xfail", "matches = 'known'".into()),
            Attr::Xfail(Xfail::MayPass) => ("xfail", "strict = false".into()),
            Attr::Xfail(Xfail::OnFirstGpu) => ("xfail", on_first.clone()),
            // hwtest rejects a quarantine that contradicts an `[[xfail]]` with the same `when`, so
            // each quarantine spells its `when` differently.
            Attr::Quarantine => ("quarantine", "when = 'cpus > 0'\nreason = ''".into()),
            Attr::QuarantineOnFirstGpu => {
                ("quarantine", format!("when = '({ON_FIRST_DEVICE})'\nreason = ''"))
            }
            Attr::EnvOnFirstGpu => ("override", format!("{on_first}\nenv.FIRST = '1'")),
            Attr::Requires(is_met) => {
                ("override", format!("requires = 'cpus {} 0'", if is_met { ">" } else { "==" }))
            }
            Attr::Exclusive => ("override", "exclusive = true".into()),
            Attr::Isolated => ("override", "isolated = true".into()),
            _ => {
                keys.extend(key(attr));
                continue;
            }
        };
        others += &format!("[[{table}]]\n{selector}{rest}\n");
    }
    format!("[[override]]\n{selector}{}\n{others}", Vec::from_iter(keys).join("\n"))
}

/// Returns the TOML line for an attribute that can share one `[[override]]` with others.
fn key(attr: Attr) -> Option<String> {
    Some(match attr {
        Attr::Generic => "hw = 'GENERIC'".into(),
        Attr::Slow => "tags = ['slow']".into(),
        Attr::Env => "env.A = '1'".into(),
        Attr::Variants => "variants = { a = { VARIANT = '::a' }, b = { VARIANT = '::b' } }".into(),
        Attr::Gpus(count) => format!("gpu.count = {count}"),
        Attr::SharedGpu => "gpu.shared = true".into(),
        Attr::AllGpus => "gpu.count = 'all'".into(),
        Attr::NoGpu => "gpu = false".into(),
        Attr::EachAdapter => "gpu = { from = 'adapters', each = true }".into(),
        Attr::Cpus => "cpus = 2".into(),
        Attr::Retries(count) => format!("retries = {count}"),
        Attr::Lock => "exclusive = 'lock'".into(),
        Attr::MainThread => "isolated = 'main-thread'".into(),
        Attr::Mpi => "mpi.ranks = 1".into(),
        Attr::Preserve => "preserve = 'absent'".into(),
        Attr::Wrap => r#"wrap = """sh -c '"$@"; exit $?' sh""""#.into(),
        Attr::WrapTwice => r#"wrap = """sh -c '"$@"; "$@"' sh""""#.into(),
        _ => return None,
    })
}

/// Returns the TOML of three tiers: `step` has this step's retries and `--deny`, `covered` requires
/// the second adapter, and `other` sets an environment variable.
pub(crate) fn tiers(step: &Step) -> String {
    let (mut text, mut denied) = ("[tiers.step]\n".to_owned(), Vec::new());
    for &flag in &step.0 {
        match flag {
            Flag::Retries(count) => text += &format!("retries = {count}\n"),
            Flag::DenyFlaky => denied.push("flaky"),
            Flag::DenySkipped => denied.push("skipped"),
            Flag::DenyStale => denied.push("stale"),
            _ => {}
        }
    }
    text += &format!("deny = {denied:?}\n[tiers.covered]\nrequire = 'adapters(backend == vk)'\n");
    text + "[tiers.other]\nenv.KIND = 'other'\n"
}

//! Models `#[agree]`: how an agreement and the merged report must judge the values that instances
//! have returned.

use std::collections::BTreeSet;

use support::script::{Act, Attr, Xfail, is_second};

use super::Instance;
use super::attempt::InstanceRules;
use crate::case::find;
use crate::evidence::{LoggedAttempt, Verdict};

/// What a body has returned, apart from its seed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Returned {
    Nothing,
    Usual,
    Odd,
}

/// The values that one instance's passing attempts returned. hwtest may discard an attempt that an
/// earlier test disturbed, so the value of such an attempt is possible but not certain.
#[derive(Clone, Debug, Default)]
pub(super) struct Values {
    certain: BTreeSet<Returned>,
    possible: BTreeSet<Returned>,
}

impl Values {
    pub(super) fn of(rules: &InstanceRules, attempts: &[LoggedAttempt]) -> Self {
        let mut values = Self::default();
        let can_count =
            |it: &&LoggedAttempt| !it.was_ended_by_leftover() && rules.verdict(it) == Verdict::Pass;
        for logged in attempts.iter().filter(can_count) {
            let value = match logged.body {
                Some(Act::ReturnNothing) => Returned::Nothing,
                Some(Act::ReturnOdd) => Returned::Odd,
                Some(Act::ReturnOddIfSecond) if is_second(&rules.instance.id) => Returned::Odd,
                _ => Returned::Usual,
            };
            values.possible.insert(value);
            values.certain.extend((!rules.may_be_discarded(logged)).then_some(value));
        }
        values
    }
}

/// The outcomes that are allowed when some instances' values are compared.
pub(super) struct Comparison {
    pub(super) may_agree: bool,
    pub(super) may_differ: bool,
    pub(super) may_lack_values: bool,
}

pub(super) fn compare<'a>(all: impl Iterator<Item = &'a Values> + Clone) -> Comparison {
    let is_only = |value| {
        all.clone()
            .all(|it| it.possible.contains(&value) && it.certain.iter().all(|&own| own == value))
    };
    let occurs = |value| all.clone().any(|it| it.possible.contains(&value));
    let must_lack_values = all.clone().any(|it| it.certain.contains(&Returned::Nothing));
    Comparison {
        may_agree: is_only(Returned::Usual) || is_only(Returned::Odd),
        may_differ: occurs(Returned::Usual) && occurs(Returned::Odd) && !must_lack_values,
        may_lack_values: occurs(Returned::Nothing),
    }
}

/// Returns the verdicts that an agreement may get, given its siblings' verdicts and values.
pub(super) fn verdicts(agreement: &Instance, siblings: &[(Verdict, Values)]) -> Vec<Verdict> {
    let passed =
        siblings.iter().filter(|(verdict, _)| *verdict == Verdict::Pass).map(|(_, values)| values);
    let has_failure =
        siblings.iter().any(|(verdict, _)| matches!(verdict, Verdict::Fail | Verdict::Xfail));
    let xfail = find!(agreement.test.attrs, Attr::Xfail(kind) => kind);
    let on_agreeing = match xfail {
        _ if has_failure || passed.clone().count() < 2 => Verdict::Skip,
        None | Some(Xfail::MayPass) => Verdict::Pass,
        Some(_) => Verdict::Fail,
    };
    let on_differing = if matches!(xfail, Some(Xfail::Always | Xfail::MayPass)) {
        Verdict::Xfail
    } else {
        Verdict::Fail
    };
    let Comparison { may_agree, may_differ, may_lack_values } = compare(passed);
    let verdicts =
        [(may_agree, on_agreeing), (may_differ, on_differing), (may_lack_values, Verdict::Fail)];
    verdicts
        .into_iter()
        .filter_map(|(is_possible, verdict)| is_possible.then_some(verdict))
        .collect()
}

//! `#[agree]`: what an agreement and the merged report must make of the values that instances have returned.

use std::collections::BTreeSet;

use support::script::{Act, Attr, Xfail, is_second};

use super::Instance;
use super::attempt::Terms;
use crate::case::find;
use crate::evidence::{Deeds, Verdict};

/// What a body has returned, besides its seed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Value {
    Nothing,
    Usual,
    Odd,
}

/// The values of an instance that has passed. An attempt that a leftover thread has disturbed may count or not.
#[derive(Clone, Debug, Default)]
pub(super) struct Values {
    certain: BTreeSet<Value>,
    possible: BTreeSet<Value>,
}

impl Values {
    pub(super) fn of(terms: &Terms, attempts: &[Deeds]) -> Self {
        let mut values = Self::default();
        let can_count =
            |it: &&Deeds| !it.was_ended_by_leftover() && terms.verdict(it) == Verdict::Pass;
        for deeds in attempts.iter().filter(can_count) {
            let value = match deeds.body {
                Some(Act::ReturnNothing) => Value::Nothing,
                Some(Act::ReturnOdd) => Value::Odd,
                Some(Act::ReturnOddIfSecond) if is_second(&terms.instance.id) => Value::Odd,
                _ => Value::Usual,
            };
            values.possible.insert(value);
            values.certain.extend((!terms.may_be_void(deeds)).then_some(value));
        }
        values
    }
}

/// What may come of comparing some instances.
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
    let must_lack_values = all.clone().any(|it| it.certain.contains(&Value::Nothing));
    Comparison {
        may_agree: is_only(Value::Usual) || is_only(Value::Odd),
        may_differ: occurs(Value::Usual) && occurs(Value::Odd) && !must_lack_values,
        may_lack_values: occurs(Value::Nothing),
    }
}

/// The verdicts that an agreement may get, after siblings with these verdicts and values.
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

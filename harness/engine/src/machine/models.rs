//! Groups devices into models. Devices are of one model if their names and all their facts are
//! equal. `#[gpu(each)]` makes an instance per model, and a known failure is tied to a model.

use std::collections::BTreeSet;

use super::DeviceFacts;
use crate::condition::Word;
use crate::model::{Device, Distinction, Fact, Kind};
use crate::pattern::escape;

/// Sets each device's `distinctions`: the facts that tell it from other models with the same name.
/// Only facts that make a difference are added, strings first, because they make the best names.
pub(super) fn with_distinctions(mut devices: Vec<Device>) -> Vec<Device> {
    devices.iter_mut().for_each(|device| device.distinctions.clear());
    let names = Vec::from_iter(devices.iter().map(|device| device.model().into_owned()));
    for name in distinct(names.iter().map(String::as_str)) {
        let named =
            devices.iter_mut().zip(&names).filter(|(it, own)| *own == name && it.fault.is_none());
        distinguish(&mut Vec::from_iter(named.map(|(device, _)| device)));
    }
    devices
}

/// Returns the words sorted, without duplicates.
fn distinct<'a>(words: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    let mut words = Vec::from_iter(words);
    words.sort_unstable();
    words.dedup();
    words
}

/// Adds distinctions to devices with the same name, until all devices that differ are told apart.
fn distinguish(namesakes: &mut [&mut Device]) {
    let own = Vec::from_iter(namesakes.iter().flat_map(|device| device.facts.clone()));
    let of_kind = |is_text| {
        distinct(own.iter().filter(|it| (it.1.0 == Kind::Text) == is_text).map(|it| &*it.0))
    };
    for fact in [of_kind(true), of_kind(false), vec!["vendor", "arch", "memory"]].concat() {
        add_if(namesakes, fact, |a, b| word(a, fact) != word(b, fact));
    }
    // Two sizes can differ and still be displayed alike, so fall back on the id.
    add_if(namesakes, "id", |a, b| a.facts != b.facts);
}

/// Adds `fact` to every device's distinctions, if `differ` holds for two devices that are not told
/// apart yet.
fn add_if(namesakes: &mut [&mut Device], fact: &str, differ: impl Fn(&Device, &Device) -> bool) {
    let is_merged =
        |a: &Device| namesakes.iter().any(|b| a.distinctions == b.distinctions && differ(a, b));
    if namesakes.iter().any(|device| is_merged(device)) {
        for device in namesakes {
            device.distinctions.push(Distinction { fact: fact.into(), word: word(device, fact) });
        }
    }
}

/// Returns how the device's value of `fact` is shown in a model's name.
fn word(device: &Device, fact: &str) -> String {
    match device.fact(fact) {
        Some(Fact::Text(text)) => text,
        Some(Fact::Bool(true)) => fact.to_owned(),
        Some(Fact::Bool(false)) | None => format!("no {fact}"),
        Some(value) => format!("{fact} {value}"),
    }
}

/// Returns a condition that matches the models in a lease, such as
/// `name == llvmpipe and backend == gl`.
pub(crate) fn condition_for(lease: &[Device]) -> Option<String> {
    let models = Vec::from_iter(lease.iter().map(condition_for_model));
    (!models.is_empty()).then(|| distinct(models.iter().map(String::as_str)).join(" or "))
}

/// Returns the facts, such as `arch == gfx942`, that may explain why the leased devices compute
/// different results than other devices.
pub(crate) fn traits_of(lease: &[Device]) -> BTreeSet<String> {
    let mut traits = BTreeSet::new();
    for device in lease {
        let names =
            ["vendor", "arch", "name"].into_iter().chain(device.facts.keys().map(|it| &**it));
        traits.extend(names.filter_map(|name| Some(comparison(name, Some(device.fact(name)?)))));
    }
    traits
}

/// Returns a condition that matches the device's model. It includes all the provider's string
/// facts, so that it stays correct when another device with the same name is added.
fn condition_for_model(device: &Device) -> String {
    let name = match (&device.name, &device.arch, &device.provider) {
        (Some(_), ..) => "name",
        (None, Some(_), _) => "arch",
        (None, None, Some(_)) => "id",
        (None, None, None) => "vendor",
    };
    let strings =
        device.facts.iter().filter(|(_, fact)| fact.0 == Kind::Text).map(|(name, _)| &**name);
    let others = distinct(strings.chain(device.distinctions.iter().map(|it| &*it.fact)));
    let facts = [name].into_iter().chain(others.into_iter().filter(|other| *other != name));
    Vec::from_iter(facts.map(|fact| comparison(fact, device.fact(fact)))).join(" and ")
}

/// Returns the text of a condition that holds when `fact` has `value`.
fn comparison(fact: &str, value: Option<Fact>) -> String {
    let word = |text: &str| Word { text: text.to_owned(), at: 0 };
    let fact = word(fact);
    match value {
        Some(Fact::Bool(true)) => fact.to_string(),
        Some(Fact::Bool(false)) | None => format!("not {fact}"),
        Some(Fact::Size(bytes)) => format!("{fact} == {bytes}B"),
        // A quoted string in a condition cannot contain a quote, so use a regex with an escape.
        Some(Fact::Text(text)) if text.contains('\'') => {
            format!("{fact} ~ '^{}$'", escape(&text).replace('\'', r"\x27"))
        }
        Some(value) => format!("{fact} == {}", word(&value.to_string())),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::machine::{Focus, Machine};

    #[test]
    fn a_model_is_named_by_the_fewest_facts_that_tell_it_apart() {
        let card = |backend: &str, f16: bool| {
            Device::new("").with_name("card").with_fact("f16", f16).with_fact("backend", backend)
        };
        let models = |devices: &[Device]| {
            Vec::from_iter(
                with_distinctions(devices.into()).iter().map(|it| it.model().into_owned()),
            )
        };
        assert_eq!(models(&[card("gl", true), card("gl", true)]), ["card", "card"]);
        assert_eq!(models(&[card("gl", false), card("vk", true)]), ["card gl", "card vk"]);
        assert_eq!(models(&[card("gl", false), card("gl", true)]), ["card no f16", "card f16"]);
    }

    #[test]
    fn devices_share_a_model_only_if_they_agree_and_its_condition_picks_it() {
        let (mut rng, mut machine) =
            (fastrand::Rng::with_seed(4), Machine::described(r#"{"version": 1}"#));
        for _ in 0..200 {
            let device = |number: usize| {
                let device = Device::new(number.to_string())
                    .with_name(["a", "it's (b)"][rng.usize(..2)])
                    .with_fact("api", ["gl", "and"][rng.usize(..2)])
                    .with_fact("f16", rng.bool())
                    .with_fact("most", Fact::Size((1 << 30) + rng.u64(..2)));
                Device { provider: Some("p".into()), ..device.with_memory(rng.u64(1..3) << 30) }
            };
            let devices = with_distinctions((0..4).map(device).collect());
            for a in &devices {
                let text = condition_for_model(a);
                let condition = machine.catalog().with_facts_of(&devices).condition(&text).unwrap();
                for b in &devices {
                    let is_alike = a.model() == b.model();
                    assert!(
                        !is_alike || (&a.name, &a.facts, a.memory) == (&b.name, &b.facts, b.memory)
                    );
                    let holds =
                        machine.holds(&condition, Focus::default().on(std::slice::from_ref(b)));
                    assert_eq!(holds.unwrap(), is_alike, "{text} on {b:?}");
                }
            }
        }
    }
}

//! Properties that each of our parsers must keep for any input. The fuzz targets in `fuzz/` call
//! these functions, and so does a quick unit test, with mutations of the fuzzers' seeds. Put an
//! input that a fuzzer has found into `fuzz/seeds/`.

use std::collections::BTreeSet;
use std::fmt::Debug;
use std::fs;
use std::io::Read;

use clap::ValueEnum;

use hwtest_engine::condition;
use hwtest_engine::machine::vendor::{self, VendorRules};
use hwtest_engine::machine::{Catalog, Focus, Machine};
use hwtest_engine::model::{Device, Timings, Vendor};
use hwtest_engine::options::Config;
use hwtest_engine::sources::{self, SourceFile, lost, static_locks};
use hwtest_runtime::environment::Changes;
use hwtest_runtime::facts::Sysroot;
use hwtest_runtime::json;
use hwtest_runtime::protocol::{Inbox, Reply, Request, encode};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::report::{self, Format, history};

/// Checks that a condition parses back from its printed form, and that exactly one of the condition
/// and its negation holds.
pub fn conditions(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    match condition::parse(&text) {
        // Printing adds spaces, which may take a long condition over the parser's length limit.
        Ok(expr) if text.len() < 1000 => assert_eq!(condition::parse(&expr.to_string()), Ok(expr)),
        Ok(_) => {}
        Err(mistake) => assert!(mistake.to_string().ends_with('^')),
    }
    let Ok(expr) = Catalog::default().condition(&text) else { return };
    let mut machine = Machine::described(
        r#"{"version": 1, "facts": {"rocm": "6.4.1", "ram": "8GiB", "cpus": 2, "os": "linux"},
            "devices": [{"vendor": "nvidia", "id": "GPU-a", "arch": "sm_90", "memory": "80GiB"}]}"#,
    );
    let opposite = condition::Expr::Not(Box::new(expr.clone()));
    if let (Ok(reason), Ok(other)) =
        (machine.unmet(&expr, Focus::default()), machine.unmet(&opposite, Focus::default()))
    {
        assert_ne!(reason.is_some(), other.is_some());
    }
}

/// Checks the parsing of device masks such as `CUDA_VISIBLE_DEVICES`. Each line of the input is the
/// value of the next mask variable.
pub fn masks(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    let mut values = text.split('\n').cycle();
    for rules @ &VendorRules { vendor, .. } in
        vendor::ALL.into_iter().filter(|it| !it.masks.is_empty())
    {
        let mut all: Vec<_> = (0..4).map(|index| Device::numbered(vendor, index)).collect();
        if vendor == Vendor::Nvidia {
            all.iter_mut().for_each(|gpu| gpu.id = format!("GPU-a{}", gpu.index));
            let gpu = all.remove(3);
            let part =
                |id: &str| Device { id: id.into(), parent: Some(gpu.id.clone()), ..gpu.clone() };
            all.extend(["MIG-b0", "MIG-b1"].map(part));
        }
        let variables = rules.mask(&all);
        let masks: Changes = variables.iter().map(|(name, _)| (name, values.next())).collect();

        let visible = rules.visible(all.clone(), &masks);
        let distinct = BTreeSet::from_iter(&visible);
        assert!(distinct.len() == visible.len() && distinct.is_subset(&all.iter().collect()));
        if !visible.is_empty() {
            let under_lease = rules.visible(all, &rules.mask(&visible));
            assert_eq!(BTreeSet::from_iter(&under_lease), distinct);
        }
    }
}

/// Checks the detection of AMD GPUs from sysfs. The input is split at form feeds, and each part
/// becomes the `properties` files of one KFD node and its memory banks.
pub fn kfd(input: &[u8]) {
    let root = tempfile::tempdir().unwrap();
    let write = |name: &str, content: &[u8]| {
        let path = root.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(path, content)).unwrap();
    };
    ["dev/kfd", "dev/dri/renderD128", "dev/dri/renderD129"]
        .iter()
        .for_each(|file| write(file, b""));
    for (node, properties) in input.split(|&byte| byte == 0x0c).take(3).enumerate() {
        for file in ["properties", "mem_banks/0/properties", "mem_banks/1/properties"] {
            write(&format!("sys/class/kfd/kfd/topology/nodes/{node}/{file}"), properties);
        }
    }
    match (VendorRules::of(Vendor::Amd).detect)(&Sysroot(root.path().into())) {
        Ok(devices) => {
            assert_eq!(BTreeSet::from_iter(devices.iter().map(|d| &d.id)).len(), devices.len())
        }
        Err(error) => assert!(error.to_string().contains("properties"), "{error}"),
    }
}

/// Checks that no journal can break or inject markup into any format of `report` and `history`.
pub fn journals(input: &[u8]) {
    let journal = tempfile::NamedTempFile::new().unwrap();
    fs::write(&journal, input).unwrap();
    for &format in history::Format::value_variants() {
        let (options, mut text) =
            (history::Options { runs: vec![journal.path().into()], format }, Vec::new());
        if history::history(&options, &mut text).is_ok() {
            let text = String::from_utf8(text).unwrap();
            assert!(
                text.matches("<script").count() <= 1 || !matches!(format, history::Format::Html)
            );
            assert!(!text.contains('\x1b'));
        }
    }
    for &format in Format::value_variants() {
        let mut report = Vec::new();
        if report::report(
            &report::Options {
                places: vec![journal.path().into()],
                format,
                baseline: vec![journal.path().into()],
                expect: Vec::new(),
                deny: vec![report::DeniedResult::Flaky],
            },
            &mut report,
        )
        .is_err()
        {
            return;
        }
        let report = String::from_utf8(report).unwrap();
        match format {
            Format::Html => assert_eq!(report.matches("<script").count(), 1),
            Format::Junit => assert!(!report.trim_end().contains(|c| c < ' ' || c == '\u{ffff}')),
            Format::Timings => drop(json::parse::<Timings>(&report).unwrap()),
            Format::Quarantine => drop(Config::parse("hwtest.toml".into(), report).unwrap()),
            // Check only the TOML syntax: the patterns and conditions are copied from the journal,
            // and may be anything.
            Format::Xfail => drop(report.parse::<toml_edit::DocumentMut>().unwrap()),
            Format::Text | Format::Markdown => assert!(!report.contains('\x1b')),
        }
    }
}

/// Checks that protocol messages decode the same in chunks of any size, and survive re-encoding.
pub fn messages(input: &[u8]) {
    /// Decodes `bytes` in chunks of `piece` bytes. Returns the messages before the first error,
    /// both as debug text and re-encoded.
    fn read<M: Serialize + DeserializeOwned + Debug>(
        bytes: &[u8],
        piece: usize,
    ) -> (Vec<String>, Vec<u8>) {
        let (mut inbox, mut messages, mut frames) = (Inbox::default(), Vec::new(), Vec::new());
        for mut piece in bytes.chunks(piece) {
            inbox.fill(|buffer| piece.read(buffer)).unwrap();
            while let Some(message) = inbox.take::<M>().transpose() {
                let Ok(message) = message else { return (messages, frames) };
                encode(&message, &mut frames);
                messages.push(format!("{message:?}"));
            }
        }
        (messages, frames)
    }
    for read in [read::<Request>, read::<Reply>] {
        let (messages, frames) = read(input, 4096);
        assert_eq!(read(input, 3).0, messages);
        assert_eq!(read(&frames, 4096).1, frames);
    }
}

/// Checks that the scans for static locks and lost tests accept any source text.
pub fn sources(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    let file = [SourceFile { path: "a.rs".into(), text: text.to_string() }];
    let locks = static_locks::declared(&file);
    assert!(locks.iter().all(|lock| lock.line <= text.lines().count()));
    static_locks::users(&file);
    let cfg = sources::cfg::Cfg::of_this_platform(Some(Vec::new()));
    let includes = &|predicate: &str| cfg.holds(predicate) == Some(true);
    let suspects =
        lost::scan(&text, &lost::BuildSettings { includes, has_macro_use: false }).suspects;
    assert!(suspects.len() <= text.matches("fn").count());
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_seeds_and_their_mutations_keep_every_property() {
        let targets = [
            ("conditions", conditions as fn(&[u8])),
            ("masks", masks),
            ("kfd", kfd),
            ("journals", journals),
            ("messages", messages),
            ("sources", sources),
        ];
        for (name, check) in targets {
            let seeds = concat!(env!("CARGO_MANIFEST_DIR"), "/../../fuzz/seeds/").to_owned() + name;
            for seed in fs::read_dir(seeds).unwrap() {
                let (seed, mut rng) =
                    (fs::read(seed.unwrap().path()).unwrap(), fastrand::Rng::with_seed(6));
                check(&seed);
                for _ in 0..100 {
                    let [at, from] = [(); 2].map(|()| rng.usize(..seed.len()));
                    let inserted = &seed[from..seed.len().min(from + rng.usize(..4))];
                    check(&[&seed[..at], inserted, &seed[at + rng.usize(..2)..]].concat());
                }
            }
        }
    }
}

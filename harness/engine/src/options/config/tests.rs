//! Tests for loading configuration files, and for the errors in invalid ones.

use super::*;

fn parse(text: &str) -> Result<Config, Error> {
    Config::parse("hwtest.toml".into(), text.to_owned())
}

#[test]
fn errors_give_line_cause_and_the_nearest_key() {
    for (text, place, cause) in [
        ("\r\ntimout = '1s'", "2:1", "did you mean `timeout`?"),
        ("[tiers.a]\nexclude_tags = []", "2:1", "did you mean `exclude-tags`?"),
        ("isolation = 'proces'", "1:13", "did you mean `process`?"),
        ("timeout = '30'", "1:11", "with its unit"),
        ("[tiers.a]\ninclude = ['(']", "2:", "unclosed group"),
        ("[[quarantine]]\nmatch = 'a'", "1:1", "missing field `reason`"),
        ("[[quarantine]]\nmatch = 'a'\nreason = ''\nwhen = 'a &'", "4:8", "write `and`"),
        ("[env]\n'A=B' = ''", "2:9", "cannot be set"),
        ("tests-per-device = 0", "1:20", "nonzero"),
        ("[[override]]\nretry = 1", "2:1", "did you mean `retries`?"),
        ("[[override]]\ntag = 'a > 1'", "2:7", "a tag is only a name"),
        ("[[override]]\nwrap = '\"a'", "2:8", "quotes closed"),
        ("[[override]]\nwhen = 'a &'", "2:8", "write `and`"),
        ("[[override]]\nhw = 'GPU'", "2:6", "the classes are GENERIC"),
        ("[[override]]\ngpu = { eech = true }", "2:9", "did you mean `each`?"),
        ("[[override]]\ngpu = { count = 0 }", "2:", "from 1 up, or \"all\""),
        ("[[override]]\ngpu = 'yes'", "2:7", "expected a boolean"),
        ("[[override]]\ngpu.when = 'a &'", "2:", "write `and`"),
        ("[[override]]\nvariants.'a::b' = {}", "2:", "cannot name a variant"),
        ("[[override]]\nmpi = { ranks = [2, 2] }", "2:7", "different numbers"),
        ("[[override]]\ncpus = 0", "2:8", "nonzero"),
        ("[[override]]\nisolated = false", "2:12", "expected `true`"),
        ("[[override]]\nexclusive = 1", "2:13", "expected `true` or a string"),
        ("[[override]]\npreserve = '../a'", "2:12", "inside the test's directory"),
        ("[[override]]\nreason = 'a'", "2:10", "explains `requires`"),
        ("[[override]]\nenv.A = { prepand = 'a' }", "2:", "did you mean `prepend`?"),
        ("[[override]]\ntag = 'a(b or c)'", "2:7", "a tag is only a name"),
        ("[[xfail]]\nreason = 'a'", "1:1", "missing field `match`"),
        ("[[xfail]]\nmatch = 'a'\nmatches = '('", "3:11", "unclosed group"),
        ("[tiers.a]\ndeny = ['skiped']", "2:", "did you mean `skipped`?"),
        ("[tiers.a]\nrequire = 'a('", "2:11", "expected a name"),
        ("[[override]]\ninclude = ['known.toml']", "2:1", "above the first table"),
        ("include = ['absent.toml']", "1:12", "cannot read absent.toml"),
        ("[[override]]\nenv.'' = ''", "2:10", "cannot be set"),
    ] {
        let error = parse(text).err().unwrap().to_string();
        assert!(error.starts_with(&format!("hwtest.toml:{place}")), "{error}");
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn a_tier_ors_within_a_list_ands_across_lists_and_lets_excludes_veto() {
    let text = "[tiers.t]\ninclude = ['^a', '^b']\ninclude-tags = ['x']\nexclude = ['big']\nexclude-tags = ['slow']";
    let tier = &parse(text).unwrap().tiers["t"];
    assert!(tier.contains("a", &["x"]) && tier.contains("b", &["y", "x"]));
    assert!(!tier.contains("c", &["x"]) && !tier.contains("a", &[]));
    assert!(!tier.contains("a_big", &["x"]) && !tier.contains("a", &["x", "slow"]));
}

#[test]
fn entries_for_the_same_tests_may_not_contradict_each_other() {
    let pair = |[first, second]: [&str; 2]| {
        let entry = |text: &str| text.replacen("]]", "]]\nmatch = 'a'\n", 1) + "\n";
        parse(&(entry(first) + &entry(second))).err().map(|error| error.to_string())
    };
    for (entries, about) in [
        (["[[override]]gpu = true", "[[override]]gpu = false"], "`gpu`"),
        (["[[override]]hw = 'CPU'", "[[override]]hw = 'CUDA'"], "`hw`"),
        (["[[xfail]]strict = true", "[[xfail]]strict = false"], "`strict`"),
        (["[[xfail]]reason = 'a'", "[[quarantine]]reason = 'b'"], "whether they run"),
    ] {
        let error = pair(entries).unwrap();
        assert!(
            error.starts_with("hwtest.toml:4:1: ") && error.contains("at hwtest.toml:1:1"),
            "{error}"
        );
        assert!(error.contains(about), "{error}");
    }
    for entries in [
        ["[[override]]timeout = '1s'", "[[override]]timeout = '2s'"],
        ["[[override]]gpu.from = 'p'", "[[override]]gpu = { from = 'p', count = 1 }"],
        ["[[xfail]]matches = 'a'", "[[xfail]]matches = 'b'"],
        ["[[xfail]]when = 'amd'", "[[quarantine]]reason = 'b'"],
    ] {
        assert_eq!(pair(entries), None);
    }
}

/// Writes the files, and loads the configuration of a package among them.
fn load(files: &[(&str, &str)], tiers: &[String]) -> Result<Config, Error> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::create_dir(folder.path().join("known")).unwrap();
    files.iter().for_each(|(name, text)| std::fs::write(folder.path().join(name), text).unwrap());
    Config::load(Roots::find(None, Some(&folder.path().join("known"))), tiers)
}

#[test]
fn includes_come_first_and_once_the_local_file_last_and_then_the_chosen_tier() {
    let files = [
        (
            "hwtest.toml",
            "include = ['known/a.toml', 'known/b.toml']\nretries = 2\ntiers.t = { include = ['x'], retries = 5 }",
        ),
        (
            "known/a.toml",
            "\u{feff}include = ['b.toml']\r\nretries = 1\r\nenv = { A = 'a', B = 'a' }",
        ),
        ("known/b.toml", "tests-per-device = 3\n[[xfail]]\nmatch = 'x'"),
        (
            "hwtest.local.toml",
            "env.B = 'local'\ntiers.t.retries = 7\n[[quarantine]]\nmatch = 'x'\nreason = ''",
        ),
    ];
    let config = load(&files, &[]).unwrap();
    let names = Vec::from_iter(config.paths().map(|path| path.file_name().unwrap()));
    assert_eq!(names, ["b.toml", "a.toml", "hwtest.toml", "hwtest.local.toml"]);
    assert_eq!((config.settings.retries, config.tests_per_device()), (Some(2), 3));
    assert_eq!(
        Vec::from_iter(config.environment().iter()),
        [("A", Some("a")), ("B", Some("local"))]
    );
    assert_eq!(Vec::from_iter(config.rules.all.iter().map(|it| it.table)), ["xfail", "quarantine"]);
    assert!(!config.tiers["t"].contains("y", &[]));
    assert_eq!(load(&files, &["t".into()]).unwrap().settings.retries, Some(7));

    let copy = config.copy("hwtest");
    let copy =
        load(&Vec::from_iter(copy.iter().map(|(name, text)| (&**name, &**text))), &[]).unwrap();
    assert_eq!(
        (copy.settings.retries, copy.tests_per_device(), copy.rules.all.len()),
        (Some(2), 3, 1)
    );
}

#[test]
fn a_circular_include_names_its_place_and_its_files() {
    let files = [
        ("hwtest.toml", "include = ['known/a.toml']"),
        ("known/a.toml", "\ninclude = ['../hwtest.toml']"),
    ];
    let error = load(&files, &[]).err().unwrap().to_string();
    assert!(error.contains("a.toml:2:12: these files include each other in a cycle"), "{error}");
}

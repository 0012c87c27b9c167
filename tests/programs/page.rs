//! The merged report's page, in Chromium.

use std::path::PathBuf;

use support::browser::Browser;
use support::night::{BAD, GOOD, Night};

use super::*;

defaults! {
    #[requires("exe(chromium)")]
}

fn page_of(sandbox: &Sandbox) -> PathBuf {
    sandbox.write(
        "report.html",
        sandbox.run(env!("CARGO_BIN_EXE_subcommand"), "report out --format html").stdout,
    )
}

/// `edit` changes the text of one shard's journal.
fn open(night: Night, width: u32, edit: fn(String) -> String) -> (Sandbox, Browser) {
    let (sandbox, mut browser) = (Sandbox::default(), Browser::start(width, 800));
    night.write(&sandbox.path("out"));
    sandbox.write("out/mi300-x2-ops-1.jsonl", edit(sandbox.read("out/mi300-x2-ops-1.jsonl")));
    browser.open(&page_of(&sandbox), "");
    (sandbox, browser)
}

#[track_caller]
fn shows(browser: &mut Browser, selector: &str, parts: &[&str]) {
    let text = browser.text(selector);
    parts.iter().for_each(|part| assert!(text.contains(part), "{part:?} in {text}"));
}

fn open_everything(browser: &mut Browser) {
    for _ in 0..3 {
        browser.eval("document.querySelectorAll('details').forEach((it) => it.unfold())");
    }
}

#[test]
fn it_opens_on_one_screen_with_the_date_the_gaps_and_the_causes() {
    let (_sandbox, mut browser) = open(BAD, 1280, |text| text);
    let parts = [
        "2026-12-25 01:08 to",
        "247 with no result",
        "MISSING: app::store shard 3/4",
        "57 failures from 4 causes",
        "only variant eager",
    ];
    shows(&mut browser, "body", &parts);
    assert_eq!(browser.eval("document.documentElement.scrollHeight"), 800);
}

#[test]
fn a_passing_night_has_no_problems_and_a_disagreeing_one_has() {
    let (_sandbox, mut browser) = open(GOOD, 1280, |text| text);
    shows(&mut browser, "main", &["ok. 3994 passed"]);
    assert_eq!(browser.eval("document.querySelectorAll('.bad, .problem, .cause').length"), 0);
    let (_sandbox, mut browser) = open(Night { has_gaps: true, ..GOOD }, 1280, |text| text);
    shows(&mut browser, "#problems", &["INCOMPLETE"]);
    let sandbox = Sandbox::default();
    for words in ["--shard 1/2", "--shard 2/2 put"] {
        sandbox.run(env!("CARGO_BIN_EXE_scale"), &format!("--report-dir out {words}")).passed();
    }
    browser.open(&page_of(&sandbox), "");
    shows(&mut browser, "#problems", &["DISAGREE"]);
}

#[test]
fn the_keyboard_reaches_a_failure_and_its_link_outlives_the_report() {
    let (sandbox, mut browser) = open(BAD, 1280, |text| text);
    for key in "Tab Tab Enter Tab Tab Tab Tab Enter".split(' ') {
        browser.press(key);
        browser.text("body");
    }
    shows(
        &mut browser,
        "details[id^=t][open]",
        &["--exact matmul::tiled::25::eager", "right: <b>1.25</b>", "amd 1"],
    );
    browser.click(".cause .pager button + button");
    let last = browser.eval("[...document.querySelectorAll('.cause details')].at(-1).id");
    let last = format!("#{}", last.as_str().unwrap());

    Night { tests: 990, started: BAD.started + 60.0, ..BAD }.write(&sandbox.path("out"));
    let mut browser = Browser::start(1280, 800);
    browser.open(&page_of(&sandbox), &last);
    shows(&mut browser, &last, &["element 977 is off"]);
    assert_eq!(browser.eval("document.activeElement.getBoundingClientRect().bottom < 800"), true);
}

#[test]
fn a_search_counts_and_marks_its_matches_and_hides_no_problem() {
    let (_sandbox, mut browser) = open(BAD, 1280, |text| text);
    "/sigsegv".chars().for_each(|key| browser.press(&key.to_string()));
    shows(&mut browser, "#matches", &["3 matches", "norm::batch::10"]);
    shows(&mut browser, "mark", &["SIGSEGV"]);
    for (text, count) in [
        ("matmul::tiled::25::eager", "2 matches"),
        ("needs 8 mi300", "3 matches"),
        ("no result", "7 matches"),
        ("(zz[", "0 matches"),
    ] {
        browser.search(text);
        shows(&mut browser, "#matches", &[count]);
    }
    shows(&mut browser, "main", &["MISSING", "40 × element 2 is off"]);
}

#[test]
fn all_of_it_fits_a_phone_even_with_very_long_output() {
    let flood = |text: String| {
        text.replacen(
            r#""output":""#,
            &format!(r#""output":"</script><img src=x>{}"#, "x".repeat(900_000)),
            1,
        )
    };
    let (_sandbox, mut browser) = open(BAD, 390, flood);
    browser.search("tiled");
    open_everything(&mut browser);
    assert_eq!(
        browser.eval("document.documentElement.scrollWidth <= 390 && document.images.length == 0"),
        true
    );
    shows(
        &mut browser,
        "#causes",
        &["</script><img src=x>xxx", "bytes of output cut", "element 2 is off"],
    );
    shows(
        &mut browser,
        "#timelines",
        &["mi210-x4", "amd 3 ", "% busy", "shard 4/4", "0 s", " min"],
    );
    let grid = browser.text("#grid");
    assert!(grid.find("tiled::5\t").unwrap() < grid.find("tiled::10\t").unwrap(), "{grid}");
}

#[test]
fn a_command_can_be_copied() {
    let (_sandbox, mut browser) = open(BAD, 1280, |text| text);
    open_everything(&mut browser);
    browser.click(".cause .command button");
    let selected = browser.eval("getSelection().toString()");
    assert!(
        selected.as_str().unwrap().starts_with("cargo test -p app --test ops -- --exact matmul::"),
        "{selected}"
    );
}

#[test]
fn a_devices_busy_share_counts_overlapping_tests_once() {
    let (sandbox, mut browser) = (Sandbox::default(), Browser::start(1280, 800));
    let mut journal = String::from(
        r#"{"version":1,"binary":"b","machine":"m","shard":{"first":1,"last":1,"total":1},"digest":"0","started":1,"tests":[],"left_out":[]}"#,
    );
    for (name, start, seconds, device) in [("a", 0, 2, 0), ("b", 1, 2, 0), ("c", 6, 4, 1)] {
        let ran = serde_json::json!({"start": start, "seconds": seconds, "worker": start, "devices": [format!("amd {device}")]});
        let record = serde_json::json!({"name": name, "class": "ROCM", "result": {"last": {"outcome": "passed", "ran": ran}}});
        journal += &format!("\n{{\"finished\":{record}}}");
    }
    sandbox.write("out/j.jsonl", journal);
    browser.open(&page_of(&sandbox), "");
    open_everything(&mut browser);
    shows(&mut browser, "#timelines", &["amd 0 30% busy", "amd 1 40% busy"]);
}

#[test]
fn a_difference_is_a_picture_of_where_it_is_and_of_the_errors() {
    let (sandbox, mut browser) = (Sandbox::default(), Browser::start(1280, 800));
    sandbox.machine("m.json", &["sm_90"]);
    sandbox
        .command(NUMBERS, "softmax --machine m.json --report-dir out")
        .env("ODD", "eager")
        .run()
        .failed();
    browser.open(&page_of(&sandbox), "");
    open_everything(&mut browser);
    shows(
        &mut browser,
        "figure",
        &["4,095 equal", "1 beyond the tolerance", "Shape [4, 1024]", "error 1e-5 to 1e-4"],
    );
    // The value at [0, 17] is in the third cell of the first row.
    let pixels = "[...document.querySelector('figure canvas').getContext('2d').getImageData(0, 0, 128, 4).data]";
    let opaque = format!(
        "{pixels}.filter((_, at) => at % 4 === 3).flatMap((alpha, at) => (alpha === 255 ? [at] : []))"
    );
    assert_eq!(browser.eval(&opaque), serde_json::json!([2]));
    browser
        .eval("document.querySelector('figure canvas').onpointermove({ offsetX: 15, offsetY: 1 })");
    shows(&mut browser, "figure", &["[0, 16] to [0, 23]: beyond the tolerance"]);
}

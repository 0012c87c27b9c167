//! Tests the HTML pages of `cargo hwtest report` and `history` in headless Chromium.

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

/// Opens the report of `night` in a window of this width. `edit` first changes the text of one
/// shard's journal.
fn open(night: Night, width: u32, edit: fn(String) -> String) -> (Sandbox, Browser) {
    let (sandbox, mut browser) = (Sandbox::default(), Browser::start(width, 800));
    night.write(&sandbox.path("out"));
    sandbox.write("out/mi300-x2-ops-1.jsonl", edit(sandbox.read("out/mi300-x2-ops-1.jsonl")));
    browser.open(&page_of(&sandbox), "");
    (sandbox, browser)
}

/// Asserts that the visible text of the element at `selector` contains each of `parts`.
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
        ("no result", "247 matches"),
        ("missing file::puts::41", "1 match"),
        ("died", "1 match"),
        ("crash", "3 matches"),
        ("timeout", "2 matches"),
        ("failed", "57 matches"),
        ("failed amd 0", "22 matches"),
        ("AMD 1 failed", "21 matches"),
        ("amd 7", "0 matches"),
        ("(zz[", "0 matches"),
    ] {
        browser.search(text);
        shows(&mut browser, "#matches", &[count]);
    }
    shows(&mut browser, "main", &["MISSING", "40 × element 2 is off"]);
}

#[test]
fn a_search_for_a_state_finds_no_other() {
    let xfail =
        |text: String| text.replacen(r#""passed""#, r#"{"xfailed":{"reason":"it failed"}}"#, 2);
    let (_sandbox, mut browser) = open(BAD, 1280, xfail);
    for (text, count) in [("failed", "57 matches"), ("xfailed", "2 matches")] {
        browser.search(text);
        shows(&mut browser, "#matches", &[count]);
    }
}

/// Returns a JSON object that maps each test on the grid's first page to the text of its cells.
fn grid(browser: &mut Browser) -> serde_json::Value {
    browser.eval(
        "Object.fromEntries([...document.getElementById('grid').unfold().querySelectorAll('tbody tr')].map(({ cells }) =>
            [cells[0].innerText, [...cells].slice(2).map((it) => it.innerText.trim().replace(/\\s+/g, ' '))]))",
    )
}

#[test]
fn the_grid_marks_each_lost_result_on_its_own_machine_and_no_other() {
    let (sandbox, mut browser) = (Sandbox::default(), Browser::start(1280, 800));
    Night { tests: 45, ..GOOD }.write(&sandbox.path("out"));
    std::fs::remove_file(sandbox.path("out/mi210-x4-ops-2.jsonl")).unwrap();
    let killed = sandbox.read("out/mi210-x4-ops-3.jsonl");
    sandbox
        .write("out/mi210-x4-ops-3.jsonl", String::from_iter(killed.split_inclusive('\n').take(4)));
    browser.open(&page_of(&sandbox), "");
    let grid = grid(&mut browser);
    for (test, lost) in [
        ("matmul::tiled::0", "passed default passed eager"),
        (
            "matmul::tiled::20",
            "no result default shard 2/4 is missing no result eager shard 2/4 is missing",
        ),
        (
            "matmul::tiled::40",
            "no result default it was running when its shard died no result eager its shard did not get to it",
        ),
    ] {
        assert_eq!(grid[test], serde_json::json!([lost, "passed default passed eager"]));
    }
    assert!(grid.as_object().unwrap().keys().all(|test| !test.ends_with("eager")), "{grid}");
}

#[test]
fn a_link_opens_its_failure_again_and_shows_its_host_and_no_colour_codes() {
    let (_sandbox, mut browser) = open(BAD, 1280, |text| text);
    browser.search("hipError");
    for _ in 0..2 {
        browser.click("#matches a");
        shows(&mut browser, ".linked[open]", &["host node-210", "'test' panicked at src/hip.rs"]);
        browser.eval("document.querySelectorAll('details').forEach((it) => (it.open = false))");
    }
    shows(&mut browser, "#causes", &["12 × hipErrorLaunchFailure at", "on mi210-x4, mi300-x2"]);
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
    let cells = "[...document.querySelectorAll('#matches td')]";
    assert_eq!(
        browser.eval(&format!("{cells}.every((it) => it.getBoundingClientRect().right <= 390)")),
        true
    );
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

/// Opens the report of two ten-second shards that ran one after the other, on two hosts with three
/// devices each.
fn open_timelines() -> (Sandbox, Browser) {
    let (sandbox, mut browser) = (Sandbox::default(), Browser::start(390, 800));
    for (shard, host) in [(1, "h"), (2, "k")] {
        let mut journal = serde_json::json!({
            "version": 1, "binary": "b", "machine": "m", "host": host, "digest": "0", "started": 10 * shard,
            "shard": {"first": shard, "last": shard, "total": 2}, "tests": [], "left_out": [],
            "devices": ["amd 0", "amd 1", "amd 2"],
        })
        .to_string();
        for (name, start, seconds, device) in [("a", 0, 2, 0), ("b", 1, 2, 0), ("c", 6, 4, 1)] {
            let ran = serde_json::json!({"start": start, "seconds": seconds, "worker": start, "devices": [format!("amd {device}")]});
            let record = serde_json::json!({"name": format!("{name}{shard}"), "class": "ROCM", "result": {"last": {"outcome": "passed", "ran": ran}}});
            journal += &format!("\n{{\"finished\":{record}}}");
        }
        sandbox.write(&format!("out/{shard}.jsonl"), journal);
    }
    browser.open(&page_of(&sandbox), "");
    open_everything(&mut browser);
    (sandbox, browser)
}

#[test]
fn a_devices_busy_share_is_of_its_own_shards_time_and_counts_overlapping_tests_once() {
    let (_sandbox, mut browser) = open_timelines();
    let lanes = [
        "h amd 0 30% busy",
        "h amd 1 40% busy",
        "h amd 2 0% busy",
        "k amd 0 30% busy",
        "shard 2/2 70% busy",
    ];
    shows(&mut browser, "#timelines", &lanes);
}

#[test]
fn bars_are_read_by_touch_and_by_keyboard() {
    let (_sandbox, mut browser) = open_timelines();
    browser.tap(".lane:nth-child(2) canvas", 0.6);
    shows(&mut browser, ".pointed", &["c1: passed, 4 s"]);
    browser.eval("document.querySelector('.lane canvas').focus()");
    shows(&mut browser, ".pointed", &["a1: passed, 2 s"]);
    for (key, test) in
        [("ArrowRight", "b1"), ("ArrowRight", "b1"), ("ArrowLeft", "a1"), ("Tab", "c1")]
    {
        browser.press(key);
        shows(&mut browser, ".pointed", &[test]);
    }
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

#[test]
fn a_history_has_a_strip_for_each_test_that_opens_onto_its_runs_and_fits_a_phone() {
    let (sandbox, mut browser) = (Sandbox::default(), Browser::start(390, 800));
    let words =
        format!("history --format html {}", support::month::write(&sandbox.path("")).join(" "));
    let page = sandbox.run(env!("CARGO_BIN_EXE_subcommand"), &words).passed().stdout.clone();
    browser.open(&sandbox.write("history.html", page), "");
    shows(
        &mut browser,
        "main",
        &["3 newly failing", "since night-17 of", "failed in: 7 of 20", "norm::<b>layer</b>"],
    );

    browser.search("tiled::32");
    let classes =
        "[...document.querySelectorAll('#matches .strip i')].map((it) => it.className).slice(14)";
    assert_eq!(
        browser.eval(classes),
        serde_json::json!(["passed", "passed", "failed", "failed", "missing", "failed"])
    );
    browser.click("#matches summary");
    shows(
        &mut browser,
        "#matches tbody tr",
        &["failed", "night-20", "2026-12-20", "element 19 is off"],
    );

    browser.search("reduce::sum");
    let heights = browser
        .eval("[...document.querySelectorAll('#matches .strip i')].map((it) => it.offsetHeight)");
    assert!(heights[19].as_u64() > heights[0].as_u64(), "{heights}");
    open_everything(&mut browser);
    assert_eq!(browser.eval("document.querySelectorAll('#all .strip').length"), 15);
    assert_eq!(browser.eval("document.documentElement.scrollWidth <= 390"), true);
}

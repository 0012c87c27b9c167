//! The manual's samples load, its links lead somewhere, and `docs/architecture.md` is complete.
//! `.ci/ecosystem manual` runs the commands of the README, the guide and the recipes.

use std::fs;
use std::path::{Path, PathBuf};

use regex::Regex;
use support::Sandbox;
use support::manual::{Sample, samples};

use crate::package::{CHECKOUT, Package};

/// The fixture that has a provider named `adapters`, as the manual's samples expect.
const SUITE: &str = env!("CARGO_BIN_EXE_rules");

fn read(path: &str) -> String {
    fs::read_to_string(Path::new(CHECKOUT).join(path)).unwrap()
}

/// Returns every Markdown page, relative to the checkout.
fn pages() -> Vec<String> {
    let in_folder = |folder: &'static str| {
        let entries = fs::read_dir(Path::new(CHECKOUT).join(folder)).unwrap();
        let names = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap());
        names.filter(|name| name.ends_with(".md")).map(move |name| format!("{folder}/{name}"))
    };
    let folders = ["docs", "docs/recipes", "harness/src/details"].into_iter().flat_map(in_folder);
    folders.chain(["README.md".into(), "CHANGELOG.md".into()]).collect()
}

fn samples_in(language: &str, page: &str) -> Vec<Sample> {
    let all = samples(&Path::new(CHECKOUT).join(page));
    all.into_iter().filter(|sample| sample.language == language).collect()
}

/// Whether `.ci/ecosystem manual` builds and runs the page's samples.
fn is_followed(page: &str) -> bool {
    page == "docs/guide.md" || page.starts_with("docs/recipes/")
}

#[test]
fn every_rust_sample_is_a_doctest_or_is_followed() {
    let doctests = read("harness/src/lib.rs");
    for page in pages().iter().filter(|page| !is_followed(page)) {
        let is_included = doctests.contains(&format!("/{page}\")"));
        assert!(is_included || samples_in("rust", page).is_empty(), "add {page} to `mod manual`");
        assert!(!read(page).contains("```rust,ignore"), "{page} ignores a sample");
    }
}

#[test]
fn every_toml_sample_loads() {
    let pages = pages().into_iter().filter(|page| !is_followed(page));
    let samples = Vec::from_iter(pages.flat_map(|page| samples_in("toml", &page)));
    assert!(samples.len() >= 7);
    for sample in samples {
        println!("{}", sample.place);
        match sample.file() {
            Some("hwtest.toml") => {
                let sandbox = Sandbox::default();
                sandbox.write("hwtest.toml", &sample.text);
                sandbox.run(SUITE, "--config hwtest.toml --explain").passed();
            }
            Some("Cargo.toml") => {
                let lines = sample.text.replace("../hwtest", CHECKOUT);
                let lines = lines.split_once("[dev-dependencies]").unwrap().1;
                let package = Package::bare("sampled", "2024", lines, &[("src/lib.rs", "")]);
                package.shell("cargo tree --depth 1").passed().says("hwtest-libtest");
            }
            _ => panic!("{}: name the sample's file in its first line", sample.place),
        }
    }
}

#[test]
fn the_samples_of_stored_files_load() {
    let sandbox = Sandbox::default();
    sandbox.write("machine.json", &samples_in("json", "docs/hardware.md")[0].text);
    sandbox.run(SUITE, "--machine machine.json --show-config").passed().says("GPU-6f1c");

    let formats = samples_in("json", "docs/formats.md");
    sandbox.write("night/a.jsonl", &formats[0].text);
    let report = sandbox.run(env!("CARGO_BIN_EXE_subcommand"), "report night --expect 1/2");
    report.passed().says("1 passed");
    sandbox.write("timings.json", &formats[1].text);
    sandbox.run(SUITE, "--list --shard 1/2 --timings timings.json").passed();
}

/// Returns the anchors that GitHub makes from a page's headings.
fn anchors(page: &Path) -> Vec<String> {
    let anchor = |heading: &str| {
        let kept = heading.chars().filter(|&it| it.is_alphanumeric() || " -_".contains(it));
        String::from_iter(kept).trim().to_lowercase().replace(' ', "-")
    };
    let text = fs::read_to_string(page).unwrap();
    text.lines().filter(|line| line.starts_with('#')).map(anchor).collect()
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let link = Regex::new(r"\]\(([^):#]*)(?:#([^)]*))?\)").unwrap();
    for page in pages() {
        let path = Path::new(CHECKOUT).join(&page);
        for found in link.captures_iter(&read(&page)) {
            let target = match &found[1] {
                "" => path.clone(),
                file => path.with_file_name(file),
            };
            let has_anchor = |it: regex::Match| anchors(&target).contains(&it.as_str().into());
            assert!(
                target.exists() && found.get(2).is_none_or(has_anchor),
                "{page}: {}",
                &found[0]
            );
        }
    }
}

#[test]
fn the_architecture_names_every_crate_and_module_and_only_real_files() {
    let page = read("docs/architecture.md");
    let members = read("Cargo.toml").lines().nth(1).unwrap().to_owned();
    let module = Regex::new(r"(?m)^(?:pub )?mod (\w+);").unwrap();
    for folder in members.split('"').skip(1).step_by(2) {
        let manifest = read(&format!("{folder}/Cargo.toml"));
        let name = manifest.split('"').nth(1).unwrap();
        assert!(page.contains(&format!("`{name}`")), "{name} is missing");
        if !manifest.contains("publish = false") {
            for found in module.captures_iter(&read(&format!("{folder}/src/lib.rs"))) {
                assert!(page.contains(&format!("`{}`", &found[1])), "{name} has `{}`", &found[1]);
            }
        }
    }
    for found in Regex::new(r"`([\w/]*src/[\w/]*\.rs)`").unwrap().captures_iter(&page) {
        let places = [".", "harness"].map(|it| PathBuf::from_iter([CHECKOUT, it, &found[1]]));
        assert!(places.iter().any(|it| it.exists()), "there is no {}", &found[1]);
    }
}

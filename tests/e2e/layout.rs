//! The harness's modules keep to the order in which `lib.rs` declares them.

use std::fs;
use std::path::{Path, PathBuf};

use regex::Regex;

const SOURCE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../harness/src");

fn files(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| files(&entry.unwrap().path())).collect(),
        Err(_) => Vec::from_iter(Some(path.with_extension("rs")).filter(|file| file.exists())),
    }
}

/// The first segments of the paths that start at `crate`, outside comments, strings and macros' output.
fn imports(source: &str) -> Vec<String> {
    let code = Regex::new(r"(?m)//.*$|[$\x22]crate::").unwrap().replace_all(source, "");
    let paths = Regex::new(r"\bcrate::(\w+|\{[^;]*\})").unwrap();
    let nested = Regex::new(r"::(\{[^{}]*\}|\w+)").unwrap();
    let roots =
        paths.captures_iter(&code).map(|path| nested.replace_all(&path[1], "").into_owned());
    let words = |list: String| {
        Vec::from_iter(list.split([',', '{', '}']).map(|word| word.trim().to_owned()))
    };
    roots.flat_map(words).filter(|word| !word.is_empty()).collect()
}

#[test]
fn imports_are_found_in_every_form() {
    let source =
        "use crate::a::X;\nuse crate::{b, c::{Y, Z}};\nfn f() { crate::d::g() } // crate::e";
    assert_eq!(imports(source), ["a", "b", "c", "d"]);
}

#[test]
fn a_module_imports_only_those_before_it() {
    let root = fs::read_to_string(Path::new(SOURCE).join("lib.rs")).unwrap();
    let declaration = Regex::new(r"(?m)^(?:pub )?mod (\w+);").unwrap();
    let order = Vec::from_iter(declaration.captures_iter(&root).map(|found| found[1].to_owned()));
    for (position, module) in order.iter().enumerate() {
        let files = files(&Path::new(SOURCE).join(module));
        assert!(!files.is_empty(), "{module} has no files");
        for file in files {
            for import in imports(&fs::read_to_string(&file).unwrap()) {
                let file = file.display();
                assert!(order[..=position].contains(&import), "{file} imports `{import}`");
                // The others know a binary only by its manifest.
                let may_see_statics = ["registry", "worker", "run"].contains(&module.as_str());
                assert!(import != "registry" || may_see_statics, "{file} imports `registry`");
            }
        }
    }
}

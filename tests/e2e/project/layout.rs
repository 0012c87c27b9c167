//! Checks on the sources: a module imports only the modules declared before it in `lib.rs`, and the
//! protocol's version changes with its messages.

use std::fs;
use std::path::{Path, PathBuf};

use regex::Regex;

const HARNESS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../harness");

fn files(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| files(&entry.unwrap().path())).collect(),
        Err(_) => Vec::from_iter(Some(path.with_extension("rs")).filter(|file| file.exists())),
    }
}

/// Returns the first segment of each `crate::` path, outside comments, strings and macros' output.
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
    let declaration = Regex::new(r"(?m)^(?:pub )?mod (\w+);").unwrap();
    for source in ["runtime/src", "numbers/src", "engine/src"].map(|it| Path::new(HARNESS).join(it))
    {
        let root = fs::read_to_string(source.join("lib.rs")).unwrap();
        let order =
            Vec::from_iter(declaration.captures_iter(&root).map(|found| found[1].to_owned()));
        for (position, module) in order.iter().enumerate() {
            let files = files(&source.join(module));
            assert!(!files.is_empty(), "{module} has no files");
            for file in files {
                for import in imports(&fs::read_to_string(&file).unwrap()) {
                    assert!(
                        !order[position + 1..].contains(&import),
                        "{} imports `{import}`",
                        file.display()
                    );
                }
            }
        }
    }
}

/// The wire format is not self-describing, so two builds whose messages differ must have different
/// protocol versions.
#[test]
fn the_protocols_version_goes_up_with_each_change_to_a_message() {
    let item = Regex::new(r"(?m)^#\[.*Serialize.*\n(#.*\n)*(.*;\n|(?s:.*?)\n\})").unwrap();
    let noise = Regex::new(r"(?m)//.*$|#\[(derive|doc).*$|\s").unwrap();
    let mut items = Vec::new();
    for file in files(&Path::new(HARNESS).join("runtime/src")) {
        let source = fs::read_to_string(file).unwrap();
        items.extend(
            item.find_iter(&source).map(|it| noise.replace_all(it.as_str(), "").into_owned()),
        );
    }
    items.sort();
    let digest = items
        .concat()
        .bytes()
        .fold(0u32, |sum, byte| sum.wrapping_mul(31).wrapping_add(byte.into()));
    let protocol =
        fs::read_to_string(Path::new(HARNESS).join("runtime/src/protocol/mod.rs")).unwrap();
    let number = &Regex::new(r#"VERSION.*"\+(\d+)""#).unwrap().captures(&protocol).unwrap()[1];
    assert_eq!((number, digest), ("8", 4061335369), "raise `protocol::VERSION`, and put both here");
}

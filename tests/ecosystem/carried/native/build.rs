//! Builds a shared library and generates a file, both of which an archive must carry.

use std::env::var;
use std::process::Command;

fn main() {
    let out = var("OUT_DIR").unwrap();
    let file = if var("CARGO_CFG_WINDOWS").is_ok() { "answer.dll" } else { "libanswer.so" };
    let mut compiler = Command::new(var("RUSTC_LINKER").unwrap_or("cc".into()));
    compiler.args(["-shared", "-fPIC", "answer.c", "-o", &format!("{out}/{file}")]);
    assert!(compiler.status().unwrap().success());
    std::fs::write(format!("{out}/kernel.txt"), "generated").unwrap();
    println!("cargo::rerun-if-changed=answer.c");
    println!("cargo::rustc-link-search=native={out}");
    println!("cargo::rustc-link-lib=dylib=answer");
    println!("cargo::rustc-env=KERNEL={out}/kernel.txt");
}

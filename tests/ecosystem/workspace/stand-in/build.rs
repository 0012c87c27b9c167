fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-env=FROM_BUILD=script");
    println!("cargo::rustc-link-search={}", std::env::var("OUT_DIR").unwrap());
}

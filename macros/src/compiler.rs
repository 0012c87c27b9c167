//! What the arguments of the compiler that runs these macros say of the crate. A macro has no other
//! way to learn it. In an IDE there are no such arguments, and each answer is the usual one.

use std::path::Path;
use std::sync::LazyLock;

use proc_macro2::{Ident, Span, TokenStream};
use quote::{ToTokens, quote};

static ARGUMENTS: LazyLock<Vec<String>> = LazyLock::new(|| {
    // Build tools put long lists into a file, an argument on each line.
    let unfold = |word: String| match word.strip_prefix('@').map(std::fs::read_to_string) {
        Some(Ok(text)) => text.lines().map(str::to_owned).collect(),
        _ => vec![word],
    };
    std::env::args_os().flat_map(|word| unfold(word.to_string_lossy().into())).collect()
});

fn has(flag: &str) -> bool {
    ARGUMENTS.iter().any(|word| word == flag)
}

fn values(flag: &str) -> impl Iterator<Item = &'static str> {
    ARGUMENTS
        .windows(2)
        .filter_map(move |pair| match pair[0] == flag {
            true => Some(&*pair[1]),
            false => pair[1].strip_prefix(flag).map(|value| value.trim_start_matches('=')),
        })
        .filter(|value| !value.is_empty())
}

/// The name and the file of each direct dependency.
fn dependencies() -> impl Iterator<Item = (&'static str, &'static Path)> {
    values("--extern").filter_map(|value| {
        let (options_and_name, file) = value.split_once('=')?;
        Some((options_and_name.rsplit(':').next()?, Path::new(file)))
    })
}

/// What gets the functions under the built-in `#[test]`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Harness {
    /// Nothing: the compiler deletes them.
    Off,
    Libtest,
    /// A dependency named `test`, which should be hwtest-libtest.
    StandIn,
}

pub(crate) static HARNESS: LazyLock<Harness> = LazyLock::new(|| match has("--test") {
    false => Harness::Off,
    true if dependencies().any(|(name, _)| name == "test") => Harness::StandIn,
    true => Harness::Libtest,
});

/// What the crate calls hwtest, which Cargo.toml may rename.
pub(crate) static CRATE_NAME: LazyLock<&str> = LazyLock::new(|| {
    let is_ours = |file: &Path| {
        let stem = file.file_stem().unwrap_or_default().to_string_lossy();
        stem.split('-').next() == Some("libhwtest")
    };
    let names = dependencies().filter(|(_, file)| is_ours(file)).map(|(name, _)| name);
    names.min_by_key(|&name| name != "hwtest").unwrap_or("hwtest")
});

/// In `quote!`, `#HWTEST` is the path of the library.
pub(crate) const HWTEST: CratePath = CratePath;

pub(crate) struct CratePath;

impl ToTokens for CratePath {
    fn to_tokens(&self, tokens: &mut TokenStream) {
        let name = Ident::new(&CRATE_NAME, Span::call_site());
        tokens.extend(quote!(::#name));
    }
}

pub(crate) fn crate_being_compiled() -> Option<&'static str> {
    values("--crate-name").next()
}

pub(crate) fn edition() -> u32 {
    // Without the flag rustc takes 2015, and an IDE has no flags at all.
    let unnamed = if has("--crate-name") { 2015 } else { 2024 };
    values("--edition").find_map(|year| year.parse().ok()).unwrap_or(unnamed)
}

pub(crate) fn cfg_options() -> Option<Vec<&'static str>> {
    has("--crate-name").then(|| values("--cfg").collect())
}

pub(crate) fn sanitizer_fails_exit() -> bool {
    let lists = values("-Z").filter_map(|option| option.strip_prefix("sanitizer="));
    lists.flat_map(|list| list.split(',')).any(|name| matches!(name, "address" | "leak" | "thread"))
}

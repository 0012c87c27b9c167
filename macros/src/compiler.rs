//! Reads rustc's command line to learn how the crate is being compiled. A procedural macro has no
//! other way to find out. In an IDE there is no such command line, and each function returns the
//! most common answer.

use std::path::Path;
use std::sync::LazyLock;

use proc_macro2::{Ident, Span, TokenStream};
use quote::{ToTokens, quote};

static ARGUMENTS: LazyLock<Vec<String>> = LazyLock::new(|| {
    // Build tools pass long command lines as `@file`, with one argument per line.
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

/// Returns the name and library file of each direct dependency.
fn dependencies() -> impl Iterator<Item = (&'static str, &'static Path)> {
    values("--extern").filter_map(|value| {
        let (options_and_name, file) = value.split_once('=')?;
        Some((options_and_name.rsplit(':').next()?, Path::new(file)))
    })
}

/// The test harness that receives the functions marked with the built-in `#[test]`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ActiveHarness {
    /// There is no harness, as under `harness = false`. The compiler deletes `#[test]` functions.
    Off,
    Libtest,
    /// A dependency named `test` replaces libtest. It should be `hwtest-libtest`.
    StandIn,
}

pub(crate) static HARNESS: LazyLock<ActiveHarness> = LazyLock::new(|| match has("--test") {
    false => ActiveHarness::Off,
    true if dependencies().any(|(name, _)| name == "test") => ActiveHarness::StandIn,
    true => ActiveHarness::Libtest,
});

/// The name under which the user's crate depends on hwtest. Cargo.toml may rename the dependency.
pub(crate) static CRATE_NAME: LazyLock<&str> = LazyLock::new(|| {
    let is_ours = |file: &Path| {
        let stem = file.file_stem().unwrap_or_default().to_string_lossy();
        stem.split('-').next() == Some("libhwtest")
    };
    let names = dependencies().filter(|(_, file)| is_ours(file)).map(|(name, _)| name);
    names.min_by_key(|&name| name != "hwtest").unwrap_or("hwtest")
});

/// In `quote!`, `#HWTEST` expands to the path of the `hwtest` crate.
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
    // Without `--edition`, rustc uses 2015. An IDE passes no flags at all, so assume 2024 there.
    let unnamed = if has("--crate-name") { 2015 } else { 2024 };
    values("--edition").find_map(|year| year.parse().ok()).unwrap_or(unnamed)
}

/// Returns the `--cfg` options, or `None` in an IDE, where they are unknown.
pub(crate) fn cfg_options() -> Option<Vec<&'static str>> {
    has("--crate-name").then(|| values("--cfg").collect())
}

pub(crate) fn sanitizer_fails_exit() -> bool {
    let lists = values("-Z").filter_map(|option| option.strip_prefix("sanitizer="));
    lists.flat_map(|list| list.split(',')).any(|name| matches!(name, "address" | "leak" | "thread"))
}

//! Finds out which test harness a cargo target uses, since `cargo metadata` does not say.

use cargo_metadata::{Artifact, Target, TargetKind};
use toml_edit::{DocumentMut, Item};

use hwtest_engine::sources::Tokens;
use hwtest_engine::text;

/// Returns the target's kind as Cargo.toml spells it: `lib`, `bin`, `test`, `example` or `bench`.
pub(super) fn kind_of(target: &Target) -> &'static str {
    match target.kind[0] {
        TargetKind::Bin => "bin",
        TargetKind::Test => "test",
        TargetKind::Example => "example",
        TargetKind::Bench => "bench",
        _ => "lib",
    }
}

/// Whether the target uses the default harness, that is, Cargo.toml does not set `harness = false`
/// for it.
pub(super) fn has_harness(manifest: &DocumentMut, target: &Target) -> bool {
    let kind = kind_of(target);
    let Some(item) = manifest.get(kind) else { return true };
    let mut tables = (0..).map_while(|position| item.get(position));
    let is_it = |table: &&Item| table.get("name").and_then(Item::as_str) == Some(&target.name);
    let table = if kind == "lib" { Some(item) } else { tables.find(is_it) };
    table.and_then(|table| table.get("harness")?.as_bool()) != Some(false)
}

/// Whether `source` uses hwtest's `main`, as `hwtest::main` or an imported `main!`. `name` is the
/// package's name for its hwtest dependency, if it is known to have one.
pub(super) fn calls_our_main(source: &str, name: Option<&str>) -> bool {
    let ours = name.unwrap_or("hwtest").replace('-', "_");
    Vec::from_iter(Tokens::new(source)).windows(4).any(|tokens| match *tokens {
        [path, ":", ":", "main"] => path == ours,
        [_, before, "main", "!"] => before != ":" && name.is_some(),
        _ => false,
    })
}

/// Whether rustc has generated the binary's `main`. The harness is then libtest or hwtest-libtest.
pub(super) fn has_rustcs_main(Artifact { manifest_path, target, .. }: &Artifact) -> bool {
    let manifest = text::read(manifest_path.as_ref(), 64).ok().and_then(|text| text.parse().ok());
    manifest.is_some_and(|manifest| has_harness(&manifest, target))
}

//! Keeps two versions of hwtest out of one binary. Each version would have its own registry, so the
//! tests in one of them would silently not run. Both define the symbol below, which makes linking
//! fail instead.

#[unsafe(export_name = "this_binary_has_two_versions_of_hwtest__see_cargo_tree_i_hwtest")]
static ONE_VERSION: u8 = 0;

/// Forces the linker to load the object file with `ONE_VERSION` from every copy of the crate.
#[used]
static KEEP: &u8 = &ONE_VERSION;

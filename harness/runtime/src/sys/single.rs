//! Keeps two versions of hwtest out of one binary. Each would have a registry of its own, and the
//! tests in the other's would be lost. Instead the linker refuses this symbol, which both define.

#[unsafe(export_name = "this_binary_has_two_versions_of_hwtest__see_cargo_tree_i_hwtest")]
static ONE_VERSION: u8 = 0;

/// Makes the linker load the object with that symbol from every copy.
#[used]
static KEEP: &u8 = &ONE_VERSION;

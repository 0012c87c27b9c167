//! Declarative macros that finish the expansion of the attributes. rustc expands these much faster
//! than our procedural macros could produce the same code, because those run unoptimised.

/// Adds a test to the registry. The arguments are its name, file, line, column, types, attributes
/// and body, as in `"add" "tests/ops.rs" 7 4 [] [] Unit(add)`.
#[doc(hidden)]
#[macro_export]
macro_rules! __hwtest_register {
    ($name:literal $file:literal $line:literal $column:literal $types:tt $attrs:tt $kind:ident $body:tt) => {
        $crate::__private::submit! {
            $crate::__private::DeclaredTest {
                path: ::core::concat!(::core::module_path!(), "::", $name),
                types: &$types,
                place: $crate::__private::DeclaredPlace { file: $file, line: $line, column: $column },
                attrs: &$attrs,
                body: $crate::__private::DeclaredBody::$kind $body,
            }
        }
    };
}

/// The body of a test's twin: the dummy `#[test]` function by which rust-analyzer finds the test
/// under `harness = false`. rustc deletes the twin unless the target does run on libtest, and then
/// this reports the mistake.
#[doc(hidden)]
#[macro_export]
macro_rules! __hwtest_twin {
    () => {
        #[cfg(not(rust_analyzer))]
        ::core::compile_error!(
            "hwtest cannot tell which harness this target has; add `harness = false` to it in Cargo.toml"
        );
    };
}

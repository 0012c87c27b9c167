//! The last step of the attributes' expansion. rustc takes it far quicker than our procedural
//! macros could, which run unoptimised.

/// Registers a test: `"add" "tests/ops.rs" 7 4 [] [] Unit(add)`.
#[doc(hidden)]
#[macro_export]
macro_rules! __hwtest_register {
    ($name:literal $file:literal $line:literal $column:literal $types:tt $attrs:tt $kind:ident $body:tt) => {
        $crate::__private::submit! {
            $crate::__private::Test {
                path: ::core::concat!(::core::module_path!(), "::", $name),
                types: &$types,
                place: $crate::__private::Place { file: $file, line: $line, column: $column },
                attrs: &$attrs,
                body: $crate::__private::Body::$kind $body,
            }
        }
    };
}

/// The body of a test's twin, which only libtest would compile.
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

//! The last step of the attributes' expansion. rustc takes it far quicker than our procedural
//! macros could, which run unoptimised.

/// Puts a value into one of the sections.
#[doc(hidden)]
#[macro_export]
macro_rules! __hwtest_register {
    // `"probes" Probe { name: .. }`
    ($section:literal $kind:ident $fields:tt) => {
        const _: () = {
            #[used]
            #[unsafe(link_section = $crate::__hwtest_section!($section))]
            static __HWTEST: $crate::__private::$kind = $crate::__private::$kind $fields;
        };
    };
    // The same for a test, in fewer tokens: `"add" "tests/ops.rs" 7 4 [] [] Unit(add)`
    ($name:literal $file:literal $line:literal $column:literal $types:tt $attrs:tt $kind:ident $body:tt) => {
        $crate::__hwtest_register!("tests" Test {
            path: ::core::concat!(::core::module_path!(), "::", $name),
            types: &$types,
            place: $crate::__private::Place { file: $file, line: $line, column: $column },
            attrs: &$attrs,
            body: $crate::__private::Body::$kind $body,
        });
    };
}

/// The body of a test's twin, which only libtest would compile.
#[doc(hidden)]
#[macro_export]
macro_rules! __hwtest_twin {
    () => {
        #[cfg(not(rust_analyzer))]
        ::core::compile_error!(
            "hwtest replaces the built-in harness; add `harness = false` to this target in Cargo.toml"
        );
    };
}

//! The tokens that put a declaration into the library's registry.
//!
//! Users' crates may be `no_std` and `forbid(unsafe_code)`, so all paths go through `::core` or
//! hwtest, and all tokens keep the macro's span.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote};
use syn::Ident;
use syn::ext::IdentExt;

use crate::compiler::{HARNESS, HWTEST, Harness, crate_being_compiled, edition};

pub(crate) fn register(kind: TokenStream, fields: TokenStream) -> TokenStream {
    quote!(#HWTEST::__private::submit! { #HWTEST::__private::#kind { #fields } })
}

/// Under any other harness, our attributes would be ignored without a word.
pub(crate) fn check_harness() -> syn::Result<TokenStream> {
    match *HARNESS {
        Harness::Off => Ok(TokenStream::new()),
        Harness::StandIn => {
            let test_crate = test_crate();
            Ok(quote!(const _: () = ::test::IS_HWTEST_LIBTEST; #test_crate))
        }
        Harness::Libtest => Err(syn::Error::new(
            Span::call_site(),
            "this target runs on libtest, which knows none of hwtest's attributes; add `hwtest-libtest` \
             to `[dev-dependencies]`, or with `hwtest::main!()` add `harness = false` to this target",
        )),
    }
}

/// rustc's list does not name the package, so a binary that is copied away from it could not know its id. One entry for
/// a crate is enough, and one for each test would slow the build.
fn test_crate() -> Option<TokenStream> {
    static IS_DECLARED: AtomicBool = AtomicBool::new(false);
    let name = crate_being_compiled().filter(|_| !IS_DECLARED.swap(true, Relaxed))?;
    Some(register(quote!(TestCrate), quote!(describe: || #HWTEST::__compiled!(#name))))
}

/// The file, line and column.
pub(crate) fn position(span: Span) -> (String, u32, u32) {
    let span = span.unwrap();
    (span.file(), span.line() as u32, span.column() as u32)
}

pub(crate) fn place(span: Span) -> TokenStream {
    let (file, line, column) = position(span);
    quote!(#HWTEST::__private::Place { file: #file, line: #line, column: #column })
}

pub(crate) fn optional(value: Option<impl ToTokens>) -> TokenStream {
    match value {
        Some(value) => quote!(::core::option::Option::Some(#value)),
        None => quote!(::core::option::Option::None),
    }
}

/// An identifier as it stands in libtest's names: with `r#` only where it is a keyword.
pub(crate) fn spelling(ident: &Ident) -> String {
    let written = ident.to_string();
    let Some(bare) = written.strip_prefix("r#") else { return written };
    let is_keyword = match bare {
        "async" | "await" | "dyn" | "try" => edition() >= 2018,
        "gen" => edition() >= 2024,
        _ => syn::parse2::<Ident>(ident.unraw().into_token_stream()).is_err(),
    };
    if is_keyword { written } else { bare.to_owned() }
}

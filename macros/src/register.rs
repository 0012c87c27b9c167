//! Generates the code that adds a declaration to the runtime's registry.
//!
//! A user's crate may be `no_std` or `forbid(unsafe_code)`. So all generated paths start with
//! `::core` or hwtest, and all tokens keep the macro's span.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote};
use syn::Ident;
use syn::ext::IdentExt;

use crate::compiler::{ActiveHarness, HARNESS, HWTEST, crate_being_compiled, edition};

pub(crate) fn register(kind: TokenStream, fields: TokenStream) -> TokenStream {
    quote!(#HWTEST::__private::submit! { #HWTEST::__private::#kind { #fields } })
}

/// Fails the build if the target runs on a harness other than hwtest, which would silently ignore
/// hwtest's attributes.
pub(crate) fn check_harness() -> syn::Result<TokenStream> {
    match *HARNESS {
        ActiveHarness::Off => Ok(TokenStream::new()),
        ActiveHarness::StandIn => {
            let test_crate = test_crate();
            Ok(quote!(const _: () = ::test::IS_HWTEST_LIBTEST; #test_crate))
        }
        ActiveHarness::Libtest => Err(syn::Error::new(
            Span::call_site(),
            "this target runs on libtest, which knows none of hwtest's attributes; add `hwtest-libtest` \
             to `[dev-dependencies]`, or with `hwtest::main!()` add `harness = false` to this target",
        )),
    }
}

/// Registers the crate's package and target, on the first call only: an entry per test would slow
/// the build.
///
/// rustc's list of tests does not name the package. Without this entry, a binary that was copied
/// out of its package could not know its id.
fn test_crate() -> Option<TokenStream> {
    static IS_DECLARED: AtomicBool = AtomicBool::new(false);
    let name = crate_being_compiled().filter(|_| !IS_DECLARED.swap(true, Relaxed))?;
    Some(register(quote!(TestCrate), quote!(describe: || #HWTEST::__compiled!(#name))))
}

/// Returns the file, line and column at which `span` starts.
pub(crate) fn position(span: Span) -> (String, u32, u32) {
    let span = span.unwrap();
    (span.file(), span.line() as u32, span.column() as u32)
}

pub(crate) fn place(span: Span) -> TokenStream {
    let (file, line, column) = position(span);
    quote!(#HWTEST::__private::DeclaredPlace { file: #file, line: #line, column: #column })
}

pub(crate) fn optional(value: Option<impl ToTokens>) -> TokenStream {
    match value {
        Some(value) => quote!(::core::option::Option::Some(#value)),
        None => quote!(::core::option::Option::None),
    }
}

/// Spells an identifier as libtest does in test names: with `r#` only if it is a keyword.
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

//! The tokens that put a declaration into the library's registry.
//!
//! Users' crates may be `no_std` and `forbid(unsafe_code)`, so all paths go through `::core` or
//! hwtest, and all tokens keep the macro's span.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote};
use syn::Ident;
use syn::ext::IdentExt;

use crate::compiler::{HARNESS, HWTEST, Harness, edition};

pub(crate) fn register(kind: TokenStream, fields: TokenStream) -> TokenStream {
    quote!(#HWTEST::__private::submit! { #HWTEST::__private::#kind { #fields } })
}

/// Under any other harness, our attributes would be ignored without a word.
pub(crate) fn check_harness() -> syn::Result<TokenStream> {
    match *HARNESS {
        Harness::Off => Ok(TokenStream::new()),
        Harness::StandIn => Ok(quote!(
            const _: () = ::test::IS_HWTEST_LIBTEST;
        )),
        Harness::Libtest => Err(syn::Error::new(
            Span::call_site(),
            "this target runs on libtest, which knows none of hwtest's attributes; add `hwtest-libtest` \
             to `[dev-dependencies]`, or with `hwtest::main!()` add `harness = false` to this target",
        )),
    }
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

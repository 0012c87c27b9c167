//! The tokens that put a declaration into the library's registry.
//!
//! Users' crates may be `no_std` and `forbid(unsafe_code)`, so all paths go through `::core` or
//! `::hwtest`, and all tokens keep the macro's span.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote};
use syn::Ident;
use syn::ext::IdentExt;

pub(crate) fn register(kind: TokenStream, fields: TokenStream) -> TokenStream {
    quote!(::hwtest::__private::submit! { ::hwtest::__private::#kind { #fields } })
}

/// The file, line and column.
pub(crate) fn position(span: Span) -> (String, u32, u32) {
    let span = span.unwrap();
    (span.file(), span.line() as u32, span.column() as u32)
}

pub(crate) fn place(span: Span) -> TokenStream {
    let (file, line, column) = position(span);
    quote!(::hwtest::__private::Place { file: #file, line: #line, column: #column })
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
    match written.strip_prefix("r#") {
        Some(bare) if syn::parse2::<Ident>(ident.unraw().into_token_stream()).is_ok() => {
            bare.to_owned()
        }
        _ => written,
    }
}

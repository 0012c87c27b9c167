//! Expands `defaults!`, and attributes on an inline module, into registry entries. The runtime
//! applies them to tests by module path.

use proc_macro2::{Span, TokenStream};
use quote::quote;
use syn::{Error, Ident};

use crate::attribute::{self, AttributeKind, RawAttribute};
use crate::compiler::{ActiveHarness, HARNESS};
use crate::item::{Item, ItemKind};
use crate::register::{check_harness, place, register, spelling};

pub(crate) fn of_module(written: &[RawAttribute], name: &Ident) -> syn::Result<TokenStream> {
    emit(written, path_of(name))
}

pub(crate) fn of_file(input: TokenStream) -> syn::Result<TokenStream> {
    let usage = "`defaults!` takes hwtest's attributes; write `defaults! { #[hw(GENERIC)] }`";
    emit(&RawAttribute::list(input, usage)?, quote!(::core::module_path!()))
}

/// Registers an `Attr` as a default for the item, without making the item a test. The default
/// applies to the item if it is a test, to the tests inside it, and to the tests that other macros
/// generate from it.
pub(crate) fn of_item(attr: TokenStream, item: &Item) -> TokenStream {
    match &item.shape {
        ItemKind::Function(signature) => entry(path_of(&signature.ident), true, &[attr]),
        ItemKind::Module(name) => entry(path_of(name), false, &[attr]),
        ItemKind::Other(_) => TokenStream::new(),
    }
}

fn path_of(name: &Ident) -> TokenStream {
    let name = spelling(name);
    quote!(::core::concat!(::core::module_path!(), "::", #name))
}

fn emit(written: &[RawAttribute], module: TokenStream) -> syn::Result<TokenStream> {
    let per_function =
        |kind: AttributeKind| kind == AttributeKind::Test || kind.allows_special_signature();
    if let Some(misplaced) = written.iter().find(|written| per_function(written.kind)) {
        let name = misplaced.kind.name();
        let or = if matches!(misplaced.kind, AttributeKind::Types | AttributeKind::Params) {
            ", or on an inline module"
        } else {
            ""
        };
        let problem =
            format!("`#[{name}]` cannot be a module's default; put it on each function{or}");
        return Err(Error::new(misplaced.span, problem));
    }
    let (check, entry) = (check_harness()?, entry(module, false, &attribute::emit(written)?));
    Ok(quote!(#check #entry))
}

fn entry(module: TokenStream, is_function: bool, attrs: &[TokenStream]) -> TokenStream {
    let (place, has_harness) = (place(Span::call_site()), *HARNESS != ActiveHarness::Off);
    let fields = quote! {
        module: #module,
        is_function: #is_function,
        has_harness: #has_harness,
        place: #place,
        attrs: &[#(#attrs),*],
    };
    register(quote!(Defaults), fields)
}

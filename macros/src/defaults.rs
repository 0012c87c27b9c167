//! Attributes as defaults for a module. The library matches them to tests by module path.

use proc_macro2::{Span, TokenStream};
use quote::quote;
use syn::{Error, Ident};

use crate::attribute::{self, Kind, Written};
use crate::compiler::{HARNESS, Harness};
use crate::item::{Item, Shape};
use crate::register::{check_harness, place, register, spelling};

pub(crate) fn of_module(written: &[Written], name: &Ident) -> syn::Result<TokenStream> {
    emit(written, path_of(name))
}

pub(crate) fn of_file(input: TokenStream) -> syn::Result<TokenStream> {
    let usage = "`defaults!` takes hwtest's attributes; write `defaults! { #[hw(GENERIC)] }`";
    emit(&Written::list(input, usage)?, quote!(::core::module_path!()))
}

/// Gives an `Attr` to the item if it is a test, and to the tests in it or made of it. It makes no test.
pub(crate) fn of_item(attr: TokenStream, item: &Item) -> TokenStream {
    match &item.shape {
        Shape::Function(signature) => entry(path_of(&signature.ident), true, &[attr]),
        Shape::Module(name) => entry(path_of(name), false, &[attr]),
        Shape::Other(_) => TokenStream::new(),
    }
}

fn path_of(name: &Ident) -> TokenStream {
    let name = spelling(name);
    quote!(::core::concat!(::core::module_path!(), "::", #name))
}

fn emit(written: &[Written], module: TokenStream) -> syn::Result<TokenStream> {
    let per_function = |kind: Kind| kind == Kind::Test || kind.shapes_the_call();
    if let Some(misplaced) = written.iter().find(|written| per_function(written.kind)) {
        let name = misplaced.kind.name();
        let or = if matches!(misplaced.kind, Kind::Types | Kind::Params) {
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
    let (place, has_harness) = (place(Span::call_site()), *HARNESS != Harness::Off);
    let fields = quote! {
        module: #module,
        is_function: #is_function,
        has_harness: #has_harness,
        place: #place,
        attrs: &[#(#attrs),*],
    };
    register(quote!(Defaults), fields)
}

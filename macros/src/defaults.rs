//! Attributes as defaults for a module. The library matches them to tests by module path.

use proc_macro2::{Span, TokenStream};
use quote::quote;
use syn::parse::Parser;
use syn::{Attribute, Error, Ident};

use crate::attribute::{self, Kind, Written};
use crate::register::{place, register, spelling};

pub(crate) fn of_module(written: &[Written], name: &Ident) -> syn::Result<TokenStream> {
    let name = spelling(name);
    emit(written, quote!(::core::concat!(::core::module_path!(), "::", #name)))
}

pub(crate) fn of_file(input: TokenStream) -> syn::Result<TokenStream> {
    let usage = "`defaults!` takes hwtest's attributes; write `defaults! { #[hw(GENERIC)] }`";
    let attributes =
        Attribute::parse_outer.parse2(input).map_err(|error| Error::new(error.span(), usage))?;
    let written = attributes.iter().map(|attribute| match Kind::of(attribute.path()) {
        Some(kind) => Written::read(kind, attribute),
        None => Err(Error::new_spanned(attribute.path(), usage)),
    });
    emit(&written.collect::<syn::Result<Vec<_>>>()?, quote!(::core::module_path!()))
}

fn emit(written: &[Written], module: TokenStream) -> syn::Result<TokenStream> {
    let per_function =
        |kind| matches!(kind, Kind::Test | Kind::Trials | Kind::Params | Kind::Types);
    if let Some(misplaced) = written.iter().find(|written| per_function(written.kind)) {
        let name = misplaced.kind.name();
        let problem = format!("`#[{name}]` cannot be a module's default; put it on each function");
        return Err(Error::new(misplaced.span, problem));
    }
    let attrs = attribute::emit(written)?;
    let place = place(Span::call_site());
    let fields = quote!(module: #module, place: #place, attrs: &[#(#attrs),*]);
    Ok(register(quote!(Defaults), fields))
}

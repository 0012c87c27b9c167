//! Functions that are not tests: probes, and a run's set-up and teardown.

use proc_macro2::{Span, TokenStream};
use quote::quote;
use syn::ext::IdentExt;
use syn::{Error, ReturnType, Signature};

use crate::compiler::HWTEST;
use crate::item::{Item, Shape};
use crate::register::{place, register};

pub(crate) fn probe(arguments: TokenStream, item: &Item) -> syn::Result<TokenStream> {
    let usage = "`#[probe] fn papi() -> bool`";
    let signature = plain_function(arguments, item, usage)?;
    let (function, name) = (&signature.ident, signature.ident.unraw().to_string());
    let ReturnType::Type(_, returned) = &signature.output else {
        return Err(Error::new(
            function.span(),
            format!("a probe returns its fact; write {usage}"),
        ));
    };
    let place = place(function.span());
    let fields = quote! {
        name: #name,
        place: #place,
        kind: <#returned as #HWTEST::__private::ProbeValue>::KIND,
        run: || #HWTEST::__private::ProbeValue::into_fact(#function()),
    };
    Ok(register(quote!(Probe), fields))
}

pub(crate) fn setup(arguments: TokenStream, item: &Item) -> syn::Result<TokenStream> {
    let signature = plain_function(arguments, item, "`#[run_setup] fn start()`")?;
    Ok(hook(quote!(Setup), signature))
}

pub(crate) fn teardown(arguments: TokenStream, item: &Item) -> syn::Result<TokenStream> {
    let signature = plain_function(arguments, item, "`#[run_teardown] fn stop()`")?;
    Ok(hook(quote!(Teardown), signature))
}

fn hook(stage: TokenStream, signature: &Signature) -> TokenStream {
    let (function, name) = (&signature.ident, signature.ident.to_string());
    let place = place(function.span());
    let fields = quote! {
        stage: #HWTEST::__private::Stage::#stage,
        name: #name,
        place: #place,
        run: || #HWTEST::__private::HookValue::into_exports(#function()),
    };
    register(quote!(Hook), fields)
}

fn plain_function<'a>(
    arguments: TokenStream,
    item: &'a Item,
    usage: &str,
) -> syn::Result<&'a Signature> {
    let refuse = |span, problem| Err(Error::new(span, format!("{problem}; write {usage}")));
    if let Some(argument) = arguments.into_iter().next() {
        return refuse(argument.span(), "this attribute takes no arguments");
    }
    let Shape::Function(signature) = &item.shape else {
        return refuse(Span::call_site(), "this attribute goes on a function");
    };
    if signature.asyncness.is_some()
        || !signature.inputs.is_empty()
        || !signature.generics.params.is_empty()
    {
        return refuse(signature.ident.span(), "expected no `async`, arguments or generics");
    }
    Ok(signature)
}

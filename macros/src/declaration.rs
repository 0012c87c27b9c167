//! Expands the attributes for functions that are not tests: probes, providers and hooks.

use proc_macro2::{Span, TokenStream};
use quote::quote;
use syn::ext::IdentExt;
use syn::{Error, ReturnType, Signature};

use crate::compiler::{ActiveHarness, HARNESS, HWTEST};
use crate::item::{Item, ItemKind};
use crate::register::{check_harness, place, register};

pub(crate) fn probe(arguments: TokenStream, item: &Item) -> syn::Result<TokenStream> {
    let usage = "`#[probe] fn papi() -> bool`";
    let signature = plain_function(arguments, item, usage)?;
    let (function, name) = (&signature.ident, signature.ident.unraw().to_string());
    let ReturnType::Type(_, returned) = &signature.output else {
        return Err(Error::new(
            function.span(),
            format!("a probe must return the value of its fact; write {usage}"),
        ));
    };
    let place = place(function.span());
    let fields = quote! {
        name: #name,
        place: #place,
        kind: <#returned as #HWTEST::__private::ProbeValue>::KIND,
        run: || #HWTEST::__private::ProbeValue::into_fact(#function()),
    };
    Ok(register(quote!(DeclaredProbe), fields))
}

pub(crate) fn provider(arguments: TokenStream, item: &Item) -> syn::Result<TokenStream> {
    let function =
        &plain_function(arguments, item, "`#[provider] fn adapters() -> Vec<Device>`")?.ident;
    let (name, place) = (function.unraw().to_string(), place(function.span()));
    let run = quote!(|| #HWTEST::__private::ProviderValue::into_devices(#function()));
    Ok(register(quote!(DeclaredProvider), quote!(name: #name, place: #place, run: #run)))
}

pub(crate) fn around_each(arguments: TokenStream, item: &Item) -> syn::Result<TokenStream> {
    let usage = "`#[around_each] fn check(test: impl FnOnce())`";
    let Signature { ident, asyncness, inputs, output, .. } = function(arguments, item, usage)?;
    if asyncness.is_some() || inputs.len() != 1 || !matches!(output, ReturnType::Default) {
        let problem =
            format!("expected one argument, and no `async` or return type; write {usage}");
        return Err(Error::new(ident.span(), problem));
    }
    let (name, place, has_harness) =
        (ident.to_string(), place(ident.span()), *HARNESS != ActiveHarness::Off);
    let test = syn::Ident::new("test", Span::mixed_site());
    let fields = quote! {
        name: #name,
        module: ::core::module_path!(),
        has_harness: #has_harness,
        place: #place,
        run: |#test| #ident(#test),
    };
    let (check, entry) = (check_harness()?, register(quote!(Around), fields));
    Ok(quote!(#check #entry))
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
    register(quote!(DeclaredHook), fields)
}

/// Returns the item's signature, after checking that the item is a function and that the attribute
/// has no arguments.
fn function<'a>(arguments: TokenStream, item: &'a Item, usage: &str) -> syn::Result<&'a Signature> {
    let refuse = |span, problem| Err(Error::new(span, format!("{problem}; write {usage}")));
    if let Some(argument) = arguments.into_iter().next() {
        return refuse(argument.span(), "this attribute takes no arguments");
    }
    let ItemKind::Function(signature) = &item.shape else {
        return refuse(Span::call_site(), "this attribute goes on a function");
    };
    Ok(signature)
}

/// Like [`function`], but also rejects `async`, parameters and generics.
fn plain_function<'a>(
    arguments: TokenStream,
    item: &'a Item,
    usage: &str,
) -> syn::Result<&'a Signature> {
    let signature = function(arguments, item, usage)?;
    if signature.asyncness.is_some()
        || !signature.inputs.is_empty()
        || !signature.generics.params.is_empty()
    {
        let problem = format!("expected no `async`, arguments or generics; write {usage}");
        return Err(Error::new(signature.ident.span(), problem));
    }
    Ok(signature)
}

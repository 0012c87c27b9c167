//! A stack of attributes on one item, ours among others'. One of ours must come to see all of them,
//! and the plain function that other crates' test macros leave.

use proc_macro2::TokenStream;
use quote::quote;
use syn::{Attribute, Ident};

use crate::attribute::{Kind, Written};
use crate::compiler::{HARNESS, HWTEST, Harness};
use crate::item::{Item, Shape, is_named};

/// Moves the invoked attribute to the end of the stack, if others must expand first. Says whether it did.
pub(crate) fn postpone(invoked: &Written, item: &mut Item) -> bool {
    let must_wait = match *HARNESS {
        Harness::Off => has_test_macro(item),
        Harness::StandIn | Harness::Libtest => has_other_macro(invoked, item),
    };
    if !must_wait {
        return false;
    }
    let (name, arguments) = (Ident::new(invoked.kind.name(), invoked.span), &invoked.arguments);
    let call = if arguments.is_empty() { quote!(#name) } else { quote!(#name(#arguments)) };
    if *HARNESS == Harness::Off {
        disguise_for_test_case(item);
        item.attributes.push(syn::parse_quote!(#[#HWTEST::#call]));
    } else {
        // In the form that old parsers take, as ntest refuses any other.
        item.attributes.push(syn::parse_quote!(#[#HWTEST::__private::postponed(#call)]));
    }
    true
}

/// Without a harness we wait only for the macros that are known to let us see their functions before
/// the built-in `#[test]` does, which would delete them.
fn has_test_macro(item: &Item) -> bool {
    let makes_tests = |attribute: &Attribute| {
        let named = ["test", "rstest", "test_case", "test_matrix", "synchronous"];
        named.iter().any(|name| is_named(attribute, name)) && Kind::of(attribute.path()).is_none()
    };
    matches!(item.shape, Shape::Function(_)) && item.attributes.iter().any(makes_tests)
}

/// With a harness nothing is deleted, so we also wait for what looks like ours. Then the compiler says
/// whose `#[test]` or `#[timeout]` it is, and sees each import used.
fn has_other_macro(invoked: &Written, item: &mut Item) -> bool {
    let kind = |attribute: &Attribute| Kind::of(attribute.path());
    if invoked.kind.shapes_the_call()
        || item.attributes.iter().filter_map(kind).any(Kind::shapes_the_call)
    {
        item.attributes.retain(|attribute| kind(attribute) != Some(Kind::Test));
    }
    let may_make_tests = |attribute: &Attribute| {
        let path = attribute.path().segments.iter().map(|segment| segment.ident.to_string());
        path.last().is_some_and(|name| name.contains("test") || name == "quickcheck")
    };
    let is_async =
        matches!(&item.shape, Shape::Function(signature) if signature.asyncness.is_some());
    is_async
        || item
            .attributes
            .iter()
            .any(|it| kind(it).is_some() || is_postponed(it) || may_make_tests(it))
}

fn is_postponed(attribute: &Attribute) -> bool {
    attribute.path().segments.len() == 3 && is_named(attribute, "postponed")
}

pub(crate) fn unpack(postponed: TokenStream) -> syn::Result<Vec<Written>> {
    Written::list(quote!(#[#postponed]), "another macro has changed this attribute of hwtest")
}

/// Takes our other attributes off the item, so that a stack registers it once.
pub(crate) fn gather(mut written: Vec<Written>, item: &mut Item) -> syn::Result<Vec<Written>> {
    let is_ours = |it: &mut Attribute| is_postponed(it) || Kind::of_attribute(it).is_some();
    for attribute in Vec::from_iter(item.attributes.extract_if(.., is_ours)) {
        match Kind::of(attribute.path()) {
            Some(kind) => written.push(Written::read(kind, &attribute)?),
            None => written.extend(unpack(attribute.meta.require_list()?.tokens.clone())?),
        }
    }
    Ok(written)
}

/// test_case puts the built-in `#[test]` first on the functions that it makes, so the compiler drops
/// them before we see them; unless they are `async`. So they are, until [`synchronous`] undoes it.
fn disguise_for_test_case(item: &mut Item) {
    let is_case = |a: &Attribute| is_named(a, "test_case") || is_named(a, "test_matrix");
    if let Some(last) = item.attributes.iter().rposition(is_case)
        && matches!(&item.shape, Shape::Function(signature) if signature.asyncness.is_none())
    {
        item.set_async(true);
        item.attributes.insert(last + 1, syn::parse_quote!(#[#HWTEST::__private::synchronous]));
    }
}

pub(crate) fn synchronous(item: &mut Item) {
    item.set_async(false);
    item.wrap_body(|body| quote!(#HWTEST::__private::at_once(async #body)));
}

//! Orders the expansion when an item has several attributes, from hwtest and from other crates.
//!
//! One invocation of our macro must see all of hwtest's attributes, so that the test is registered
//! once. It must also run after other crates' test macros, such as `#[tokio::test]`, to see the
//! plain function that they produce.

use proc_macro2::TokenStream;
use quote::quote;
use syn::{Attribute, Ident};

use crate::attribute::{AttributeKind, RawAttribute};
use crate::compiler::{ActiveHarness, HARNESS, HWTEST};
use crate::item::{Item, ItemKind, is_named};

/// Moves the invoked attribute below the item's other attributes if some of those must expand
/// first. Returns whether it was moved.
pub(crate) fn postpone(invoked: &RawAttribute, item: &mut Item) -> bool {
    let must_wait = match *HARNESS {
        ActiveHarness::Off => has_test_macro(item),
        ActiveHarness::StandIn | ActiveHarness::Libtest => has_other_macro(invoked, item),
    };
    if !must_wait {
        return false;
    }
    let (name, arguments) = (Ident::new(invoked.kind.name(), invoked.span), &invoked.arguments);
    let call = if arguments.is_empty() { quote!(#name) } else { quote!(#name(#arguments)) };
    if *HARNESS == ActiveHarness::Off {
        disguise_for_test_case(item);
        item.attributes.push(syn::parse_quote!(#[#HWTEST::#call]));
    } else {
        // Use only the syntax that old attribute parsers accept, because ntest rejects any other.
        item.attributes.push(syn::parse_quote!(#[#HWTEST::__private::postponed(#call)]));
    }
    true
}

/// Whether to postpone when there is no harness, and the built-in `#[test]` deletes functions. We
/// wait only for macros that are known to let us see their functions before that happens.
fn has_test_macro(item: &Item) -> bool {
    let makes_tests = |attribute: &Attribute| {
        let named = ["test", "rstest", "test_case", "test_matrix", "synchronous"];
        named.iter().any(|name| is_named(attribute, name))
            && AttributeKind::of(attribute.path()).is_none()
    };
    matches!(item.shape, ItemKind::Function(_)) && item.attributes.iter().any(makes_tests)
}

/// Whether to postpone when there is a harness. No function is deleted then, so we also wait for
/// attributes that look like hwtest's. The compiler then resolves which crate a `#[test]` or
/// `#[timeout]` is from, and counts each import as used.
///
/// Also removes `#[test]` from a function whose signature the built-in attribute would reject.
fn has_other_macro(invoked: &RawAttribute, item: &mut Item) -> bool {
    let kind = |attribute: &Attribute| AttributeKind::of(attribute.path());
    if invoked.kind.allows_special_signature()
        || item.attributes.iter().filter_map(kind).any(AttributeKind::allows_special_signature)
    {
        item.attributes.retain(|attribute| kind(attribute) != Some(AttributeKind::Test));
    }
    let may_make_tests = |attribute: &Attribute| {
        let path = attribute.path().segments.iter().map(|segment| segment.ident.to_string());
        path.last().is_some_and(|name| name.contains("test") || name == "quickcheck")
    };
    let is_async =
        matches!(&item.shape, ItemKind::Function(signature) if signature.asyncness.is_some());
    is_async
        || item
            .attributes
            .iter()
            .any(|it| kind(it).is_some() || is_postponed(it) || may_make_tests(it))
}

fn is_postponed(attribute: &Attribute) -> bool {
    attribute.path().segments.len() == 3 && is_named(attribute, "postponed")
}

/// Parses the attribute inside `#[postponed(..)]`.
pub(crate) fn unpack(postponed: TokenStream) -> syn::Result<Vec<RawAttribute>> {
    RawAttribute::list(quote!(#[#postponed]), "another macro has changed this attribute of hwtest")
}

/// Moves hwtest's remaining attributes from the item into `written`, so that the item is registered
/// only once.
pub(crate) fn gather(
    mut written: Vec<RawAttribute>,
    item: &mut Item,
) -> syn::Result<Vec<RawAttribute>> {
    let is_ours =
        |it: &mut Attribute| is_postponed(it) || AttributeKind::of_attribute(it).is_some();
    for attribute in Vec::from_iter(item.attributes.extract_if(.., is_ours)) {
        match AttributeKind::of(attribute.path()) {
            Some(kind) => written.push(RawAttribute::read(kind, &attribute)?),
            None => written.extend(unpack(attribute.meta.require_list()?.tokens.clone())?),
        }
    }
    Ok(written)
}

/// Temporarily makes a `#[test_case]` function `async`, until [`synchronous`] undoes it.
///
/// test_case puts the built-in `#[test]` first on the functions that it generates, so without a
/// harness the compiler deletes them before we see them. It does not do so for `async` functions.
fn disguise_for_test_case(item: &mut Item) {
    let is_case = |a: &Attribute| is_named(a, "test_case") || is_named(a, "test_matrix");
    if let Some(last) = item.attributes.iter().rposition(is_case)
        && matches!(&item.shape, ItemKind::Function(signature) if signature.asyncness.is_none())
    {
        item.set_async(true);
        item.attributes.insert(last + 1, syn::parse_quote!(#[#HWTEST::__private::synchronous]));
    }
}

pub(crate) fn synchronous(item: &mut Item) {
    item.set_async(false);
    item.wrap_body(|body| quote!(#HWTEST::__private::at_once(async #body)));
}

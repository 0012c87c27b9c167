//! Other crates' attributes on our tests.

use proc_macro2::{Span, TokenStream, TokenTree};
use quote::quote;
use syn::{Attribute, Ident, LitStr, Meta};

use crate::arguments::Usage;
use crate::attribute::{Kind, Written};
use crate::item::{Item, Shape, is_named};

/// Moves the invoked attribute below another crate's test macro (`#[tokio::test]`, `#[rstest]`), so
/// that it sees the plain functions which that macro makes. Says whether it did.
pub(crate) fn postpone(invoked: &Written, item: &mut Item) -> bool {
    let makes_tests = |attribute: &Attribute| {
        let named = ["test", "rstest", "test_case", "test_matrix", "synchronous"];
        named.iter().any(|name| is_named(attribute, name)) && Kind::of(attribute.path()).is_none()
    };
    if !matches!(item.shape, Shape::Function(_)) || !item.attributes.iter().any(makes_tests) {
        return false;
    }
    disguise_for_test_case(item);
    let name = Ident::new(invoked.kind.name(), Span::call_site());
    let arguments = &invoked.arguments;
    item.attributes.push(if arguments.is_empty() {
        syn::parse_quote!(#[::hwtest::#name])
    } else {
        syn::parse_quote!(#[::hwtest::#name(#arguments)])
    });
    true
}

/// test_case puts the built-in `#[test]` first on the functions that it makes, so the compiler drops
/// them before we see them; unless they are `async`. So they are, until [`synchronous`] undoes it.
fn disguise_for_test_case(item: &mut Item) {
    let is_case = |a: &Attribute| is_named(a, "test_case") || is_named(a, "test_matrix");
    if let Some(last) = item.attributes.iter().rposition(is_case)
        && matches!(&item.shape, Shape::Function(signature) if signature.asyncness.is_none())
    {
        item.set_async(true);
        item.attributes.insert(last + 1, syn::parse_quote!(#[::hwtest::__private::synchronous]));
    }
}

pub(crate) fn synchronous(item: &mut Item) {
    item.set_async(false);
    item.wrap_body(|body| quote!(::hwtest::__private::at_once(async #body)));
}

/// serial_test's lock lives in one process, so it would not hold between workers: take one of ours.
pub(crate) fn serial_locks(item: &Item) -> Option<TokenStream> {
    let mut keys = match item.attributes.iter().find(|attribute| is_named(attribute, "serial")) {
        Some(Attribute { meta: Meta::List(list), .. }) => serial_keys(list.tokens.clone()),
        Some(_) => Vec::new(),
        None => expanded_serial_keys(&item.statements())?,
    };
    if keys.is_empty() {
        keys.push(String::new());
    }
    let locks = keys.iter().map(|key| format!("serial {key}").trim_end().to_owned());
    Some(quote!(Locks(&[#(#locks),*])))
}

/// The bare words of `#[serial(a, b, option = value)]`.
fn serial_keys(arguments: TokenStream) -> Vec<String> {
    let text = arguments.to_string();
    let keys = text.split(',').map(str::trim).filter(|key| !key.is_empty() && !key.contains('='));
    keys.map(str::to_owned).collect()
}

/// A `#[serial]` above ours has already made the body `serial_test::local_serial_core(vec![..], ..)`.
fn expanded_serial_keys(body: &[TokenTree]) -> Option<Vec<String>> {
    let is_core = |word: &Ident| word.to_string().starts_with("local_serial_core");
    let call = body.windows(2).find_map(|pair| match pair {
        [TokenTree::Ident(word), TokenTree::Group(call)] if is_core(word) => Some(call),
        _ => None,
    })?;
    let keys = call.stream().into_iter().find_map(|tree| match tree {
        TokenTree::Group(keys) => Usage("").list::<LitStr>(keys.stream()).ok(),
        _ => None,
    })?;
    Some(keys.iter().map(LitStr::value).collect())
}

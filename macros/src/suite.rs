//! Expands `#[types]` and `#[params]` on a module, by copying the values to each test in the module
//! that has a matching generic parameter or argument.

use proc_macro2::{Delimiter, TokenStream, TokenTree};
use quote::ToTokens;
use syn::{Attribute, Error, Ident};

use crate::attribute::{AttributeKind, RawAttribute};
use crate::cases::{self, RawAxis};
use crate::compiler::HWTEST;
use crate::item::{Item, ItemKind};

/// Removes `#[types]` and `#[params]` from `written`, and copies their axes to the module's tests.
/// An axis that no test uses is an error.
pub(crate) fn pass_down(written: &mut Vec<RawAttribute>, module: &mut Item) -> syn::Result<()> {
    let mut axes = Vec::new();
    for attribute in
        written.extract_if(.., |it| matches!(it.kind, AttributeKind::Types | AttributeKind::Params))
    {
        axes.extend(cases::raw_axes(&attribute)?);
    }
    let mut used = Vec::new();
    if !axes.is_empty() {
        add_axes_to_module(module, &Vec::from_iter(&axes), &mut used);
    }
    match axes.iter().find(|axis| !used.contains(&axis.name)) {
        Some(RawAxis { name, .. }) => Err(Error::new(
            name.span(),
            format!(
                "no test in this module uses these values for `{name}`; remove them, or add `{name}` to a test's signature"
            ),
        )),
        None => Ok(()),
    }
}

/// Rewrites the body of `module` to add the axes to its tests, and records in `used` which axes
/// were added.
fn add_axes_to_module(module: &mut Item, axes: &[&RawAxis], used: &mut Vec<Ident>) {
    let trees = module.statements();
    // An inner attribute is three token trees: `#`, `!` and a bracketed group.
    let is_inner = |three: &&[TokenTree]| matches!(three, [_, TokenTree::Punct(bang), TokenTree::Group(it)] if bang.as_char() == '!' && it.delimiter() == Delimiter::Bracket);
    let (inner, items) = trees.split_at(3 * trees.chunks(3).take_while(is_inner).count());
    let mut body = TokenStream::from_iter(inner.iter().cloned());
    for tokens in
        items.split_inclusive(ends_item).map(|trees| TokenStream::from_iter(trees.iter().cloned()))
    {
        match Item::parse(tokens.clone()).ok().and_then(|item| add_axes_to_item(item, axes, used)) {
            Some(item) => item.to_tokens(&mut body),
            None => body.extend(tokens),
        }
    }
    module.wrap_body(|_| body);
}

/// Whether `tree` can be the last token of an item. This may also split an item that is neither a
/// function nor a module, which is harmless because such fragments are emitted unchanged.
fn ends_item(tree: &TokenTree) -> bool {
    match tree {
        TokenTree::Punct(punct) => punct.as_char() == ';',
        TokenTree::Group(group) if group.delimiter() == Delimiter::None => {
            group.stream().into_iter().last().is_some_and(|last| ends_item(&last))
        }
        TokenTree::Group(group) => group.delimiter() == Delimiter::Brace,
        _ => false,
    }
}

/// Adds the matching axes to a test function, or recurses into a module. Returns `None` for any
/// other item, which stays unchanged.
fn add_axes_to_item(mut item: Item, axes: &[&RawAxis], used: &mut Vec<Ident>) -> Option<Item> {
    // The item's own values override those of the enclosing module.
    let ours = item
        .attributes
        .iter()
        .filter_map(|it| RawAttribute::read(AttributeKind::of_attribute(it)?, it).ok());
    let own = Vec::from_iter(ours.flat_map(|it| cases::raw_axes(&it).unwrap_or_default()));
    let mut axes = Vec::from_iter(
        axes.iter().copied().filter(|axis| own.iter().all(|it| it.name != axis.name)),
    );
    match item.shape.clone() {
        ItemKind::Module(_) if !item.statements().is_empty() => {
            add_axes_to_module(&mut item, &axes, used)
        }
        ItemKind::Function(signature) if item.attributes.iter().any(makes_a_test) => {
            axes.retain(|axis| cases::has_parameter(&signature, axis));
            for RawAxis { kind, name, values } in axes {
                let attribute = Ident::new(kind.name(), name.span());
                item.attributes
                    .insert(0, syn::parse_quote!(#[#HWTEST::#attribute(#name = #values)]));
                used.push(name.clone());
            }
        }
        _ => return None,
    }
    Some(item)
}

fn makes_a_test(attribute: &Attribute) -> bool {
    AttributeKind::of_attribute(attribute).is_some() || crate::item::is_named(attribute, "test")
}

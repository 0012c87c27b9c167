//! `#[types]` and `#[params]` on a module: each test in it gets the values for its own generics and arguments.

use proc_macro2::{Delimiter, TokenStream, TokenTree};
use quote::ToTokens;
use syn::{Attribute, Error, Ident};

use crate::attribute::{Kind, Written};
use crate::cases::{self, Named};
use crate::compiler::HWTEST;
use crate::item::{Item, Shape};

/// Takes those attributes out of `written`.
pub(crate) fn pass_down(written: &mut Vec<Written>, module: &mut Item) -> syn::Result<()> {
    let mut axes = Vec::new();
    for attribute in written.extract_if(.., |it| matches!(it.kind, Kind::Types | Kind::Params)) {
        axes.extend(cases::named(&attribute)?);
    }
    let mut used = Vec::new();
    if !axes.is_empty() {
        within(module, &Vec::from_iter(&axes), &mut used);
    }
    match axes.iter().find(|axis| !used.contains(&axis.name)) {
        Some(Named { name, .. }) => Err(Error::new(
            name.span(),
            format!("no test in this module takes its `{name}` from here"),
        )),
        None => Ok(()),
    }
}

fn within(module: &mut Item, axes: &[&Named], used: &mut Vec<Ident>) {
    let trees = module.statements();
    // Inner attributes are `#`, `!` and a group each.
    let is_inner = |three: &&[TokenTree]| matches!(three, [_, TokenTree::Punct(bang), TokenTree::Group(it)] if bang.as_char() == '!' && it.delimiter() == Delimiter::Bracket);
    let (inner, items) = trees.split_at(3 * trees.chunks(3).take_while(is_inner).count());
    let mut body = TokenStream::from_iter(inner.iter().cloned());
    for tokens in
        items.split_inclusive(ends_item).map(|trees| TokenStream::from_iter(trees.iter().cloned()))
    {
        match Item::parse(tokens.clone()).ok().and_then(|item| give(item, axes, used)) {
            Some(item) => item.to_tokens(&mut body),
            None => body.extend(tokens),
        }
    }
    module.wrap_body(|_| body);
}

/// It may also end a part of an item that is neither a function nor a module, and such parts stay as they are.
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

/// Gives `None` for an item that is to stay as it is.
fn give(mut item: Item, axes: &[&Named], used: &mut Vec<Ident>) -> Option<Item> {
    // The nearest values win.
    let ours =
        item.attributes.iter().filter_map(|it| Written::read(Kind::of_attribute(it)?, it).ok());
    let own = Vec::from_iter(ours.flat_map(|it| cases::named(&it).unwrap_or_default()));
    let mut axes = Vec::from_iter(
        axes.iter().copied().filter(|axis| own.iter().all(|it| it.name != axis.name)),
    );
    match item.shape.clone() {
        Shape::Module(_) if !item.statements().is_empty() => within(&mut item, &axes, used),
        Shape::Function(signature) if item.attributes.iter().any(makes_a_test) => {
            axes.retain(|axis| cases::takes(&signature, axis));
            for Named { kind, name, values } in axes {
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
    Kind::of_attribute(attribute).is_some() || crate::item::is_named(attribute, "test")
}

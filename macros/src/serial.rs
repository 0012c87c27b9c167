//! serial_test's `#[serial]` and `#[parallel]`. Its locks live in one process, so they would not hold
//! between workers: the test takes ours as well.

use proc_macro2::{TokenStream, TokenTree};
use quote::{format_ident, quote};
use syn::{LitStr, Meta};

use crate::arguments::Usage;
use crate::compiler::HWTEST;
use crate::defaults;
use crate::item::{Item, is_named};

#[derive(Clone, Copy)]
pub(crate) enum Mode {
    Serial,
    Parallel,
}

impl Mode {
    const ALL: [Self; 2] = [Self::Serial, Self::Parallel];

    fn name(self) -> &'static str {
        match self {
            Self::Serial => "serial",
            Self::Parallel => "parallel",
        }
    }

    fn locks(self, mut keys: Vec<String>, item: &Item) -> TokenStream {
        if keys.is_empty() {
            keys.push(String::new());
        }
        let names = keys.iter().map(|key| format!("serial {key}").trim_end().to_owned());
        let variant = match self {
            Self::Serial => quote!(Locks),
            Self::Parallel => quote!(SharedLocks),
        };
        defaults::of_item(quote!(#HWTEST::__private::Attr::#variant(&[#(#names),*])), item)
    }
}

/// The attribute of hwtest-serial-test, which passes the item on to the original.
pub(crate) fn stand_in(mode: Mode, arguments: TokenStream, item: &mut Item) -> TokenStream {
    let name = format_ident!("{}", mode.name());
    item.attributes.insert(0, syn::parse_quote!(#[::serial_test::__original::#name(#arguments)]));
    mode.locks(keys(arguments), item)
}

/// The locks for the original attribute, where it shares an item with one of ours.
pub(crate) fn beside_ours(item: &Item) -> Option<TokenStream> {
    let written = Mode::ALL.into_iter().find_map(|mode| {
        match &item.attributes.iter().find(|attribute| is_named(attribute, mode.name()))?.meta {
            Meta::List(list) => Some((mode, keys(list.tokens.clone()))),
            _ => Some((mode, Vec::new())),
        }
    });
    let (mode, keys) = written.or_else(|| expanded(&item.statements()))?;
    Some(mode.locks(keys, item))
}

/// The bare words of `#[serial(a, b, option = value)]`.
fn keys(arguments: TokenStream) -> Vec<String> {
    let text = arguments.to_string();
    let keys = text.split(',').map(str::trim).filter(|key| !key.is_empty() && !key.contains('='));
    keys.map(str::to_owned).collect()
}

/// A `#[serial]` above ours has already made the body `serial_test::local_serial_core(vec![..], ..)`.
fn expanded(body: &[TokenTree]) -> Option<(Mode, Vec<String>)> {
    let (mode, call) = body.windows(2).find_map(|pair| {
        let [TokenTree::Ident(word), TokenTree::Group(call)] = pair else { return None };
        let word = word.to_string();
        let (name, _) =
            word.strip_prefix("local_")?.trim_start_matches("async_").split_once("_core")?;
        Some((Mode::ALL.into_iter().find(|mode| mode.name() == name)?, call))
    })?;
    let keys = call.stream().into_iter().find_map(|tree| match tree {
        TokenTree::Group(keys) => Usage("").list::<LitStr>(keys.stream()).ok(),
        _ => None,
    })?;
    Some((mode, keys.iter().map(LitStr::value).collect()))
}

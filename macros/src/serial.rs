//! Supports serial_test's `#[serial]` and `#[parallel]`. serial_test's locks work within one
//! process and not between workers, so these tests also take hwtest's locks.

use proc_macro2::{TokenStream, TokenTree};
use quote::{format_ident, quote};
use syn::{LitStr, Meta};

use crate::arguments::Usage;
use crate::compiler::HWTEST;
use crate::defaults;
use crate::item::{Item, is_named};

#[derive(Clone, Copy)]
pub(crate) enum SerialMode {
    Serial,
    Parallel,
}

impl SerialMode {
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

/// Expands an attribute of `hwtest-serial-test`: registers hwtest's locks, and puts serial_test's
/// original attribute on the item.
pub(crate) fn stand_in(mode: SerialMode, arguments: TokenStream, item: &mut Item) -> TokenStream {
    let name = format_ident!("{}", mode.name());
    item.attributes.insert(0, syn::parse_quote!(#[::serial_test::__original::#name(#arguments)]));
    mode.locks(keys(arguments), item)
}

/// Registers hwtest's locks for an item that has serial_test's original attribute next to one of
/// hwtest's.
pub(crate) fn locks_for_original(item: &Item) -> Option<TokenStream> {
    let written = SerialMode::ALL.into_iter().find_map(|mode| {
        match &item.attributes.iter().find(|attribute| is_named(attribute, mode.name()))?.meta {
            Meta::List(list) => Some((mode, keys(list.tokens.clone()))),
            _ => Some((mode, Vec::new())),
        }
    });
    let (mode, keys) = written.or_else(|| expanded(&item.statements()))?;
    Some(mode.locks(keys, item))
}

/// Returns the lock keys in `#[serial(a, b, option = value)]`, here `a` and `b`.
fn keys(arguments: TokenStream) -> Vec<String> {
    let text = arguments.to_string();
    let keys = text.split(',').map(str::trim).filter(|key| !key.is_empty() && !key.contains('='));
    keys.map(str::to_owned).collect()
}

/// Recovers the mode and keys of a `#[serial]` or `#[parallel]` that was above hwtest's attribute.
/// It has already expanded, to a body such as `serial_test::local_serial_core(vec![..], ..)`.
fn expanded(body: &[TokenTree]) -> Option<(SerialMode, Vec<String>)> {
    let (mode, call) = body.windows(2).find_map(|pair| {
        let [TokenTree::Ident(word), TokenTree::Group(call)] = pair else { return None };
        let word = word.to_string();
        let (name, _) =
            word.strip_prefix("local_")?.trim_start_matches("async_").split_once("_core")?;
        Some((SerialMode::ALL.into_iter().find(|mode| mode.name() == name)?, call))
    })?;
    let keys = call.stream().into_iter().find_map(|tree| match tree {
        TokenTree::Group(keys) => Usage("").list::<LitStr>(keys.stream()).ok(),
        _ => None,
    })?;
    Some((mode, keys.iter().map(LitStr::value).collect()))
}

//! Changes to the environment, as `#[env]`, `#[variants]` and `variant!` spell them.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote};
use syn::ext::IdentExt;
use syn::parse::{Parse, ParseStream};
use syn::spanned::Spanned;
use syn::{Error, Ident, LitStr, Path, parenthesized, token};

use crate::arguments::{Arguments, Usage};
use crate::attribute::{Kind, Written};
use crate::compiler::HWTEST;
use crate::register::optional;

/// The variables that one item, or one variant, has changed so far.
#[derive(Default)]
pub(crate) struct Keys(Vec<String>);

impl Keys {
    /// Takes `"A=1"` and `unset = "B"` from `arguments`.
    pub(crate) fn changes(
        &mut self,
        arguments: &mut Arguments,
        usage: Usage,
    ) -> syn::Result<Vec<TokenStream>> {
        let mut changes = Vec::new();
        for literal in arguments.strings(None)? {
            let text = literal.value();
            let (key, value) = text
                .split_once('=')
                .ok_or_else(|| usage.error(literal.span(), "expected `NAME=value`"))?;
            changes.push(self.change(&literal, key, Some(value), usage)?);
        }
        for literal in arguments.strings(Some("unset"))? {
            changes.push(self.change(&literal, &literal.value(), None, usage)?);
        }
        Ok(changes)
    }

    fn change(
        &mut self,
        literal: &LitStr,
        key: &str,
        value: Option<&str>,
        usage: Usage,
    ) -> syn::Result<TokenStream> {
        if key.is_empty() || key.contains(|c: char| c == '=' || c.is_whitespace()) {
            let problem = format_args!("{key:?} is not the name of a variable");
            return Err(usage.error(literal.span(), problem));
        }
        if literal.value().contains('\0') {
            return Err(Error::new(literal.span(), "the environment cannot hold a NUL character"));
        }
        if self.0.iter().any(|earlier| earlier == key) {
            let problem = format!(
                "`{key}` is given twice; to run the test once with each value, write \
                 `#[variants(one(\"{key}=1\"), two(\"{key}=2\"))]`"
            );
            return Err(Error::new(literal.span(), problem));
        }
        self.0.push(key.to_owned());
        let value = optional(value);
        Ok(quote!((#key, #value)))
    }
}

enum Variant {
    Inline { name: Ident, changes: Vec<TokenStream> },
    Shared(Path),
}

impl Parse for Variant {
    fn parse(input: ParseStream) -> syn::Result<Self> {
        let usage = Kind::Variants.usage();
        if input.peek(Ident::peek_any) && input.peek2(token::Paren) {
            let name = input.call(Ident::parse_any)?.unraw();
            let content;
            parenthesized!(content in input);
            let mut arguments = Arguments::parse(content.parse()?, usage)?;
            let changes = Keys::default().changes(&mut arguments, usage)?;
            arguments.finish()?;
            if name == "default" && !changes.is_empty() {
                return Err(
                    usage.error(name.span(), "`default` changes nothing; pick another name")
                );
            }
            return Ok(Self::Inline { name, changes });
        }
        let path: Path = input.parse()?;
        match path.get_ident() {
            Some(name) if name == "default" => {
                Ok(Self::Inline { name: name.clone(), changes: Vec::new() })
            }
            Some(name) if !name.to_string().contains(char::is_uppercase) => {
                Err(usage.error(name.span(), format_args!("`{name}` needs its variables")))
            }
            _ => Ok(Self::Shared(path)),
        }
    }
}

impl Variant {
    fn spelling(&self) -> (String, Span) {
        match self {
            Self::Inline { name, .. } => (name.to_string(), name.span()),
            Self::Shared(path) => (path.to_token_stream().to_string(), path.span()),
        }
    }
}

impl ToTokens for Variant {
    fn to_tokens(&self, tokens: &mut TokenStream) {
        match self {
            Self::Inline { name, changes } => {
                let name = name.to_string();
                tokens.extend(quote!(#HWTEST::__private::variant(#name, &[#(#changes),*])));
            }
            Self::Shared(path) => path.to_tokens(tokens),
        }
    }
}

pub(crate) fn variants(written: &Written) -> syn::Result<TokenStream> {
    let variants: Vec<Variant> = written.kind.usage().list(written.arguments.clone())?;
    if variants.is_empty() {
        return Err(written.error("expected a variant"));
    }
    for (index, variant) in variants.iter().enumerate() {
        let (name, span) = variant.spelling();
        if variants[..index].iter().any(|earlier| earlier.spelling().0 == name) {
            return Err(Error::new(span, format!("two variants are named `{name}`; rename one")));
        }
    }
    Ok(quote!(Variants(&[#(#variants),*])))
}

pub(crate) fn shared_variant(input: TokenStream) -> syn::Result<TokenStream> {
    let usage = Usage(r#"`variant!(eager("A=1", unset = "B"))`"#);
    match usage.list::<Variant>(input)?.as_slice() {
        [variant @ Variant::Inline { .. }] => Ok(variant.to_token_stream()),
        _ => Err(usage.error(Span::call_site(), "expected one variant")),
    }
}

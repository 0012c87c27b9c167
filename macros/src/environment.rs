//! Parses the changes to environment variables in `#[env]`, `#[variants]` and `variant!`.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote};
use syn::ext::IdentExt;
use syn::parse::{Parse, ParseStream};
use syn::spanned::Spanned;
use syn::{Error, Ident, LitStr, Path, parenthesized, token};

use crate::arguments::{AttributeArguments, Usage};
use crate::attribute::{AttributeKind, RawAttribute};
use crate::compiler::HWTEST;

/// The variables that one item, or one variant, has set or unset so far. Naming one twice is an
/// error.
#[derive(Default)]
pub(crate) struct AssignedVariables(Vec<String>);

impl AssignedVariables {
    /// Takes `"A=1"`, `unset = "B"`, `prepend = "C=1"` and `append = "D=1"` from `arguments`.
    pub(crate) fn changes(
        &mut self,
        arguments: &mut AttributeArguments,
        usage: Usage,
    ) -> syn::Result<Vec<TokenStream>> {
        let mut changes = Vec::new();
        for (key, edit) in [
            (None, "Set"),
            (Some("unset"), "Unset"),
            (Some("prepend"), "Prepend"),
            (Some("append"), "Append"),
        ] {
            for literal in arguments.strings(key)? {
                let text = literal.value();
                let pair = if edit == "Unset" { Some((&*text, "")) } else { text.split_once('=') };
                let (name, value) =
                    pair.ok_or_else(|| usage.error(literal.span(), "expected `NAME=value`"))?;
                check(&literal, name, usage)?;
                if matches!(edit, "Set" | "Unset") {
                    self.claim(&literal, name)?;
                } else if value.is_empty() {
                    return Err(
                        usage.error(literal.span(), "expected a value to add to the variable")
                    );
                }
                let edit = Ident::new(edit, Span::call_site());
                changes.push(quote!((#name, #HWTEST::__private::Edit::#edit, #value)));
            }
        }
        Ok(changes)
    }

    fn claim(&mut self, literal: &LitStr, key: &str) -> syn::Result<()> {
        if self.0.iter().any(|earlier| earlier == key) {
            let problem = format!(
                "`{key}` is given twice; to run the test once with each value, write \
                 `#[variants(one(\"{key}=1\"), two(\"{key}=2\"))]`"
            );
            return Err(Error::new(literal.span(), problem));
        }
        self.0.push(key.to_owned());
        Ok(())
    }
}

fn check(literal: &LitStr, key: &str, usage: Usage) -> syn::Result<()> {
    if key.is_empty() || key.contains(|c: char| c == '=' || c.is_whitespace()) {
        return Err(
            usage.error(literal.span(), format_args!("{key:?} is not the name of a variable"))
        );
    }
    if literal.value().contains('\0') {
        return Err(Error::new(literal.span(), "the environment cannot hold a NUL character"));
    }
    Ok(())
}

/// One entry of `#[variants]`: an inline `name("A=1")`, or the path of a `variant!` constant.
enum ParsedVariant {
    Inline { name: Ident, changes: Vec<TokenStream> },
    Shared(Path),
}

impl Parse for ParsedVariant {
    fn parse(input: ParseStream) -> syn::Result<Self> {
        let usage = AttributeKind::Variants.usage();
        if input.peek(Ident::peek_any) && input.peek2(token::Paren) {
            let name = input.call(Ident::parse_any)?.unraw();
            let content;
            parenthesized!(content in input);
            let mut arguments = AttributeArguments::parse(content.parse()?, usage)?;
            let changes = AssignedVariables::default().changes(&mut arguments, usage)?;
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
            Some(name) if !name.to_string().contains(char::is_uppercase) => Err(usage.error(
                name.span(),
                format_args!("the variant `{name}` lists no environment variables"),
            )),
            _ => Ok(Self::Shared(path)),
        }
    }
}

impl ParsedVariant {
    fn spelling(&self) -> (String, Span) {
        match self {
            Self::Inline { name, .. } => (name.to_string(), name.span()),
            Self::Shared(path) => (path.to_token_stream().to_string(), path.span()),
        }
    }
}

impl ToTokens for ParsedVariant {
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

pub(crate) fn variants(written: &RawAttribute) -> syn::Result<TokenStream> {
    let variants: Vec<ParsedVariant> = written.kind.usage().list(written.arguments.clone())?;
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
    match usage.list::<ParsedVariant>(input)?.as_slice() {
        [variant @ ParsedVariant::Inline { .. }] => Ok(variant.to_token_stream()),
        _ => Err(usage.error(Span::call_site(), "expected one variant")),
    }
}

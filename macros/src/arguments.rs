//! Parses the comma-separated arguments that most attributes take: `"text"`, `flag` and
//! `key = value`.

use proc_macro2::{Span, TokenStream};
use syn::ext::IdentExt;
use syn::parse::{Parse, ParseStream, Parser};
use syn::punctuated::Punctuated;
use syn::{Error, Ident, Lit, LitStr, Path, Token};

pub(crate) enum Argument {
    Literal(Lit),
    Flag(Ident),
    Pair(Ident, Lit),
    Path(Ident, Path),
    List(Ident, Vec<Lit>),
}

impl Parse for Argument {
    fn parse(input: ParseStream) -> syn::Result<Self> {
        if !input.peek(Ident::peek_any) {
            return input.parse().map(Self::Literal);
        }
        let key = input.call(Ident::parse_any)?.unraw();
        match input.parse::<Option<Token![=]>>()? {
            Some(_) if (key == "from" || key == "count") && !input.peek(Lit) => {
                Ok(Self::Path(key, input.parse()?))
            }
            Some(_) if key == "ranks" && input.peek(syn::token::Bracket) => {
                let content;
                syn::bracketed!(content in input);
                Ok(Self::List(
                    key,
                    content.parse_terminated(Lit::parse, Token![,])?.into_iter().collect(),
                ))
            }
            Some(_) => Ok(Self::Pair(key, input.parse()?)),
            None => Ok(Self::Flag(key)),
        }
    }
}

impl Argument {
    fn span(&self) -> Span {
        match self {
            Self::Literal(literal) => literal.span(),
            Self::Flag(key) | Self::Pair(key, _) | Self::Path(key, _) | Self::List(key, _) => {
                key.span()
            }
        }
    }
}

/// An example of an attribute's correct use. Every error about the attribute's arguments ends with
/// this example.
#[derive(Clone, Copy)]
pub(crate) struct Usage(pub(crate) &'static str);

impl Usage {
    pub(crate) fn error(self, span: Span, problem: impl std::fmt::Display) -> Error {
        Error::new(span, format!("{problem}; write {}", self.0))
    }

    /// Parses a comma-separated list, and appends the usage example to any error that lacks one.
    pub(crate) fn list<T: Parse>(self, tokens: TokenStream) -> syn::Result<Vec<T>> {
        match Punctuated::<T, Token![,]>::parse_terminated.parse2(tokens) {
            Ok(list) => Ok(list.into_iter().collect()),
            Err(error) if error.to_string().contains("; write ") => Err(error),
            Err(error) => Err(self.error(error.span(), error)),
        }
    }
}

/// The arguments of one attribute. Each getter removes the argument that it returns, and
/// [`Self::finish`] rejects any that are left.
pub(crate) struct AttributeArguments {
    left: Vec<Argument>,
    usage: Usage,
}

impl AttributeArguments {
    pub(crate) fn parse(tokens: TokenStream, usage: Usage) -> syn::Result<Self> {
        Ok(Self { left: usage.list(tokens)?, usage })
    }

    fn take<T>(&mut self, pick: impl Fn(&Argument) -> Option<T>) -> Option<T> {
        let (index, picked) =
            self.left.iter().enumerate().find_map(|(i, a)| Some((i, pick(a)?)))?;
        self.left.remove(index);
        Some(picked)
    }

    pub(crate) fn flag(&mut self, name: &str) -> bool {
        self.take(|a| matches!(a, Argument::Flag(key) if key == name).then_some(())).is_some()
    }

    /// Takes the argument `key = word`, and returns whether it was there.
    pub(crate) fn is_word(&mut self, key: &str, word: &str) -> bool {
        let is_it = |argument: &Argument| matches!(argument, Argument::Path(name, path) if name == key && path.is_ident(word));
        self.take(|argument| is_it(argument).then_some(())).is_some()
    }

    pub(crate) fn word(&mut self) -> Option<Ident> {
        self.take(|argument| match argument {
            Argument::Flag(word) => Some(word.clone()),
            _ => None,
        })
    }

    /// Takes the value of `key = literal`. If `key` is `None`, takes the next literal without a
    /// key.
    fn literal(&mut self, key: Option<&str>) -> Option<Lit> {
        self.take(|argument| match (argument, key) {
            (Argument::Literal(literal), None) => Some(literal.clone()),
            (Argument::Pair(name, literal), Some(key)) if name == key => Some(literal.clone()),
            _ => None,
        })
    }

    pub(crate) fn string(&mut self, key: Option<&str>) -> syn::Result<Option<LitStr>> {
        match self.literal(key) {
            None => Ok(None),
            Some(Lit::Str(string)) => Ok(Some(string)),
            Some(other) => Err(self.usage.error(other.span(), "expected a string")),
        }
    }

    pub(crate) fn boolean(&mut self, key: &str) -> syn::Result<Option<bool>> {
        match self.literal(Some(key)) {
            None => Ok(None),
            Some(Lit::Bool(value)) => Ok(Some(value.value)),
            Some(other) => Err(self.usage.error(other.span(), "expected `true` or `false`")),
        }
    }

    pub(crate) fn path(&mut self, key: &str) -> syn::Result<Option<Path>> {
        if let Some(literal) = self.literal(Some(key)) {
            return Err(self.usage.error(literal.span(), "expected a function, without quotes"));
        }
        Ok(self.take(|argument| match argument {
            Argument::Path(name, path) if name == key => Some(path.clone()),
            _ => None,
        }))
    }

    pub(crate) fn strings(&mut self, key: Option<&str>) -> syn::Result<Vec<LitStr>> {
        std::iter::from_fn(|| self.string(key).transpose()).collect()
    }

    pub(crate) fn number(&mut self, key: Option<&str>, least: u32) -> syn::Result<Option<u32>> {
        self.literal(key).map(|literal| self.whole(&literal, least)).transpose()
    }

    /// Takes the list in `key = [1, 2]`. The numbers must be distinct, and no less than `least`.
    pub(crate) fn numbers(&mut self, key: &str, least: u32) -> syn::Result<Option<Vec<u32>>> {
        let list = self.take(|argument| match argument {
            Argument::List(name, literals) if name == key => Some(literals.clone()),
            _ => None,
        });
        let Some(literals) = list else { return Ok(None) };
        let mut numbers = Vec::new();
        for literal in &literals {
            let number = self.whole(literal, least)?;
            if numbers.contains(&number) {
                return Err(self.usage.error(literal.span(), "this number is repeated"));
            }
            numbers.push(number);
        }
        Ok(Some(numbers))
    }

    fn whole(&self, literal: &Lit, least: u32) -> syn::Result<u32> {
        let number = match literal {
            Lit::Int(number) => number.base10_parse().ok().filter(|&number| number >= least),
            _ => None,
        };
        let problem = format_args!("expected a whole number from {least} up");
        number.ok_or_else(|| self.usage.error(literal.span(), problem))
    }

    pub(crate) fn finish(self) -> syn::Result<()> {
        match self.left.first() {
            Some(extra) => Err(self.usage.error(extra.span(), "unknown or repeated argument")),
            None => Ok(()),
        }
    }
}

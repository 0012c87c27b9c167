//! Parses the item under an attribute, but not its body. Procedural macros run unoptimised, and
//! bodies hold most of the tokens.

use proc_macro2::{Delimiter, Group, Span, TokenStream, TokenTree};
use quote::{ToTokens, TokenStreamExt};
use syn::parse::{ParseStream, Parser};
use syn::{Attribute, Ident, Signature, Token, Visibility};

pub(crate) struct Item {
    pub(crate) attributes: Vec<Attribute>,
    pub(crate) shape: ItemKind,
    /// The tokens between the attributes and the body, such as `pub fn add()`.
    head: TokenStream,
    /// The item's last token tree, which is the `{ .. }` block of a function or inline module.
    body: Option<TokenTree>,
}

#[derive(Clone)]
pub(crate) enum ItemKind {
    Function(Box<Signature>),
    Module(Ident),
    Other(Span),
}

impl Item {
    pub(crate) fn parse(tokens: TokenStream) -> syn::Result<Self> {
        let mut trees: Vec<TokenTree> = tokens.into_iter().collect();
        let body = match trees.pop() {
            // An `$item` of a `macro_rules!` arrives in an invisible group.
            Some(TokenTree::Group(group)) if is_item(&group) => {
                return Self::parse(trees.into_iter().chain(group.stream()).collect());
            }
            body => body,
        };
        let parser = |input: ParseStream| {
            let attributes = input.call(Attribute::parse_outer)?;
            let shape = ItemKind::of(&input.fork())?;
            Ok(Self { attributes, shape, head: input.parse()?, body })
        };
        parser.parse2(trees.into_iter().collect())
    }

    pub(crate) fn set_async(&mut self, wanted: bool) {
        let is = |tree: &TokenTree, word| matches!(tree, TokenTree::Ident(ident) if ident == word);
        let mut head: Vec<_> =
            self.head.clone().into_iter().filter(|tree| !is(tree, "async")).collect();
        if let Some(at) = head.iter().position(|tree| wanted && is(tree, "fn")) {
            head.insert(at, Ident::new("async", Span::call_site()).into());
        }
        self.head = head.into_iter().collect();
    }

    pub(crate) fn wrap_body(&mut self, wrap: impl FnOnce(TokenTree) -> TokenStream) {
        self.body = self.body.take().map(|body| Group::new(Delimiter::Brace, wrap(body)).into());
    }

    /// Returns the top-level token trees of the item's body.
    pub(crate) fn statements(&self) -> Vec<TokenTree> {
        match &self.body {
            Some(TokenTree::Group(body)) => body.stream().into_iter().collect(),
            _ => Vec::new(),
        }
    }
}

/// Whether the last segment of the attribute's path is `name`.
pub(crate) fn is_named(attribute: &Attribute, name: &str) -> bool {
    attribute.path().segments.last().is_some_and(|segment| segment.ident == name)
}

/// Whether `group` is the invisible group around a macro's `$item`, and not around a `$body:block`.
fn is_item(group: &Group) -> bool {
    group.delimiter() == Delimiter::None && group.stream().into_iter().nth(1).is_some()
}

impl ItemKind {
    fn of(head: ParseStream) -> syn::Result<Self> {
        head.parse::<Visibility>()?;
        let span = head.span();
        if head.parse::<Option<Token![mod]>>()?.is_some() {
            return Ok(Self::Module(head.parse()?));
        }
        Ok(head.parse().map_or(Self::Other(span), Self::Function))
    }
}

impl ToTokens for Item {
    fn to_tokens(&self, tokens: &mut TokenStream) {
        tokens.append_all(&self.attributes);
        self.head.to_tokens(tokens);
        self.body.to_tokens(tokens);
    }
}

//! `#[params]` and `#[types]`: how a function with arguments or generics is called.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, format_ident, quote};
use syn::ext::IdentExt;
use syn::parse::{Parse, ParseStream};
use syn::punctuated::Punctuated;
use syn::spanned::Spanned;
use syn::{Error, Expr, FnArg, GenericArgument, GenericParam, Ident, Pat, Signature, Token};

use crate::attribute::{Kind, Written};
use crate::compiler::HWTEST;

/// `name = values`.
struct Axis<T> {
    name: Ident,
    values: T,
}

impl<T: Parse> Parse for Axis<T> {
    fn parse(input: ParseStream) -> syn::Result<Self> {
        let name = input.parse()?;
        input.parse::<Token![=]>()?;
        Ok(Self { name, values: input.parse()? })
    }
}

struct TypeList(Punctuated<GenericArgument, Token![,]>);

impl Parse for TypeList {
    fn parse(input: ParseStream) -> syn::Result<Self> {
        let content;
        let brackets = syn::bracketed!(content in input);
        if content.is_empty() {
            return Err(Error::new(brackets.span.join(), "expected a type"));
        }
        Punctuated::parse_terminated(&content).map(Self)
    }
}

/// The axes of all attributes of one kind, one for each of `wanted` and in that order.
fn axes<T: Parse>(written: &[Written], kind: Kind, wanted: &[&Ident]) -> syn::Result<Vec<Axis<T>>> {
    let usage = kind.usage();
    let mut given: Vec<Axis<T>> = Vec::new();
    for attribute in written.iter().filter(|attribute| attribute.kind == kind) {
        if attribute.arguments.is_empty() {
            return Err(attribute.error("expected a name and its values"));
        }
        given.extend(usage.list(attribute.arguments.clone())?);
    }
    let mut ordered = Vec::new();
    for name in wanted {
        let index = given.iter().position(|axis| axis.name == **name).ok_or_else(|| {
            usage.error(name.span(), format_args!("the test has no values for `{name}`"))
        })?;
        ordered.push(given.remove(index));
    }
    match given.first() {
        Some(Axis { name, .. }) => Err(Error::new(
            name.span(),
            format!("`{name}` is repeated, or is not in the function's signature"),
        )),
        None => Ok(ordered),
    }
}

/// An axis of either kind, as it was written.
pub(crate) struct Named {
    pub(crate) kind: Kind,
    pub(crate) name: Ident,
    pub(crate) values: TokenStream,
}

pub(crate) fn named(written: &Written) -> syn::Result<Vec<Named>> {
    let (kind, usage, arguments) = (written.kind, written.kind.usage(), written.arguments.clone());
    let of_types =
        |Axis { name, values: TypeList(types) }| Named { kind, name, values: quote!([#types]) };
    let of_values = |Axis::<Expr> { name, values }| Named { kind, name, values: quote!(#values) };
    Ok(match kind {
        Kind::Types | Kind::Params if arguments.is_empty() => {
            return Err(written.error("expected a name and its values"));
        }
        Kind::Types => usage.list(arguments)?.into_iter().map(of_types).collect(),
        Kind::Params => usage.list(arguments)?.into_iter().map(of_values).collect(),
        _ => Vec::new(),
    })
}

pub(crate) fn takes(signature: &Signature, axis: &Named) -> bool {
    match axis.kind {
        Kind::Types => generics(signature).any(|name| *name == axis.name),
        _ => signature.inputs.iter().filter_map(argument).any(|name| *name == axis.name),
    }
}

fn generics(signature: &Signature) -> impl Iterator<Item = &Ident> {
    signature.generics.params.iter().filter_map(|generic| match generic {
        GenericParam::Type(generic) => Some(&generic.ident),
        GenericParam::Const(generic) => Some(&generic.ident),
        GenericParam::Lifetime(_) => None,
    })
}

fn argument(input: &FnArg) -> Option<&Ident> {
    let FnArg::Typed(typed) = input else { return None };
    if let Pat::Ident(name) = &*typed.pat { Some(&name.ident) } else { None }
}

/// One way to fill in a function's generics.
#[derive(Default, Clone)]
pub(crate) struct Instantiation {
    /// Each generic, and the name of what it is filled in with.
    pub(crate) names: Vec<TokenStream>,
    pub(crate) arguments: Vec<GenericArgument>,
}

pub(crate) fn instantiations(
    written: &[Written],
    signature: &Signature,
) -> syn::Result<Vec<Instantiation>> {
    let mut all = vec![Instantiation::default()];
    for axis in axes::<TypeList>(written, Kind::Types, &Vec::from_iter(generics(signature)))? {
        let name = |argument: &GenericArgument| {
            let plain = type_name(argument, &[]);
            let alike = axis.values.0.iter().filter(|other| type_name(other, &[]) == plain).count();
            if alike > 1 { type_name(argument, &SYMBOLS) } else { plain }
        };
        let extend = |earlier: &Instantiation, argument: &GenericArgument| {
            let mut next = earlier.clone();
            let (generic, name) = (axis.name.unraw().to_string(), name(argument));
            next.names.push(quote!((#generic, #name)));
            next.arguments.push(argument.clone());
            next
        };
        all = all.iter().flat_map(|one| axis.values.0.iter().map(|a| extend(one, a))).collect();
    }
    Ok(all)
}

/// What tells types apart whose words are the same.
const SYMBOLS: [(char, &str); 4] =
    [('&', " ref "), ('[', " slice "), ('(', " tuple "), ('-', " minus ")];

/// The words of the type as written, and for these symbols: `Vec<u8>` is named `Vec_u8`.
fn type_name(argument: &GenericArgument, symbols: &[(char, &str)]) -> String {
    let written = argument.to_token_stream().to_string();
    let text = symbols.iter().fold(written, |text, (symbol, word)| text.replace(*symbol, word));
    let words = text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|w| !w.is_empty());
    let name = words.collect::<Vec<_>>().join("_");
    if name.is_empty() { "unit".to_owned() } else { name }
}

/// The function's arguments and the expressions that give their values.
pub(crate) struct Params(Vec<Axis<Expr>>);

impl Params {
    pub(crate) fn read(written: &[Written], signature: &Signature) -> syn::Result<Self> {
        let names = signature.inputs.iter().map(|input| {
            argument(input)
                .ok_or_else(|| Kind::Params.usage().error(input.span(), "expected `name: Type`"))
        });
        axes(written, Kind::Params, &names.collect::<syn::Result<Vec<_>>>()?).map(Self)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// One closure serves planning and running: `choose` records each axis, and gives a value only
    /// when an instance is to run.
    pub(crate) fn closure(
        &self,
        function: &TokenStream,
        report: impl Fn(TokenStream) -> TokenStream,
    ) -> TokenStream {
        let local = |name: &str| Ident::new(name, Span::mixed_site());
        let (params, list, value) = (local("params"), local("list"), local("value"));
        let chosen: Vec<_> = (0..self.0.len())
            .map(|index| format_ident!("chosen{index}", span = Span::mixed_site()))
            .collect();
        let choices = self.0.iter().map(|Axis { name, values }| {
            let name = name.unraw().to_string();
            // The `match` keeps the temporaries of the user's expression alive.
            quote! {
                match #params.spare() {
                    ::core::option::Option::Some(#value) => #value,
                    ::core::option::Option::None => match (#values) {
                        #list => #params.choose(
                            #name,
                            {
                                use #HWTEST::__private::values::*;
                                (&List(&#list)).keeper()
                            },
                            #list,
                            |#value| {
                                use #HWTEST::__private::values::*;
                                (&Named(#value)).value_name()
                            },
                        ),
                    },
                }
            }
        });
        let code = report(quote!(#value));
        quote! {
            |#params| {
                #(let #chosen = #choices;)*
                #(let #chosen = #chosen?;)*
                #params.begin()?;
                let #value = #function(#(#chosen),*);
                ::core::option::Option::Some(#code)
            }
        }
    }
}

//! Expands `#[params]` and `#[types]` into the code that calls a test with arguments or generics.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, format_ident, quote};
use syn::ext::IdentExt;
use syn::parse::{Parse, ParseStream};
use syn::punctuated::Punctuated;
use syn::spanned::Spanned;
use syn::{Error, Expr, FnArg, GenericArgument, GenericParam, Ident, Pat, Signature, Token};

use crate::attribute::{AttributeKind, RawAttribute};
use crate::compiler::HWTEST;

/// One `name = values` argument of `#[params]` or `#[types]`: an axis of the test matrix.
struct ParsedAxis<T> {
    name: Ident,
    values: T,
}

impl<T: Parse> Parse for ParsedAxis<T> {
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

/// Parses the axes of all attributes of one `kind`, and returns them in the order of `wanted`. Each
/// wanted name must have exactly one axis, and no other axes are allowed.
fn axes<T: Parse>(
    written: &[RawAttribute],
    kind: AttributeKind,
    wanted: &[&Ident],
) -> syn::Result<Vec<ParsedAxis<T>>> {
    let usage = kind.usage();
    let mut given: Vec<ParsedAxis<T>> = Vec::new();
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
        Some(ParsedAxis { name, .. }) => Err(Error::new(
            name.span(),
            format!("`{name}` is repeated, or is not in the function's signature"),
        )),
        None => Ok(ordered),
    }
}

/// An axis of `#[params]` or `#[types]` whose values are kept as tokens, so that a module can pass
/// it on to its tests.
pub(crate) struct RawAxis {
    pub(crate) kind: AttributeKind,
    pub(crate) name: Ident,
    pub(crate) values: TokenStream,
}

/// Returns the axes of a `#[params]` or `#[types]` attribute. Other attributes have none.
pub(crate) fn raw_axes(written: &RawAttribute) -> syn::Result<Vec<RawAxis>> {
    let (kind, usage, arguments) = (written.kind, written.kind.usage(), written.arguments.clone());
    let of_types = |ParsedAxis { name, values: TypeList(types) }| RawAxis {
        kind,
        name,
        values: quote!([#types]),
    };
    let of_values =
        |ParsedAxis::<Expr> { name, values }| RawAxis { kind, name, values: quote!(#values) };
    Ok(match kind {
        AttributeKind::Types | AttributeKind::Params if arguments.is_empty() => {
            return Err(written.error("expected a name and its values"));
        }
        AttributeKind::Types => usage.list(arguments)?.into_iter().map(of_types).collect(),
        AttributeKind::Params => usage.list(arguments)?.into_iter().map(of_values).collect(),
        _ => Vec::new(),
    })
}

/// Whether the function has an argument or generic parameter with the axis's name.
pub(crate) fn has_parameter(signature: &Signature, axis: &RawAxis) -> bool {
    match axis.kind {
        AttributeKind::Types => generics(signature).any(|name| *name == axis.name),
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

/// One choice of arguments for a function's generic parameters.
#[derive(Default, Clone)]
pub(crate) struct Instantiation {
    /// A pair of strings for each generic parameter: its name, and the name of its argument.
    pub(crate) names: Vec<TokenStream>,
    pub(crate) arguments: Vec<GenericArgument>,
}

/// Returns every combination of the types in `#[types]`. A function without generics has one, empty
/// combination.
pub(crate) fn instantiations(
    written: &[RawAttribute],
    signature: &Signature,
) -> syn::Result<Vec<Instantiation>> {
    let mut all = vec![Instantiation::default()];
    for axis in
        axes::<TypeList>(written, AttributeKind::Types, &Vec::from_iter(generics(signature)))?
    {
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

/// Words for symbols, to distinguish types that would otherwise get the same name, such as `u8` and
/// `&u8`.
const SYMBOLS: [(char, &str); 4] =
    [('&', " ref "), ('[', " slice "), ('(', " tuple "), ('-', " minus ")];

/// Names a type by joining its words with `_`, so `Vec<u8>` becomes `Vec_u8`. The given `symbols`
/// are spelled out, and all others are dropped.
fn type_name(argument: &GenericArgument, symbols: &[(char, &str)]) -> String {
    let written = argument.to_token_stream().to_string();
    let text = symbols.iter().fold(written, |text, (symbol, word)| text.replace(*symbol, word));
    let words = text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|w| !w.is_empty());
    let name = words.collect::<Vec<_>>().join("_");
    if name.is_empty() { "unit".to_owned() } else { name }
}

/// The function's arguments and the expressions that give their values.
pub(crate) struct ParamAxes(Vec<ParsedAxis<Expr>>);

impl ParamAxes {
    pub(crate) fn read(written: &[RawAttribute], signature: &Signature) -> syn::Result<Self> {
        let names = signature.inputs.iter().map(|input| {
            argument(input).ok_or_else(|| {
                AttributeKind::Params.usage().error(input.span(), "expected `name: Type`")
            })
        });
        axes(written, AttributeKind::Params, &names.collect::<syn::Result<Vec<_>>>()?).map(Self)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Generates the closure that the runtime calls both to list the parameter values and to run
    /// one instance. When listing, `choose` records each axis and returns `None`, so the test is
    /// not called. When running, it returns the instance's value.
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
        let choices = self.0.iter().map(|ParsedAxis { name, values }| {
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

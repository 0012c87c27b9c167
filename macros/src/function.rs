//! A test function: its checks, its entries in the registry, and its twin for rust-analyzer.

use proc_macro2::TokenStream;
use quote::quote;
use syn::spanned::Spanned;
use syn::{Attribute, Error, Expr, ExprLit, Ident, Lit, LitStr, Meta, ReturnType, Signature, Type};

use crate::arguments::{Arguments, Usage};
use crate::attribute::{self, Kind, Written};
use crate::cases::{self, Params};
use crate::compiler::{HARNESS, HWTEST, Harness};
use crate::item::{Item, is_named};
use crate::register::{check_harness, optional, position, spelling};

pub(crate) fn expand(
    written: &[Written],
    signature: &Signature,
    item: &mut Item,
) -> syn::Result<TokenStream> {
    let libtests = take_libtest_attributes(&mut item.attributes, signature);
    check(written, signature)?;
    let mut attrs = attribute::emit(written)?;
    attrs.extend(libtests?.into_iter().map(|variant| quote!(#HWTEST::__private::Attr::#variant)));

    let ident = &signature.ident;
    let (name, (file, line, column)) = (spelling(ident), position(ident.span()));
    let trials = written.iter().any(|written| written.kind == Kind::Trials);
    let agree = written.iter().find(|written| written.kind == Kind::Agree);
    // Makes the exit code of a call of the function.
    let report = |call: TokenStream| match agree {
        None => quote!(#HWTEST::__private::Termination::report(#call)),
        Some(Written { arguments, .. }) => quote! {
            #HWTEST::__private::Returnable::keep(#call, const { #HWTEST::__hwtest_arguments!(#arguments) })
        },
    };
    let params = Params::read(written, signature)?;
    let mut expansion = check_harness()?;
    if *HARNESS == Harness::Off {
        expansion.extend((!trials).then(|| twin(ident)));
    } else if !written.iter().any(|written| written.kind.shapes_the_call()) {
        // So that clippy and other tools know it as a test. It still runs once.
        item.attributes.push(syn::parse_quote!(#[::core::prelude::v1::test]));
    }
    for cases::Instantiation { names, arguments } in cases::instantiations(written, signature)? {
        let function = quote!(#ident::<#(#arguments),*>);
        let body = if trials {
            quote!(Trials(#function))
        } else if !params.is_empty() {
            let closure = params.closure(&function, report);
            quote!(Params(#closure))
        } else if returns_unit(signature) {
            quote!(Unit(#function))
        } else {
            let code = report(quote!(#function()));
            quote!(Returns(|| #code))
        };
        expansion.extend(quote! {
            #HWTEST::__hwtest_register!(#name #file #line #column [#(#names),*] [#(#attrs),*] #body);
        });
    }
    Ok(expansion)
}

fn check(written: &[Written], signature: &Signature) -> syn::Result<()> {
    let has = |kind| written.iter().find(|written| written.kind == kind);

    if let Some(keyword) = signature.asyncness {
        let problem = "an `async` test needs a runtime; add one, such as `#[tokio::test]`";
        return Err(Error::new(keyword.span, problem));
    }
    if let syn::Safety::Unsafe(keyword) = signature.safety {
        let problem = "a test cannot be `unsafe`; use an `unsafe` block in its body";
        return Err(Error::new(keyword.span, problem));
    }
    if let (Some(_), Some(params)) = (has(Kind::Trials), has(Kind::Params)) {
        let problem = "`#[trials]` takes no `#[params]`; return a trial for each value";
        return Err(Error::new(params.span, problem));
    }
    if let Some(agree) =
        has(Kind::Agree).filter(|_| has(Kind::Trials).is_some() || returns_unit(signature))
    {
        let problem = "an `#[agree]` test returns the numbers to compare, such as a `Vec<f32>`";
        return Err(Error::new(agree.span, problem));
    }
    Ok(())
}

/// rust-analyzer knows a test only by the built-in attribute. With `harness = false` the compiler
/// deletes this function. Its error is for a harness that the compiler's arguments did not show.
fn twin(ident: &Ident) -> TokenStream {
    quote! {
        #[::core::prelude::v1::test]
        fn #ident() {
            #HWTEST::__hwtest_twin!();
        }
    }
}

fn returns_unit(signature: &Signature) -> bool {
    match &signature.output {
        ReturnType::Default => true,
        ReturnType::Type(_, returned) => {
            matches!(&**returned, Type::Tuple(t) if t.elems.is_empty())
        }
    }
}

/// Removes `#[ignore]` and `#[should_panic]`, which are warned about on a plain function.
fn take_libtest_attributes(
    attributes: &mut Vec<Attribute>,
    signature: &Signature,
) -> syn::Result<Vec<TokenStream>> {
    let is_libtests = |a: &mut Attribute| is_named(a, "ignore") || is_named(a, "should_panic");
    let taken: Vec<Attribute> = attributes.extract_if(.., is_libtests).collect();
    let emit = |attribute: &Attribute| {
        if is_named(attribute, "ignore") {
            let reason = text(attribute, "reason", Usage(r#"`#[ignore = "why"]`"#))?;
            return Ok(quote!(Ignore(#reason)));
        }
        if !returns_unit(signature) {
            let problem = "functions using `#[should_panic]` must return `()`";
            return Err(Error::new_spanned(&signature.output, problem));
        }
        let usage = Usage(r#"`#[should_panic(expected = "text")]`"#);
        let expected = text(attribute, "expected", usage)?;
        Ok(quote!(ShouldPanic(#expected)))
    };
    taken.iter().map(emit).collect()
}

/// The optional text of `#[name = "text"]` or `#[name(key = "text")]`.
fn text(attribute: &Attribute, key: &str, usage: Usage) -> syn::Result<TokenStream> {
    match &attribute.meta {
        Meta::Path(_) => Ok(optional(None::<LitStr>)),
        Meta::NameValue(pair) => match &pair.value {
            Expr::Lit(ExprLit { lit: Lit::Str(_), .. }) | Expr::Macro(_) | Expr::Group(_) => {
                Ok(optional(Some(&pair.value)))
            }
            other => Err(usage.error(other.span(), "expected a string")),
        },
        Meta::List(list) => {
            let mut arguments = Arguments::parse(list.tokens.clone(), usage)?;
            let text = arguments.string(Some(key))?;
            arguments.finish().map(|()| optional(text))
        }
    }
}

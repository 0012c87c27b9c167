//! Expands a test function: checks its signature, registers it, and adds its twin for
//! rust-analyzer.

use proc_macro2::TokenStream;
use quote::quote;
use syn::spanned::Spanned;
use syn::{Attribute, Error, Expr, ExprLit, Ident, Lit, LitStr, Meta, ReturnType, Signature, Type};

use crate::arguments::{AttributeArguments, Usage};
use crate::attribute::{self, AttributeKind, RawAttribute};
use crate::cases::{self, ParamAxes};
use crate::compiler::{ActiveHarness, HARNESS, HWTEST};
use crate::item::{Item, is_named};
use crate::register::{check_harness, optional, position, spelling};

/// Returns the code to emit beside a test function, with one registry entry for each combination of
/// `#[types]`. Also adjusts the attributes of `item`.
pub(crate) fn expand(
    written: &[RawAttribute],
    signature: &Signature,
    item: &mut Item,
) -> syn::Result<TokenStream> {
    let libtest_attrs = take_libtest_attributes(&mut item.attributes, signature);
    check(written, signature)?;
    let mut attrs = attribute::emit(written)?;
    attrs.extend(
        libtest_attrs?.into_iter().map(|variant| quote!(#HWTEST::__private::Attr::#variant)),
    );

    let ident = &signature.ident;
    let (name, (file, line, column)) = (spelling(ident), position(ident.span()));
    let trials = written.iter().any(|written| written.kind == AttributeKind::Trials);
    let agree = written.iter().find(|written| written.kind == AttributeKind::Agree);
    // Wraps a call of the test function in code that converts its result to an exit code.
    let report = |call: TokenStream| match agree {
        None => quote!(#HWTEST::__private::Termination::report(#call)),
        Some(RawAttribute { arguments, .. }) => quote! {
            #HWTEST::__private::Returnable::keep(#call, const { #HWTEST::__hwtest_arguments!(#arguments) })
        },
    };
    let params = ParamAxes::read(written, signature)?;
    let mut expansion = check_harness()?;
    if *HARNESS == ActiveHarness::Off {
        expansion.extend((!trials).then(|| twin(ident)));
    } else if !written.iter().any(|written| written.kind.allows_special_signature()) {
        // Add the built-in `#[test]`, so that clippy and other tools recognise the test. The
        // registry drops rustc's duplicate entry, so the test still runs once.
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

fn check(written: &[RawAttribute], signature: &Signature) -> syn::Result<()> {
    let has = |kind| written.iter().find(|written| written.kind == kind);

    if let Some(keyword) = signature.asyncness {
        let problem = "an `async` test needs a runtime; add one, such as `#[tokio::test]`";
        return Err(Error::new(keyword.span, problem));
    }
    if let syn::Safety::Unsafe(keyword) = signature.safety {
        let problem = "a test cannot be `unsafe`; use an `unsafe` block in its body";
        return Err(Error::new(keyword.span, problem));
    }
    if let (Some(_), Some(params)) = (has(AttributeKind::Trials), has(AttributeKind::Params)) {
        let problem = "`#[trials]` takes no `#[params]`; return a trial for each value";
        return Err(Error::new(params.span, problem));
    }
    if let Some(agree) = has(AttributeKind::Agree)
        .filter(|_| has(AttributeKind::Trials).is_some() || returns_unit(signature))
    {
        let problem = "an `#[agree]` test returns the numbers to compare, such as a `Vec<f32>`";
        return Err(Error::new(agree.span, problem));
    }
    Ok(())
}

/// Generates the test's twin: a dummy function of the same name with the built-in `#[test]`, which
/// is the only attribute that rust-analyzer recognises.
///
/// Under `harness = false` the compiler deletes the twin. If the target has a harness that the
/// compiler's arguments did not reveal, the twin's body is a compile error.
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

/// Removes `#[ignore]` and `#[should_panic]`, and returns them as `Attr` variants. rustc would warn
/// about them on a function without the built-in `#[test]`.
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

/// Generates an `Option` with the text of `#[name = "text"]` or `#[name(key = "text")]`.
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
            let mut arguments = AttributeArguments::parse(list.tokens.clone(), usage)?;
            let text = arguments.string(Some(key))?;
            arguments.finish().map(|()| optional(text))
        }
    }
}

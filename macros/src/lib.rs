//! The procedural macros of hwtest. The `hwtest` crate re-exports and documents them.
//!
//! The macros validate what the user wrote and emit it as static data. The runtime and the engine
//! decide what the data means.

mod arguments;
mod attribute;
mod cases;
mod compiler;
mod declaration;
mod defaults;
mod environment;
mod function;
mod item;
mod register;
mod serial;
mod stack;
mod suite;

use proc_macro::TokenStream;
use proc_macro2::TokenStream as Tokens;

use crate::attribute::{AttributeKind, RawAttribute};
use crate::item::{Item, ItemKind};
use crate::serial::SerialMode;

macro_rules! attributes {
    ($($name:ident => $kind:ident,)*) => {$(
        #[proc_macro_attribute]
        pub fn $name(arguments: TokenStream, item: TokenStream) -> TokenStream {
            let invoked = RawAttribute::invoked(AttributeKind::$kind, arguments.into());
            expand_and_keep_item(item.into(), |item| expand(invoked, item))
        }
    )*};
}

attributes! {
    test => Test,
    hw => Hw,
    gpu => Gpu,
    env => Env,
    variants => Variants,
    trials => Trials,
    requires => Requires,
    xfail => Xfail,
    tags => Tags,
    timeout => Timeout,
    retries => Retries,
    cpus => Cpus,
    exclusive => Exclusive,
    isolated => Isolated,
    depends_on => DependsOn,
    params => Params,
    types => Types,
    mpi => Mpi,
    preserve => Preserve,
    wrap => Wrap,
    agree => Agree,
}

#[proc_macro_attribute]
pub fn probe(arguments: TokenStream, item: TokenStream) -> TokenStream {
    expand_and_keep_item(item.into(), |item| declaration::probe(arguments.into(), item))
}

#[proc_macro_attribute]
pub fn provider(arguments: TokenStream, item: TokenStream) -> TokenStream {
    expand_and_keep_item(item.into(), |item| declaration::provider(arguments.into(), item))
}

#[proc_macro_attribute]
pub fn around_each(arguments: TokenStream, item: TokenStream) -> TokenStream {
    expand_and_keep_item(item.into(), |item| declaration::around_each(arguments.into(), item))
}

#[proc_macro_attribute]
pub fn run_setup(arguments: TokenStream, item: TokenStream) -> TokenStream {
    expand_and_keep_item(item.into(), |item| declaration::setup(arguments.into(), item))
}

#[proc_macro_attribute]
pub fn run_teardown(arguments: TokenStream, item: TokenStream) -> TokenStream {
    expand_and_keep_item(item.into(), |item| declaration::teardown(arguments.into(), item))
}

/// Internal: removes the `async` that was added to get a test past `#[test_case]`.
#[proc_macro_attribute]
pub fn synchronous(_: TokenStream, item: TokenStream) -> TokenStream {
    expand_and_keep_item(item.into(), |item| {
        stack::synchronous(item);
        Ok(Tokens::new())
    })
}

/// Internal: carries one of hwtest's attributes that has to expand after the item's other
/// attributes.
#[proc_macro_attribute]
pub fn postponed(attributes: TokenStream, item: TokenStream) -> TokenStream {
    expand_and_keep_item(item.into(), |item| declare(stack::unpack(attributes.into())?, item))
}

#[proc_macro_attribute]
pub fn serial(arguments: TokenStream, item: TokenStream) -> TokenStream {
    expand_and_keep_item(item.into(), |item| {
        Ok(serial::stand_in(SerialMode::Serial, arguments.into(), item))
    })
}

#[proc_macro_attribute]
pub fn parallel(arguments: TokenStream, item: TokenStream) -> TokenStream {
    expand_and_keep_item(item.into(), |item| {
        Ok(serial::stand_in(SerialMode::Parallel, arguments.into(), item))
    })
}

#[proc_macro]
pub fn defaults(input: TokenStream) -> TokenStream {
    defaults::of_file(input.into()).unwrap_or_else(syn::Error::into_compile_error).into()
}

#[proc_macro]
pub fn variant(input: TokenStream) -> TokenStream {
    environment::shared_variant(input.into()).unwrap_or_else(syn::Error::into_compile_error).into()
}

/// Expands to the `--cfg` options of the current compilation. A program has no other way to list
/// them.
#[proc_macro]
pub fn cfg_options(_: TokenStream) -> TokenStream {
    register::optional(compiler::cfg_options().map(|all| quote::quote!(&[#(#all),*]))).into()
}

/// Expands to `true` if the build uses a sanitizer that reports leaks or races through the exit
/// code. `cfg(sanitize)` would tell, but is not stable.
#[proc_macro]
pub fn sanitizer_fails_exit(_: TokenStream) -> TokenStream {
    quote::ToTokens::into_token_stream(compiler::sanitizer_fails_exit()).into()
}

/// Expands one test attribute, or postpones it if other macros on the item must expand first.
fn expand(invoked: RawAttribute, item: &mut Item) -> syn::Result<Tokens> {
    let mut expansion = serial::locks_for_original(item).unwrap_or_default();
    if !stack::postpone(&invoked, item) {
        expansion.extend(declare(vec![invoked], item)?);
    }
    Ok(expansion)
}

/// Collects all of hwtest's attributes on the item, and registers a test for a function or defaults
/// for a module.
fn declare(written: Vec<RawAttribute>, item: &mut Item) -> syn::Result<Tokens> {
    let mut written = stack::gather(written, item)?;
    match item.shape.clone() {
        ItemKind::Function(signature) => function::expand(&written, &signature, item),
        ItemKind::Module(name) => {
            suite::pass_down(&mut written, item)?;
            defaults::of_module(&written, &name)
        }
        ItemKind::Other(span) => Err(syn::Error::new(
            span,
            format!("`#[{}]` goes on a function or an inline module", written[0].kind.name()),
        )),
    }
}

/// Runs `expand`, and emits the item followed by the generated code. The item is emitted even if
/// `expand` fails, so that the user gets no follow-up errors about a missing item.
fn expand_and_keep_item(
    item: Tokens,
    expand: impl FnOnce(&mut Item) -> syn::Result<Tokens>,
) -> TokenStream {
    let mut item = match Item::parse(item) {
        Ok(item) => item,
        Err(error) => return error.into_compile_error().into(),
    };
    let beside = expand(&mut item).unwrap_or_else(syn::Error::into_compile_error);
    quote::quote!(#item #beside).into()
}

//! The macros of [hwtest](https://docs.rs/hwtest), which re-exports and documents them.
//!
//! They check what the user wrote and emit it as static data. What the data means is decided in
//! the library.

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

use crate::attribute::{Kind, Written};
use crate::item::{Item, Shape};
use crate::serial::Mode;

macro_rules! attributes {
    ($($name:ident => $kind:ident,)*) => {$(
        #[proc_macro_attribute]
        pub fn $name(arguments: TokenStream, item: TokenStream) -> TokenStream {
            let invoked = Written::invoked(Kind::$kind, arguments.into());
            keeping_item(item.into(), |item| expand(invoked, item))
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
    keeping_item(item.into(), |item| declaration::probe(arguments.into(), item))
}

#[proc_macro_attribute]
pub fn provider(arguments: TokenStream, item: TokenStream) -> TokenStream {
    keeping_item(item.into(), |item| declaration::provider(arguments.into(), item))
}

#[proc_macro_attribute]
pub fn around_each(arguments: TokenStream, item: TokenStream) -> TokenStream {
    keeping_item(item.into(), |item| declaration::around_each(arguments.into(), item))
}

#[proc_macro_attribute]
pub fn run_setup(arguments: TokenStream, item: TokenStream) -> TokenStream {
    keeping_item(item.into(), |item| declaration::setup(arguments.into(), item))
}

#[proc_macro_attribute]
pub fn run_teardown(arguments: TokenStream, item: TokenStream) -> TokenStream {
    keeping_item(item.into(), |item| declaration::teardown(arguments.into(), item))
}

#[proc_macro_attribute]
pub fn synchronous(_: TokenStream, item: TokenStream) -> TokenStream {
    keeping_item(item.into(), |item| {
        stack::synchronous(item);
        Ok(Tokens::new())
    })
}

#[proc_macro_attribute]
pub fn postponed(attributes: TokenStream, item: TokenStream) -> TokenStream {
    keeping_item(item.into(), |item| declare(stack::unpack(attributes.into())?, item))
}

#[proc_macro_attribute]
pub fn serial(arguments: TokenStream, item: TokenStream) -> TokenStream {
    keeping_item(item.into(), |item| Ok(serial::stand_in(Mode::Serial, arguments.into(), item)))
}

#[proc_macro_attribute]
pub fn parallel(arguments: TokenStream, item: TokenStream) -> TokenStream {
    keeping_item(item.into(), |item| Ok(serial::stand_in(Mode::Parallel, arguments.into(), item)))
}

#[proc_macro]
pub fn defaults(input: TokenStream) -> TokenStream {
    defaults::of_file(input.into()).unwrap_or_else(syn::Error::into_compile_error).into()
}

#[proc_macro]
pub fn variant(input: TokenStream) -> TokenStream {
    environment::shared_variant(input.into()).unwrap_or_else(syn::Error::into_compile_error).into()
}

/// The `--cfg` arguments of the compiler that runs this macro. No program can list them otherwise.
#[proc_macro]
pub fn cfg_options(_: TokenStream) -> TokenStream {
    register::optional(compiler::cfg_options().map(|all| quote::quote!(&[#(#all),*]))).into()
}

/// Whether the build has a sanitizer that tells of a leak or a race by the exit code. `cfg(sanitize)` is not stable.
#[proc_macro]
pub fn sanitizer_fails_exit(_: TokenStream) -> TokenStream {
    quote::ToTokens::into_token_stream(compiler::sanitizer_fails_exit()).into()
}

fn expand(invoked: Written, item: &mut Item) -> syn::Result<Tokens> {
    let mut expansion = serial::beside_ours(item).unwrap_or_default();
    if !stack::postpone(&invoked, item) {
        expansion.extend(declare(vec![invoked], item)?);
    }
    Ok(expansion)
}

fn declare(written: Vec<Written>, item: &mut Item) -> syn::Result<Tokens> {
    let mut written = stack::gather(written, item)?;
    match item.shape.clone() {
        Shape::Function(signature) => function::expand(&written, &signature, item),
        Shape::Module(name) => {
            suite::pass_down(&mut written, item)?;
            defaults::of_module(&written, &name)
        }
        Shape::Other(span) => Err(syn::Error::new(
            span,
            format!("`#[{}]` goes on a function or an inline module", written[0].kind.name()),
        )),
    }
}

/// Emits the item even after an error, so that the user sees that error and no others.
fn keeping_item(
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

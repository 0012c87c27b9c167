//! Recognises hwtest's test attributes on an item, and converts each to code that builds the
//! runtime's `Attr`.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote};
use syn::parse::Parser;
use syn::spanned::Spanned;
use syn::{Attribute, Error, Ident, LitStr, Meta, Path};

use crate::arguments::{AttributeArguments, Usage};
use crate::compiler::{CRATE_NAME, HWTEST};
use crate::environment::{self, AssignedVariables};
use crate::register::{optional, place};

/// Defines [`AttributeKind`] from a table of each attribute's variant, name and usage example.
macro_rules! kinds {
    ($($kind:ident $name:literal $usage:literal,)*) => {
        #[derive(Clone, Copy, PartialEq, Eq)]
        pub(crate) enum AttributeKind { $($kind,)* }

        impl AttributeKind {
            fn named(name: &str) -> Option<Self> {
                match name { $($name => Some(Self::$kind),)* _ => None }
            }

            pub(crate) fn name(self) -> &'static str {
                match self { $(Self::$kind => $name,)* }
            }

            pub(crate) fn usage(self) -> Usage {
                Usage(match self { $(Self::$kind => $usage,)* })
            }
        }
    };
}

kinds! {
    Test "test" "`#[test]`",
    Trials "trials" "`#[trials]`",
    Hw "hw" "`#[hw(GENERIC)]`, or ACCELERATOR, CPU, CUDA, ROCM, MPS, XPU, NPU or TPU",
    Gpu "gpu" r#"`#[gpu]` or `#[gpu(count = 2, when = "memory >= 40GiB", shared)]`; it also takes `count = all`, `memory = "4GiB"`, `from = provider`, `each` and `also_cpu`, or `none` alone"#,
    Env "env" r#"`#[env("A=1", unset = "B", prepend = "PATH=/opt/bin", when = "gpu")]`"#,
    Variants "variants" r#"`#[variants(default, eager("A=1", unset = "B"), SHARED_CONST)]`"#,
    Requires "requires" r#"`#[requires("rocm >= 7.0")]` or `#[requires("ptrace", reason = "why")]`"#,
    Xfail "xfail" r#"`#[xfail(when = "apu", reason = "why", matches = "regex", strict = false)]`"#,
    Tags "tags" "`#[tags(slow, sampling)]`",
    Timeout "timeout" r#"`#[timeout("30s")]`"#,
    Retries "retries" "`#[retries(2)]`",
    Cpus "cpus" "`#[cpus(4)]`",
    Exclusive "exclusive" r#"`#[exclusive]` or `#[exclusive("port")]`"#,
    Isolated "isolated" "`#[isolated]` or `#[isolated(main_thread)]`",
    DependsOn "depends_on" "`#[depends_on(other, super::module::third)]`",
    Params "params" "`#[params(size = [1, 2], mode = modes())]`",
    Types "types" "`#[types(T = [u8, u16])]`",
    Mpi "mpi" "`#[mpi(ranks = 2)]` or `#[mpi(ranks = [2, 4], optional)]`",
    Preserve "preserve" r#"`#[preserve("trace.json")]`"#,
    Wrap "wrap" r#"`#[wrap("valgrind -q --error-exitcode=9")]`"#,
    Agree "agree" "`#[agree]`, `#[agree(rtol = 1e-3, atol = 1e-5)]` or `#[agree(ulps = 4)]`",
}

const CLASSES: [&str; 9] =
    ["GENERIC", "ACCELERATOR", "CPU", "CUDA", "ROCM", "MPS", "XPU", "NPU", "TPU"];

impl AttributeKind {
    /// Recognises the paths `name` and `hwtest::name`, and the full path of the built-in `test`,
    /// which other macros emit.
    pub(crate) fn of(path: &Path) -> Option<Self> {
        let kind = Self::named(&path.segments.last()?.ident.to_string())?;
        let first = &path.segments[0].ident;
        let built_in = kind == Self::Test && (first == "core" || first == "std");
        (path.segments.len() == 1 || first == "hwtest" || first == *CRATE_NAME || built_in)
            .then_some(kind)
    }

    /// Like [`Self::of`], but ignores a `#[timeout]` whose argument is not a string. That form
    /// belongs to ntest or rstest.
    pub(crate) fn of_attribute(attribute: &Attribute) -> Option<Self> {
        let is_foreign =
            attribute.path().is_ident("timeout") && attribute.parse_args::<LitStr>().is_err();
        Self::of(attribute.path()).filter(|_| !is_foreign)
    }

    /// Whether the attribute allows a signature that the built-in `#[test]` rejects: arguments,
    /// generics, or a return type that is not `Termination`.
    pub(crate) fn allows_special_signature(self) -> bool {
        matches!(self, Self::Trials | Self::Params | Self::Types | Self::Agree)
    }

    /// Whether the attribute may appear more than once on an item.
    fn may_repeat(self) -> bool {
        use AttributeKind::*;
        matches!(self, Test | Env | Requires | Xfail | Tags | Exclusive | DependsOn | Preserve)
            || matches!(self, Params | Types)
    }
}

/// One of hwtest's attributes, with its arguments still unparsed.
pub(crate) struct RawAttribute {
    pub(crate) kind: AttributeKind,
    pub(crate) span: Span,
    pub(crate) arguments: TokenStream,
}

impl RawAttribute {
    /// Represents the attribute that the compiler is expanding, which is no longer on the item.
    pub(crate) fn invoked(kind: AttributeKind, arguments: TokenStream) -> Self {
        Self { kind, span: Span::call_site(), arguments }
    }

    pub(crate) fn read(kind: AttributeKind, attribute: &Attribute) -> syn::Result<Self> {
        let span = attribute.path().span();
        let arguments = match &attribute.meta {
            Meta::Path(_) => TokenStream::new(),
            Meta::List(list) => list.tokens.clone(),
            Meta::NameValue(_) => return Err(kind.usage().error(span, "expected parentheses")),
        };
        Ok(Self { kind, span, arguments })
    }

    /// Parses a list of hwtest's attributes, such as the input of `defaults!`. Any other input is
    /// an error with the message `usage`.
    pub(crate) fn list(tokens: TokenStream, usage: &str) -> syn::Result<Vec<Self>> {
        let attributes = Attribute::parse_outer
            .parse2(tokens)
            .map_err(|error| Error::new(error.span(), usage))?;
        let read = |attribute: &Attribute| match AttributeKind::of(attribute.path()) {
            Some(kind) => Self::read(kind, attribute),
            None => Err(Error::new_spanned(attribute.path(), usage)),
        };
        attributes.iter().map(read).collect()
    }

    pub(crate) fn error(&self, problem: &str) -> Error {
        self.kind.usage().error(self.span, problem)
    }

    fn required<T>(&self, value: Option<T>, what: &str) -> syn::Result<T> {
        value.ok_or_else(|| self.error(&format!("expected {what}")))
    }

    fn non_empty<T>(&self, values: Vec<T>, what: &str) -> syn::Result<Vec<T>> {
        self.required(Some(values).filter(|values| !values.is_empty()), what)
    }
}

/// Generates the `Attr` expressions for the attributes of one item.
pub(crate) fn emit(written: &[RawAttribute]) -> syn::Result<Vec<TokenStream>> {
    let mut keys = AssignedVariables::default();
    let mut attrs = Vec::new();
    for (index, attribute) in written.iter().enumerate() {
        let kind = attribute.kind;
        if !kind.may_repeat() && written[..index].iter().any(|earlier| earlier.kind == kind) {
            let problem = format!("`#[{}]` appears twice on this item; keep one", kind.name());
            return Err(Error::new(attribute.span, problem));
        }
        let variant = match kind {
            AttributeKind::Params | AttributeKind::Types => continue,
            AttributeKind::Variants => Some(environment::variants(attribute)?),
            AttributeKind::Agree => Some(quote!(Agree(#HWTEST::__private::judge))),
            AttributeKind::DependsOn => Some(depends_on(attribute)?),
            _ => with_plain_arguments(attribute, &mut keys)?,
        };
        attrs.extend(variant.map(|variant| quote!(#HWTEST::__private::Attr::#variant)));
    }
    Ok(attrs)
}

/// Generates the `Attr` variant for an attribute whose arguments are literals, flags and
/// `key = value` pairs. Returns `None` for `#[test]` and `#[trials]`, which need no `Attr`.
fn with_plain_arguments(
    written: &RawAttribute,
    keys: &mut AssignedVariables,
) -> syn::Result<Option<TokenStream>> {
    let usage = written.kind.usage();
    let mut arguments = AttributeArguments::parse(written.arguments.clone(), usage)?;
    let variant = match written.kind {
        AttributeKind::Hw => class(&written.required(arguments.word(), "a class")?)?,
        AttributeKind::Gpu if arguments.flag("none") => quote!(NoGpu),
        AttributeKind::Gpu => gpu(&mut arguments)?,
        AttributeKind::Env => {
            let changes = written.non_empty(keys.changes(&mut arguments, usage)?, "a variable")?;
            let when = when(&mut arguments)?;
            quote!(Env { changes: &[#(#changes),*], when: #when })
        }
        AttributeKind::Requires => {
            let condition = quoted(&written.required(arguments.string(None)?, "a condition")?);
            let reason = optional(arguments.string(Some("reason"))?);
            quote!(Requires { condition: #condition, reason: #reason })
        }
        AttributeKind::Xfail => {
            let when = when(&mut arguments)?;
            let reason = optional(arguments.string(Some("reason"))?);
            let matches = optional(arguments.string(Some("matches"))?.as_ref().map(quoted));
            let strict = arguments.boolean("strict")?.unwrap_or(true);
            quote!(Xfail { when: #when, reason: #reason, matches: #matches, strict: #strict })
        }
        AttributeKind::Tags => {
            let words = std::iter::from_fn(|| arguments.word()).map(|word| word.to_string());
            let tags = written.non_empty(words.collect(), "a tag, without quotes")?;
            quote!(Tags(&[#(#tags),*]))
        }
        AttributeKind::Timeout => timeout(&written.required(arguments.string(None)?, "a time")?)?,
        AttributeKind::Retries => {
            let retries = written.required(arguments.number(None, 0)?, "a number")?;
            quote!(Retries(#retries))
        }
        AttributeKind::Cpus => {
            let cpus = written.required(arguments.number(None, 1)?, "a number")?;
            quote!(Cpus(#cpus))
        }
        AttributeKind::Exclusive => match arguments.strings(None)?.as_slice() {
            [] => quote!(Alone),
            locks => quote!(Locks(&[#(#locks),*])),
        },
        AttributeKind::Isolated => {
            let main_thread = arguments.flag("main_thread");
            quote!(Isolated { main_thread: #main_thread })
        }
        AttributeKind::Mpi => {
            let list = arguments.numbers("ranks", 1)?;
            let is_list = list.is_some();
            let ranks =
                list.map_or_else(|| arguments.number(Some("ranks"), 1).map(Vec::from_iter), Ok)?;
            let ranks = written.non_empty(ranks, "`ranks`")?;
            let optional = arguments.flag("optional");
            quote!(Mpi { ranks: &[#(#ranks),*], is_list: #is_list, optional: #optional })
        }
        AttributeKind::Preserve => {
            preserve(&written.non_empty(arguments.strings(None)?, "a file name")?)?
        }
        AttributeKind::Wrap => wrap(&written.required(arguments.string(None)?, "a command")?)?,
        _ => return arguments.finish().map(|()| None),
    };
    arguments.finish()?;
    Ok(Some(variant))
}

fn gpu(arguments: &mut AttributeArguments) -> syn::Result<TokenStream> {
    let count = if arguments.is_word("count", "all") {
        quote!(All)
    } else {
        let count = arguments.number(Some("count"), 1)?.unwrap_or(1) as usize;
        quote!(Exactly(#count))
    };
    let when = when(arguments)?;
    let from = optional(arguments.path("from")?.as_ref().map(provider));
    let memory = optional(arguments.string(Some("memory"))?.as_ref().map(quoted));
    let [shared, each, also_cpu] = ["shared", "each", "also_cpu"].map(|name| arguments.flag(name));
    Ok(quote!(Gpu(#HWTEST::__private::DeclaredGpu {
        count: #HWTEST::__private::Count::#count, when: #when, shared: #shared, from: #from, memory: #memory,
        each: #each, also_cpu: #also_cpu
    })))
}

/// Generates the name and source location of the provider in `#[gpu(from = path)]`.
///
/// The generated code refers to the function itself, so that a provider in a library gets linked
/// and an import of it counts as used. Like a probe's name, a provider's name is valid in the whole
/// binary, so a bare name that is not in scope resolves to a dummy function of that name.
fn provider(path: &Path) -> TokenStream {
    let place = place(path.span());
    let mut name = quote!(::core::any::type_name_of_val(&#path));
    if let Some(mut dummy) = path.get_ident().cloned() {
        dummy.set_span(Span::call_site());
        name = quote!({ fn #dummy() {} { use self::*; #name } });
    }
    quote!((|| #name, #place))
}

fn class(word: &Ident) -> syn::Result<TokenStream> {
    let name = word.to_string();
    if !CLASSES.contains(&name.as_str()) {
        return Err(AttributeKind::Hw
            .usage()
            .error(word.span(), format_args!("unknown class `{name}`")));
    }
    let variant = quote::format_ident!("{}{}", &name[..1], name[1..].to_lowercase());
    Ok(quote!(Class(#HWTEST::__private::Class::#variant)))
}

fn when(arguments: &mut AttributeArguments) -> syn::Result<TokenStream> {
    Ok(optional(arguments.string(Some("when"))?.as_ref().map(quoted)))
}

/// Generates a string with its source location, for text that is parsed at run time. A condition
/// cannot be parsed earlier, because it may name the user's probes.
fn quoted(text: &LitStr) -> TokenStream {
    let place = place(text.span());
    quote!(#HWTEST::__private::DeclaredText { text: #text, place: #place })
}

fn timeout(text: &LitStr) -> syn::Result<TokenStream> {
    let refuse = |problem: &dyn std::fmt::Display| {
        AttributeKind::Timeout.usage().error(text.span(), problem)
    };
    let limit = humantime::parse_duration(&text.value()).map_err(|error| refuse(&error))?;
    if limit.is_zero() {
        return Err(refuse(&"the time limit must be greater than zero"));
    }
    let (seconds, nanoseconds) = (limit.as_secs(), limit.subsec_nanos());
    Ok(quote!(Timeout(#HWTEST::__private::Duration::new(#seconds, #nanoseconds))))
}

fn wrap(command: &LitStr) -> syn::Result<TokenStream> {
    match shlex::split(&command.value()).filter(|words| !words.is_empty()) {
        Some(words) => Ok(quote!(Wrap(&[#(#words),*]))),
        None => Err(AttributeKind::Wrap
            .usage()
            .error(command.span(), "expected a command, with its quotes closed")),
    }
}

fn preserve(files: &[LitStr]) -> syn::Result<TokenStream> {
    let outside = |file: &&LitStr| file.value().split('/').any(|part| matches!(part, "" | ".."));
    match files.iter().find(outside) {
        Some(file) => Err(AttributeKind::Preserve
            .usage()
            .error(file.span(), "expected a path inside the test's directory")),
        None => Ok(quote!(Preserve(&[#(#files),*]))),
    }
}

fn depends_on(written: &RawAttribute) -> syn::Result<TokenStream> {
    let paths: Vec<Path> = written.kind.usage().list(written.arguments.clone())?;
    let paths = written.non_empty(paths, "a test's path")?.into_iter().map(|path| {
        let text = path.to_token_stream().to_string().replace(' ', "");
        let place = place(path.span());
        quote!(#HWTEST::__private::DeclaredText { text: #text, place: #place })
    });
    Ok(quote!(DependsOn { from: ::core::module_path!(), paths: &[#(#paths),*] }))
}

//! Our attributes: finding them on an item, and turning each into an `Attr` of the library.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote};
use syn::parse::Parser;
use syn::spanned::Spanned;
use syn::{Attribute, Error, Ident, LitStr, Meta, Path};

use crate::arguments::{Arguments, Usage};
use crate::compiler::{CRATE_NAME, HWTEST};
use crate::environment::{self, Keys};
use crate::register::{optional, place};

macro_rules! kinds {
    ($($kind:ident $name:literal $usage:literal,)*) => {
        #[derive(Clone, Copy, PartialEq, Eq)]
        pub(crate) enum Kind { $($kind,)* }

        impl Kind {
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

impl Kind {
    /// Recognises `name` and `hwtest::name`, and the built-in `test` that other macros emit.
    pub(crate) fn of(path: &Path) -> Option<Self> {
        let kind = Self::named(&path.segments.last()?.ident.to_string())?;
        let first = &path.segments[0].ident;
        let built_in = kind == Self::Test && (first == "core" || first == "std");
        (path.segments.len() == 1 || first == "hwtest" || first == *CRATE_NAME || built_in)
            .then_some(kind)
    }

    /// The same, except for a `#[timeout]` without a string, which is ntest's or rstest's.
    pub(crate) fn of_attribute(attribute: &Attribute) -> Option<Self> {
        let is_foreign =
            attribute.path().is_ident("timeout") && attribute.parse_args::<LitStr>().is_err();
        Self::of(attribute.path()).filter(|_| !is_foreign)
    }

    /// Whether it explains a signature that the built-in `#[test]` would refuse.
    pub(crate) fn shapes_the_call(self) -> bool {
        matches!(self, Self::Trials | Self::Params | Self::Types | Self::Agree)
    }

    fn repeats(self) -> bool {
        use Kind::*;
        matches!(self, Test | Env | Requires | Xfail | Tags | Exclusive | DependsOn | Preserve)
            || matches!(self, Params | Types)
    }
}

/// One of our attributes as the user wrote it.
pub(crate) struct Written {
    pub(crate) kind: Kind,
    pub(crate) span: Span,
    pub(crate) arguments: TokenStream,
}

impl Written {
    pub(crate) fn invoked(kind: Kind, arguments: TokenStream) -> Self {
        Self { kind, span: Span::call_site(), arguments }
    }

    pub(crate) fn read(kind: Kind, attribute: &Attribute) -> syn::Result<Self> {
        let span = attribute.path().span();
        let arguments = match &attribute.meta {
            Meta::Path(_) => TokenStream::new(),
            Meta::List(list) => list.tokens.clone(),
            Meta::NameValue(_) => return Err(kind.usage().error(span, "expected parentheses")),
        };
        Ok(Self { kind, span, arguments })
    }

    /// A list of our attributes, as `defaults!` takes it. `usage` is the error for anything else.
    pub(crate) fn list(tokens: TokenStream, usage: &str) -> syn::Result<Vec<Self>> {
        let attributes = Attribute::parse_outer
            .parse2(tokens)
            .map_err(|error| Error::new(error.span(), usage))?;
        let read = |attribute: &Attribute| match Kind::of(attribute.path()) {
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

    fn some<T>(&self, values: Vec<T>, what: &str) -> syn::Result<Vec<T>> {
        self.required(Some(values).filter(|values| !values.is_empty()), what)
    }
}

/// The `Attr` values for the attributes of one item.
pub(crate) fn emit(written: &[Written]) -> syn::Result<Vec<TokenStream>> {
    let mut keys = Keys::default();
    let mut attrs = Vec::new();
    for (index, attribute) in written.iter().enumerate() {
        let kind = attribute.kind;
        if !kind.repeats() && written[..index].iter().any(|earlier| earlier.kind == kind) {
            let problem = format!("`#[{}]` stands twice on this item; keep one", kind.name());
            return Err(Error::new(attribute.span, problem));
        }
        let variant = match kind {
            Kind::Params | Kind::Types => continue,
            Kind::Variants => Some(environment::variants(attribute)?),
            Kind::Agree => Some(quote!(Agree(#HWTEST::__private::judge))),
            Kind::DependsOn => Some(depends_on(attribute)?),
            _ => with_plain_arguments(attribute, &mut keys)?,
        };
        attrs.extend(variant.map(|variant| quote!(#HWTEST::__private::Attr::#variant)));
    }
    Ok(attrs)
}

fn with_plain_arguments(written: &Written, keys: &mut Keys) -> syn::Result<Option<TokenStream>> {
    let usage = written.kind.usage();
    let mut arguments = Arguments::parse(written.arguments.clone(), usage)?;
    let variant = match written.kind {
        Kind::Hw => class(&written.required(arguments.word(), "a class")?)?,
        Kind::Gpu if arguments.flag("none") => quote!(NoGpu),
        Kind::Gpu => gpu(&mut arguments)?,
        Kind::Env => {
            let changes = written.some(keys.changes(&mut arguments, usage)?, "a variable")?;
            let when = when(&mut arguments)?;
            quote!(Env { changes: &[#(#changes),*], when: #when })
        }
        Kind::Requires => {
            let condition = quoted(&written.required(arguments.string(None)?, "a condition")?);
            let reason = optional(arguments.string(Some("reason"))?);
            quote!(Requires { condition: #condition, reason: #reason })
        }
        Kind::Xfail => {
            let when = when(&mut arguments)?;
            let reason = optional(arguments.string(Some("reason"))?);
            let matches = optional(arguments.string(Some("matches"))?.as_ref().map(quoted));
            let strict = arguments.boolean("strict")?.unwrap_or(true);
            quote!(Xfail { when: #when, reason: #reason, matches: #matches, strict: #strict })
        }
        Kind::Tags => {
            let words = std::iter::from_fn(|| arguments.word()).map(|word| word.to_string());
            let tags = written.some(words.collect(), "a tag, without quotes")?;
            quote!(Tags(&[#(#tags),*]))
        }
        Kind::Timeout => timeout(&written.required(arguments.string(None)?, "a time")?)?,
        Kind::Retries => {
            let retries = written.required(arguments.number(None, 0)?, "a number")?;
            quote!(Retries(#retries))
        }
        Kind::Cpus => {
            let cpus = written.required(arguments.number(None, 1)?, "a number")?;
            quote!(Cpus(#cpus))
        }
        Kind::Exclusive => match arguments.strings(None)?.as_slice() {
            [] => quote!(Alone),
            locks => quote!(Locks(&[#(#locks),*])),
        },
        Kind::Isolated => {
            let main_thread = arguments.flag("main_thread");
            quote!(Isolated { main_thread: #main_thread })
        }
        Kind::Mpi => {
            let list = arguments.numbers("ranks", 1)?;
            let is_list = list.is_some();
            let ranks =
                list.map_or_else(|| arguments.number(Some("ranks"), 1).map(Vec::from_iter), Ok)?;
            let ranks = written.some(ranks, "`ranks`")?;
            let optional = arguments.flag("optional");
            quote!(Mpi { ranks: &[#(#ranks),*], is_list: #is_list, optional: #optional })
        }
        Kind::Preserve => preserve(&written.some(arguments.strings(None)?, "a file name")?)?,
        Kind::Wrap => wrap(&written.required(arguments.string(None)?, "a command")?)?,
        _ => return arguments.finish().map(|()| None),
    };
    arguments.finish()?;
    Ok(Some(variant))
}

fn gpu(arguments: &mut Arguments) -> syn::Result<TokenStream> {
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
    Ok(quote!(Gpu(#HWTEST::__private::Gpu {
        count: #HWTEST::__private::Count::#count, when: #when, shared: #shared, from: #from, memory: #memory,
        each: #each, also_cpu: #also_cpu
    })))
}

/// The function is named in code, so that a library's is linked and an import of it is used. A bare name
/// that is not in scope finds a dummy, since a provider's name holds in the whole binary, as a probe's does.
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
        return Err(Kind::Hw.usage().error(word.span(), format_args!("unknown class `{name}`")));
    }
    let variant = quote::format_ident!("{}{}", &name[..1], name[1..].to_lowercase());
    Ok(quote!(Class(#HWTEST::__private::Class::#variant)))
}

fn when(arguments: &mut Arguments) -> syn::Result<TokenStream> {
    Ok(optional(arguments.string(Some("when"))?.as_ref().map(quoted)))
}

/// Text that is parsed at run time, as a condition must be to know the user's probes.
fn quoted(text: &LitStr) -> TokenStream {
    let place = place(text.span());
    quote!(#HWTEST::__private::Quoted { text: #text, place: #place })
}

fn timeout(text: &LitStr) -> syn::Result<TokenStream> {
    let refuse =
        |problem: &dyn std::fmt::Display| Kind::Timeout.usage().error(text.span(), problem);
    let limit = humantime::parse_duration(&text.value()).map_err(|error| refuse(&error))?;
    if limit.is_zero() {
        return Err(refuse(&"a limit of zero would end every test"));
    }
    let (seconds, nanoseconds) = (limit.as_secs(), limit.subsec_nanos());
    Ok(quote!(Timeout(#HWTEST::__private::Duration::new(#seconds, #nanoseconds))))
}

fn wrap(command: &LitStr) -> syn::Result<TokenStream> {
    match shlex::split(&command.value()).filter(|words| !words.is_empty()) {
        Some(words) => Ok(quote!(Wrap(&[#(#words),*]))),
        None => Err(Kind::Wrap
            .usage()
            .error(command.span(), "expected a command, with its quotes closed")),
    }
}

fn preserve(files: &[LitStr]) -> syn::Result<TokenStream> {
    let outside = |file: &&LitStr| file.value().split('/').any(|part| matches!(part, "" | ".."));
    match files.iter().find(outside) {
        Some(file) => Err(Kind::Preserve
            .usage()
            .error(file.span(), "expected a path inside the test's directory")),
        None => Ok(quote!(Preserve(&[#(#files),*]))),
    }
}

fn depends_on(written: &Written) -> syn::Result<TokenStream> {
    let paths: Vec<Path> = written.kind.usage().list(written.arguments.clone())?;
    let paths = written.some(paths, "a test's path")?.into_iter().map(|path| {
        let text = path.to_token_stream().to_string().replace(' ', "");
        let place = place(path.span());
        quote!(#HWTEST::__private::Quoted { text: #text, place: #place })
    });
    Ok(quote!(DependsOn { from: ::core::module_path!(), paths: &[#(#paths),*] }))
}

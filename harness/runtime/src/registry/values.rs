//! Traits for the return types of probes, providers, and set-up and teardown functions.

use std::collections::{BTreeMap, HashMap};
use std::fmt::Display;

use crate::model::{Device, Exports, Fact, Kind, Version};

#[diagnostic::on_unimplemented(
    message = "a probe cannot return `{Self}`",
    note = "return `bool`, a number, a string or `hwtest::Version`, or an `Option` or `Result` of one"
)]
pub trait ProbeValue {
    const KIND: Kind;

    fn into_fact(self) -> Result<Option<Fact>, String>;
}

macro_rules! probe_values {
    ($kind:ident, $($type:ty)*) => {$(
        impl ProbeValue for $type {
            const KIND: Kind = Kind::$kind;

            fn into_fact(self) -> Result<Option<Fact>, String> {
                Ok(Some(self.into()))
            }
        }
    )*};
}

probe_values!(Bool, bool);
probe_values!(Version, Version);
probe_values!(Text, String & str);
probe_values!(Number, u8 u16 u32 u64 usize i8 i16 i32 i64 isize f32 f64);

impl<T: ProbeValue> ProbeValue for Option<T> {
    const KIND: Kind = T::KIND;

    fn into_fact(self) -> Result<Option<Fact>, String> {
        self.map_or(Ok(None), T::into_fact)
    }
}

impl<T: ProbeValue, E: Display> ProbeValue for Result<T, E> {
    const KIND: Kind = T::KIND;

    fn into_fact(self) -> Result<Option<Fact>, String> {
        self.map_err(|error| format!("{error:#}"))?.into_fact()
    }
}

#[diagnostic::on_unimplemented(
    message = "a set-up or teardown function cannot return `{Self}`",
    note = "return `()`, pairs of names and values to export, or a `Result` of either"
)]
pub trait HookValue {
    fn into_exports(self) -> Result<Exports, String>;
}

impl HookValue for () {
    fn into_exports(self) -> Result<Exports, String> {
        Ok(Vec::new())
    }
}

macro_rules! hook_values {
    ($([$($generics:tt)*] $type:ty,)*) => {$(
        impl<K: Display, V: Display, $($generics)*> HookValue for $type {
            fn into_exports(self) -> Result<Exports, String> {
                Ok(self.into_iter().map(|(k, v)| (k.to_string(), v.to_string())).collect())
            }
        }
    )*};
}

hook_values! {
    [] Vec<(K, V)>,
    [const N: usize] [(K, V); N],
    [] BTreeMap<K, V>,
    [S] HashMap<K, V, S>,
}

impl<T: HookValue, E: Display> HookValue for Result<T, E> {
    fn into_exports(self) -> Result<Exports, String> {
        self.map_err(|error| format!("{error:#}"))?.into_exports()
    }
}

#[diagnostic::on_unimplemented(
    message = "a provider cannot return `{Self}`",
    note = "return `Vec<hwtest::Device>`, or a `Result` of it"
)]
pub trait ProviderValue {
    fn into_devices(self) -> Result<Vec<Device>, String>;
}

impl ProviderValue for Vec<Device> {
    fn into_devices(self) -> Result<Vec<Device>, String> {
        Ok(self)
    }
}

impl<E: Display> ProviderValue for Result<Vec<Device>, E> {
    fn into_devices(self) -> Result<Vec<Device>, String> {
        self.map_err(|error| format!("{error:#}"))
    }
}

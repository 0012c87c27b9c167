//! The values of `#[params]`: how they are named, listed and picked.

use std::any::Any;
use std::fmt::{self, Debug, Display};
use std::process::ExitCode;

use super::spares::{Keeper, Spares};
use crate::model::{Axis, Combination, Value, fingerprint};

/// A value for `#[params]` that has a name of its own, or that is a skip.
///
/// The test's argument has the type `T`.
///
/// ```
/// use hwtest::Param;
/// use std::path::PathBuf;
///
/// fn pythons() -> [Param<PathBuf>; 2] {
///     ["3.11", "3.12"].map(|version| {
///         let path = PathBuf::from(format!("/usr/bin/python{version}"));
///         match path.exists() {
///             true => Param::new(version, path),
///             false => Param::skip(version, format!("Python {version} is not installed")),
///         }
///     })
/// }
///
/// #[hwtest::params(python = pythons())]
/// fn imports(python: PathBuf) {}
/// ```
#[derive(Clone, Debug)]
pub struct Param<T> {
    name: String,
    value: Result<T, String>,
}

impl<T> Param<T> {
    /// A value that is called `name` in the instance's name.
    ///
    /// ```
    /// let empty = hwtest::Param::new("empty", Vec::<u8>::new());
    /// ```
    pub fn new(name: impl Display, value: T) -> Self {
        Self { name: name.to_string(), value: Ok(value) }
    }

    /// A value that is missing: its instances are skipped with `reason`.
    ///
    /// ```
    /// let huge = hwtest::Param::<usize>::skip("huge", "needs a larger disk");
    /// ```
    pub fn skip(name: impl Display, reason: impl Display) -> Self {
        Self { name: name.to_string(), value: Err(reason.to_string()) }
    }
}

impl<T> Display for Param<T> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.name)
    }
}

#[diagnostic::on_unimplemented(
    message = "the values of this parameter are `{Self}`, but the test's argument is `{T}`"
)]
pub trait IntoArgument<T> {
    /// The argument, or the reason to skip.
    fn into_argument(self) -> Result<T, String>;
}

impl<T> IntoArgument<T> for T {
    fn into_argument(self) -> Result<T, String> {
        Ok(self)
    }
}

impl<T> IntoArgument<T> for Param<T> {
    fn into_argument(self) -> Result<T, String> {
        self.value
    }
}

/// Method lookup on `&Named` tries `Display` first, and `Debug` after one more auto-reference.
pub struct Named<'a, T>(pub &'a T);

pub trait NameByDisplay {
    fn value_name(&self) -> String;
}

impl<T: Display> NameByDisplay for Named<'_, T> {
    fn value_name(&self) -> String {
        self.0.to_string()
    }
}

pub trait NameByDebug {
    fn value_name(&self) -> String;
}

impl<T: Debug> NameByDebug for &Named<'_, T> {
    fn value_name(&self) -> String {
        format!("{:?}", self.0)
    }
}

/// Passed to a test's closure, to list its parameters or to pick one combination.
pub struct Params<'a>(Mode<'a>);

enum Mode<'a> {
    List(Vec<Axis>),
    Pick(Picking<'a>),
}

struct Picking<'a> {
    planned: &'a Combination,
    /// Of the values that have been picked so far.
    names: Vec<String>,
    spares: &'a mut Spares,
    on_begin: &'a dyn Fn(),
}

impl<'a> Params<'a> {
    pub(crate) fn list(body: ParamsBody) -> Vec<Axis> {
        let mut params = Self(Mode::List(Vec::new()));
        body(&mut params);
        let Mode::List(axes) = params.0 else { unreachable!("the mode never changes") };
        axes
    }

    /// Makes the values, calls `on_begin` and runs the test, unless they are not the planned ones.
    pub(crate) fn run(
        body: ParamsBody,
        planned: &'a Combination,
        spares: &'a mut Spares,
        on_begin: &'a dyn Fn(),
    ) -> Option<ExitCode> {
        body(&mut Self(Mode::Pick(Picking { planned, names: Vec::new(), spares, on_begin })))
    }

    /// The next parameter's value, if an earlier instance has left it over. Then `choose` is not
    /// called, and its list is not made.
    pub fn spare<T: Any>(&mut self) -> Option<Option<T>> {
        let Mode::Pick(Picking { planned, names, spares, .. }) = &mut self.0 else { return None };
        let (name, value) = spares.take(names.len(), *planned.positions.get(names.len())?)?;
        names.push(name);
        Some(match value.downcast::<T>() {
            Ok(value) => Some(*value),
            Err(value) => value.downcast::<Param<T>>().ok().and_then(|param| param.value.ok()),
        })
    }

    pub fn choose<T, I>(
        &mut self,
        name: &str,
        keeper: Keeper<I::Item>,
        values: I,
        name_of: impl Fn(&I::Item) -> String,
    ) -> Option<T>
    where
        I: IntoIterator<Item: IntoArgument<T>>,
    {
        match &mut self.0 {
            Mode::List(axes) => {
                let values = values.into_iter().take(Axis::MOST_INSTANCES + 1).map(|value| Value {
                    name: name_of(&value),
                    skip: value.into_argument().err(),
                });
                axes.push(Axis { name: name.to_owned(), values: values.collect() });
                None
            }
            Mode::Pick(Picking { planned, names, spares, .. }) => {
                let (axis, wanted) = (names.len(), *planned.positions.get(names.len())?);
                let value = match keeper {
                    None => values.into_iter().nth(wanted)?,
                    Some(boxed) => {
                        let mut picked = None;
                        for (position, value) in values.into_iter().enumerate() {
                            if position == wanted {
                                picked = Some(value);
                            } else {
                                spares.keep(axis, position, (name_of(&value), boxed(value)));
                            }
                        }
                        picked?
                    }
                };
                names.push(name_of(&value));
                value.into_argument().ok()
            }
        }
    }

    /// Stands between the choices and the test's body, which runs only if this gives `Some`.
    pub fn begin(&self) -> Option<()> {
        let Mode::Pick(Picking { planned, names, on_begin, .. }) = &self.0 else { return None };
        (fingerprint(names.iter().map(String::as_str)) == planned.picked).then(on_begin)
    }
}

pub(crate) type ParamsBody = fn(&mut Params) -> Option<ExitCode>;

//! The values of `#[params]`: how they are named, listed and picked.

use std::any::Any;
use std::fmt::{self, Debug, Display};
use std::process::ExitCode;

use super::spares::{BoxForCache, Spares};
use crate::model::{Axis, Combination, Value, fingerprint};

/// A value for `#[params]` that has a name of its own, or that skips its instances.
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
    /// Creates a value that is called `name` in the instance's name.
    ///
    /// ```
    /// let empty = hwtest::Param::new("empty", Vec::<u8>::new());
    /// ```
    pub fn new(name: impl Display, value: T) -> Self {
        Self { name: name.to_string(), value: Ok(value) }
    }

    /// Creates a missing value, whose instances are skipped with `reason`.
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
    /// Returns the test's argument, or the reason to skip the instance.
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

/// Names a value by `Display` if it has that trait, or else by `Debug` (autoref specialization).
/// Method lookup on `&Named` finds [`NameByDisplay`] first, and [`NameByDebug`] after one more
/// auto-reference.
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

/// The argument of the closure that `#[params]` generates. The same closure either lists all
/// parameter values, or picks one combination and runs the test.
pub struct Params<'a>(ParamsMode<'a>);

enum ParamsMode<'a> {
    List(Vec<Axis>),
    Pick(Picking<'a>),
}

struct Picking<'a> {
    planned: &'a Combination,
    /// The names of the values picked so far.
    names: Vec<String>,
    spares: &'a mut Spares,
    on_begin: &'a dyn Fn(),
}

impl<'a> Params<'a> {
    /// Returns every parameter's values, without running the test.
    pub(crate) fn list(body: ParamsBody) -> Vec<Axis> {
        let mut params = Self(ParamsMode::List(Vec::new()));
        body(&mut params);
        let ParamsMode::List(axes) = params.0 else { unreachable!("the mode never changes") };
        axes
    }

    /// Creates the planned values, calls `on_begin` and runs the test. Returns `None` without
    /// running the test if the values differ from the plan.
    pub(crate) fn run(
        body: ParamsBody,
        planned: &'a Combination,
        spares: &'a mut Spares,
        on_begin: &'a dyn Fn(),
    ) -> Option<ExitCode> {
        body(&mut Self(ParamsMode::Pick(Picking { planned, names: Vec::new(), spares, on_begin })))
    }

    /// Returns the next parameter's value if an earlier instance left it in the cache. The caller
    /// then skips [`Params::choose`], and so does not evaluate the list.
    pub fn spare<T: Any>(&mut self) -> Option<Option<T>> {
        let ParamsMode::Pick(Picking { planned, names, spares, .. }) = &mut self.0 else {
            return None;
        };
        let (name, value) = spares.take(names.len(), *planned.positions.get(names.len())?)?;
        names.push(name);
        Some(match value.downcast::<T>() {
            Ok(value) => Some(*value),
            Err(value) => value.downcast::<Param<T>>().ok().and_then(|param| param.value.ok()),
        })
    }

    /// Handles the next parameter. When listing, records the names of `values` and returns `None`.
    /// When picking, returns the planned value, and caches the others if there is a `keeper`.
    pub fn choose<T, I>(
        &mut self,
        name: &str,
        keeper: BoxForCache<I::Item>,
        values: I,
        name_of: impl Fn(&I::Item) -> String,
    ) -> Option<T>
    where
        I: IntoIterator<Item: IntoArgument<T>>,
    {
        match &mut self.0 {
            ParamsMode::List(axes) => {
                let values = values.into_iter().take(Axis::MAX_INSTANCES + 1).map(|value| Value {
                    name: name_of(&value),
                    skip: value.into_argument().err(),
                });
                axes.push(Axis { name: name.to_owned(), values: values.collect() });
                None
            }
            ParamsMode::Pick(Picking { planned, names, spares, .. }) => {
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

    /// Checks that the picked values are the planned ones, and calls `on_begin`. The test's body
    /// runs only if this returns `Some`, which it never does when listing.
    pub fn begin(&self) -> Option<()> {
        let ParamsMode::Pick(Picking { planned, names, on_begin, .. }) = &self.0 else {
            return None;
        };
        (fingerprint(names.iter().map(String::as_str)) == planned.picked).then(on_begin)
    }
}

pub(crate) type ParamsBody = fn(&mut Params) -> Option<ExitCode>;

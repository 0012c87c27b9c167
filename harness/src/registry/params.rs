//! The values of `#[params]`: how they are named, listed and picked.

use std::fmt::{self, Debug, Display};
use std::process::ExitCode;

use serde::{Deserialize, Serialize};

use crate::text::fixed_hash;

/// A value for [`#[params]`](macro@crate::params) that has a name of its own, or that is a skip.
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
/// #[hwtest::test]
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

/// One parameter and its values.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Axis {
    pub(crate) name: String,
    pub(crate) values: Vec<Value>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Value {
    pub(crate) name: String,
    pub(crate) skip: Option<String>,
}

/// One value of an axis.
pub(crate) struct Pick<'a> {
    position: usize,
    pub(crate) value: &'a Value,
}

/// The combination of values that has this number.
pub(crate) fn combination(axes: &[Axis], mut number: usize) -> Vec<Pick<'_>> {
    let mut picks = Vec::with_capacity(axes.len());
    for Axis { values, .. } in axes {
        let position = number % values.len();
        number /= values.len();
        picks.push(Pick { position, value: &values[position] });
    }
    picks
}

/// Passed to a test's closure, to list its parameters or to pick one combination.
pub struct Params<'a>(Mode<'a>);

enum Mode<'a> {
    List(Vec<Axis>),
    Pick(std::vec::IntoIter<Pick<'a>>),
}

impl<'a> Params<'a> {
    /// An endless iterator stops after this many, and is refused for making too many instances.
    pub(crate) const MOST_INSTANCES: usize = 1_000_000;

    pub(crate) fn list(body: ParamsBody) -> Vec<Axis> {
        let mut params = Self(Mode::List(Vec::new()));
        body(&mut params);
        let Mode::List(axes) = params.0 else { unreachable!("the mode never changes") };
        axes
    }

    /// Runs the test, unless a value is not the one that was planned.
    pub(crate) fn run(body: ParamsBody, picks: Vec<Pick<'a>>) -> Option<ExitCode> {
        body(&mut Self(Mode::Pick(picks.into_iter())))
    }

    pub fn choose<T, I>(
        &mut self,
        name: &str,
        values: I,
        name_of: impl Fn(&I::Item) -> String,
    ) -> Option<T>
    where
        I: IntoIterator<Item: IntoArgument<T>>,
    {
        match &mut self.0 {
            Mode::List(axes) => {
                let values = values.into_iter().take(Self::MOST_INSTANCES + 1).map(|value| Value {
                    name: plain(&name_of(&value)),
                    skip: value.into_argument().err(),
                });
                axes.push(Axis { name: name.to_owned(), values: values.collect() });
                None
            }
            Mode::Pick(picks) => {
                let pick = picks.next()?;
                let value = values.into_iter().nth(pick.position)?;
                (plain(&name_of(&value)) == pick.value.name).then(|| value.into_argument().ok())?
            }
        }
    }
}

pub(crate) type ParamsBody = fn(&mut Params) -> Option<ExitCode>;

/// Stands for a whole list in the check that a worker has the list that was planned.
pub(crate) fn fingerprint(axes: &[Axis]) -> u64 {
    let names = axes.iter().flat_map(|axis| &axis.values).map(|value| fixed_hash(&value.name));
    names.fold(0, |hash: u64, name| hash.wrapping_mul(31).wrapping_add(name))
}

fn plain(name: &str) -> String {
    if name.is_empty() {
        return "_".to_owned();
    }
    name.replace(|c: char| !c.is_alphanumeric() && !matches!(c, '.' | '-'), "_")
}

//! The `--features` of `init`. Each package is built on its own, so it gets only the features that
//! it has.

use cargo_metadata::Package;

use super::Result;

/// Splits the values of `--features` as cargo does.
fn names(values: &[String]) -> impl Iterator<Item = &str> {
    values.iter().flat_map(|value| value.split([',', ' '])).filter(|name| !name.is_empty())
}

/// Whether cargo takes `feature` for this package: one of its own, or `NAME/FEATURE` where `NAME`
/// is the package or one of its dependencies.
fn applies(feature: &str, package: &Package) -> bool {
    let Some((owner, _)) = feature.split_once('/') else {
        return package.features.contains_key(feature);
    };
    let mut dependencies =
        package.dependencies.iter().map(|it| it.rename.as_ref().unwrap_or(&it.name));
    package.name.as_str() == owner || dependencies.any(|name| name == owner)
}

pub(super) fn of_package<'a>(
    values: &'a [String],
    package: &'a Package,
) -> impl Iterator<Item = &'a str> {
    names(values).filter(|feature| applies(feature, package))
}

/// Refuses a feature that no package has. Otherwise a typo would leave the tests behind that
/// feature out of the comparison.
pub(super) fn check(values: &[String], packages: &[&Package]) -> Result<()> {
    match names(values).find(|feature| !packages.iter().any(|package| applies(feature, package))) {
        Some(unknown) => Err(format!(
            "--features: no selected package has the feature `{unknown}`; check its spelling, or add `--workspace`"
        )
        .into()),
        None => Ok(()),
    }
}

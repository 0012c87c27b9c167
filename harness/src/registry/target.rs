//! The cargo target that `main!` stands in, from what cargo tells the compiler.

use std::path::{Path, PathBuf};

use crate::environment::variable;
use crate::model::{Binary, Source, TargetKind};
use crate::package;

#[derive(Clone, Copy)]
pub struct Target {
    pub crate_name: &'static str,
    /// The crate's root file.
    pub file: &'static str,
    pub package: Option<&'static str>,
    pub manifest_dir: Option<&'static str>,
    /// Set for a `[[bin]]` or an `[[example]]`.
    pub bin_name: Option<&'static str>,
    /// Set for a `[[test]]` or a `[[bench]]`.
    pub tmp_dir: Option<&'static str>,
    /// The compiler's `--cfg` arguments, if they could be read.
    pub cfg: Option<&'static [&'static str]>,
}

impl Target {
    pub(crate) fn describe(&self) -> Binary {
        let (selector, directory) = (self.selector(), self.directory());
        Binary {
            id: self.package.map_or(self.crate_name.into(), |package| {
                package::id(package, &selector, directory.as_deref())
            }),
            kind: TargetKind::of(self.file.as_ref()),
            package: self.package.map(Into::into),
            selector: selector.into_iter().map(Into::into).collect(),
            directory,
            root: self.file.into(),
            source: Source::Attributes {
                cfg: self.cfg.map(|all| all.iter().map(|&it| it.into()).collect()),
            },
            ..Binary::default()
        }
    }

    fn directories(&self) -> impl Iterator<Item = &str> {
        Path::new(self.file).ancestors().skip(1).filter_map(|path| path.file_name()?.to_str())
    }

    /// The name that cargo knows, which may have `-` where the crate's name has `_`.
    fn name(&self) -> &str {
        let stem = Path::new(self.file).file_stem().and_then(|stem| stem.to_str());
        let mut spellings = stem.into_iter().chain(self.directories().next());
        let from_path = spellings.find(|name| name.replace('-', "_") == self.crate_name);
        self.bin_name.or(from_path).unwrap_or(self.crate_name)
    }

    fn selector(&self) -> Vec<&str> {
        let is_in = |directory| self.directories().take(2).any(|name| name == directory);
        match (self.bin_name, self.tmp_dir) {
            (None, None) => vec!["--lib"],
            (Some(name), _) => vec![if is_in("examples") { "--example" } else { "--bin" }, name],
            (None, Some(_)) => {
                vec![if is_in("benches") { "--bench" } else { "--test" }, self.name()]
            }
        }
    }

    /// Where the package is now; nextest can move it after the build.
    fn directory(&self) -> Option<PathBuf> {
        let is_ours =
            self.package.is_some() && variable("CARGO_PKG_NAME").as_deref() == self.package;
        let moved = variable("CARGO_MANIFEST_DIR").filter(|_| is_ours);
        moved.as_deref().or(self.manifest_dir).map(PathBuf::from)
    }
}

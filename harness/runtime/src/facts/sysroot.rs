//! Reads the system files, such as `/sys` and `/proc`, from which hardware is detected.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use super::error::{DetectError, at};
use crate::environment::setting;

/// The directory that stands for `/` in hardware detection. `HWTEST_SYSROOT` overrides it.
pub struct Sysroot(pub PathBuf);

impl Sysroot {
    pub fn from_environment() -> Result<Self, DetectError> {
        match setting("HWTEST_SYSROOT").map(PathBuf::from) {
            None => Ok(Self("/".into())),
            Some(root) if root.is_dir() => Ok(Self(root)),
            Some(root) => Err(DetectError::NoSysroot(root)),
        }
    }

    pub fn path(&self, relative: impl AsRef<Path>) -> PathBuf {
        self.0.join(relative)
    }

    /// Resolves a path that the user gave. Only paths in `/sys`, `/dev`, `/proc` and `/opt` are
    /// redirected into the sysroot.
    pub fn locate(&self, path: &Path) -> PathBuf {
        let moves = ["/sys", "/dev", "/proc", "/opt"].iter().any(|top| path.starts_with(top));
        path.strip_prefix("/").ok().filter(|_| moves).map_or(path.into(), |rest| self.path(rest))
    }

    /// Lists the PCI functions that have this vendor id. Returns the address of each, with the
    /// content of its sysfs attribute `file`.
    pub fn on_pci_bus(
        &self,
        vendor: &str,
        file: &str,
    ) -> Result<Vec<(String, String)>, DetectError> {
        let mut found = Vec::new();
        for address in self.list("sys/bus/pci/devices")? {
            let read = |file| self.read(format!("sys/bus/pci/devices/{address}/{file}"));
            if read("vendor")?.as_deref() == Some(vendor) {
                let text = read(file)?.unwrap_or_default();
                found.push((address, text));
            }
        }
        Ok(found)
    }

    /// Returns a file's trimmed text, or `None` if there is no such file.
    pub fn read(&self, relative: impl AsRef<Path>) -> Result<Option<String>, DetectError> {
        let path = self.path(relative);
        match fs::read_to_string(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            other => other.map(|text| Some(text.trim().to_owned())).map_err(at(&path)),
        }
    }

    /// Returns the sorted names in a directory. A missing directory counts as empty.
    pub fn list(&self, relative: impl AsRef<Path>) -> Result<Vec<String>, DetectError> {
        let path = self.path(relative);
        let entries = match fs::read_dir(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
            other => other.map_err(at(&path))?,
        };
        let names = entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()));
        let mut names = names.collect::<io::Result<Vec<_>>>().map_err(at(&path))?;
        names.sort_unstable();
        Ok(names)
    }

    /// Returns the number N of each entry named `<prefix>N` in a directory, in numeric order.
    pub fn numbered(&self, relative: &str, prefix: &str) -> Result<Vec<u64>, DetectError> {
        let names = self.list(relative)?;
        let mut numbers: Vec<u64> =
            names.iter().filter_map(|name| name.strip_prefix(prefix)?.parse().ok()).collect();
        numbers.sort_unstable();
        Ok(numbers)
    }
}

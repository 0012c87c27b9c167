//! The system files that detection reads, which `HWTEST_SYSROOT` moves.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use super::error::{DetectError, at};
use crate::environment::setting;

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

    /// A path that the user has given, which moves only if it is among the system's files.
    pub fn locate(&self, path: &Path) -> PathBuf {
        let moves = ["/sys", "/dev", "/proc", "/opt"].iter().any(|top| path.starts_with(top));
        path.strip_prefix("/").ok().filter(|_| moves).map_or(path.into(), |rest| self.path(rest))
    }

    /// The addresses of this vendor's functions on the PCI bus, each with the text of one of its files.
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

    /// A file's trimmed text, or `None` if there is no such file.
    pub fn read(&self, relative: impl AsRef<Path>) -> Result<Option<String>, DetectError> {
        let path = self.path(relative);
        match fs::read_to_string(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            other => other.map(|text| Some(text.trim().to_owned())).map_err(at(&path)),
        }
    }

    /// The sorted names in a directory, or none if there is no such directory.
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

    /// The numbers N of the entries `<prefix>N` in a directory, in numeric order.
    pub fn numbered(&self, relative: &str, prefix: &str) -> Result<Vec<u64>, DetectError> {
        let names = self.list(relative)?;
        let mut numbers: Vec<u64> =
            names.iter().filter_map(|name| name.strip_prefix(prefix)?.parse().ok()).collect();
        numbers.sort_unstable();
        Ok(numbers)
    }
}

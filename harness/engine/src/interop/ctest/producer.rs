//! `#[depends_on]` under CTest. A producer is a fixture of its dependants, and leaves its result for them in a
//! file, since CTest would run them after a skip.

use std::collections::BTreeMap;
use std::path::Path;
use std::{fs, io};

use crate::json;
use crate::model::{Event, Produced};
use crate::report::{Console, Reporter};
use crate::text::{fixed_hash, write_atomically};

/// By name. A dependency that has no result here runs again. So does one that has failed, which must have been in an
/// earlier run: CTest starts no dependant after a failure.
pub(super) fn read(directory: &Path) -> BTreeMap<String, Produced> {
    let files = fs::read_dir(directory).into_iter().flatten().flatten();
    files
        .flat_map(|file| json::read::<Produced>(file.path()))
        .filter(|it| !it.outcome.is_failure())
        .map(|it| (it.name.clone(), it))
        .collect()
}

pub(super) struct Recorder<'a>(pub(super) &'a Path);

impl Reporter for Recorder<'_> {
    fn event(&mut self, event: &Event, _: &mut Console) -> io::Result<()> {
        let (Event::Started(instance) | Event::Finished(instance, _)) = event else {
            return Ok(());
        };
        let path = self.0.join(format!("{:014x}.json", fixed_hash(instance.name())));
        let Event::Finished(_, result) = event else {
            // An earlier run's, if there was one.
            let _ = fs::remove_file(path);
            return Ok(());
        };
        let (outcome, directory) = (result.last.outcome.clone(), result.last.directory.clone());
        let text = json::text(&Produced { name: instance.name().to_owned(), outcome, directory })?;
        // An installed export may be read-only, and its dependants then run this test themselves.
        let _ = fs::create_dir_all(self.0).and_then(|()| write_atomically(&path, text.as_bytes()));
        Ok(())
    }
}

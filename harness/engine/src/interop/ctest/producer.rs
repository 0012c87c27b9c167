//! `#[depends_on]` under CTest. A producer is a fixture of its dependants, and leaves its result for them in a
//! file, since CTest would run them after a skip.

use std::collections::BTreeMap;
use std::path::Path;
use std::{fs, io};

use crate::json;
use crate::model::{Attempt, Event, Produced};
use crate::report::{Console, Reporter, copy_values};
use crate::text::{fixed_hash, write_atomically};

/// By name. A dependency that has no result here runs again. So does one that has failed, which must have been in an
/// earlier run: CTest starts no dependant after a failure. And so does one that has had another seed.
pub(super) fn read(directory: &Path, run_seed: u64) -> BTreeMap<String, Produced> {
    let files = fs::read_dir(directory).into_iter().flatten().flatten();
    files
        .flat_map(|file| json::read::<Produced>(file.path()))
        .filter(|it| !it.outcome.is_failure() && it.seed.is_none_or(|seed| seed.run == run_seed))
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
        let Attempt { outcome, directory, seed, mut returned, .. } = result.last.clone();
        let (name, case) = (instance.name().to_owned(), instance.case_name().to_owned());
        let write = || {
            fs::create_dir_all(self.0)?;
            returned
                .iter_mut()
                .try_for_each(|it| copy_values(&name, it, &self.0.join("values")))?;
            let text = json::text(&Produced { name, case, outcome, directory, seed, returned })?;
            write_atomically(&path, text.as_bytes())
        };
        // An installed export may be read-only, and its dependants then run this test themselves.
        let _ = write();
        Ok(())
    }
}

//! `#[depends_on]` under CTest. A test that others depend on (a producer) is exported as their
//! fixture. It also saves its result in a file, because CTest starts the dependants even if the
//! producer was skipped.

use std::collections::BTreeMap;
use std::path::Path;
use std::{fs, io};

use crate::json;
use crate::model::{Attempt, Event, Produced};
use crate::report::{Console, Reporter, copy_values};
use crate::text::{fixed_hash, write_atomically};

/// Reads the saved results of producers, by test name. A dependency that is not returned here runs
/// again.
///
/// Results from another seed are dropped. So are failures, which must come from an earlier CTest
/// run, because CTest starts no dependant after a failure.
pub(super) fn read(directory: &Path, run_seed: u64) -> BTreeMap<String, Produced> {
    let files = fs::read_dir(directory).into_iter().flatten().flatten();
    files
        .flat_map(|file| json::read::<Produced>(file.path()))
        .filter(|it| !it.outcome.is_failure() && it.seed.is_none_or(|seed| seed.run == run_seed))
        .map(|it| (it.name.clone(), it))
        .collect()
}

/// Saves each test's result in the given directory, for its dependants.
pub(super) struct ResultWriter<'a>(pub(super) &'a Path);

impl Reporter for ResultWriter<'_> {
    fn event(&mut self, event: &Event, _: &mut Console) -> io::Result<()> {
        let (Event::Started(instance) | Event::Finished(instance, _)) = event else {
            return Ok(());
        };
        let path = self.0.join(format!("{:014x}.json", fixed_hash(instance.name())));
        let Event::Finished(_, result) = event else {
            // The test is starting, so remove any result from an earlier run.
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
        // An installed export may be read-only. The dependants then run this test themselves.
        let _ = write();
        Ok(())
    }
}

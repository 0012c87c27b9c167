//! Makes permanent copies of the values that `#[agree]` tests returned. The files that the workers
//! wrote are deleted when the run ends.

use std::path::Path;
use std::{fs, io};

use crate::model::Returned;
use crate::text::{cannot_write, file_stem, fixed_hash};

/// Copies an instance's value files into `directory`, and updates `returned` to point to the
/// copies.
pub(crate) fn copy_values(
    instance: &str,
    returned: &mut Returned,
    directory: &Path,
) -> io::Result<()> {
    fs::create_dir_all(directory).map_err(cannot_write(directory))?;
    let stem = format!("{}-{:014x}", file_stem(&instance.replace("::", "-")), fixed_hash(instance));
    for (number, values) in returned.values.iter_mut().enumerate() {
        let copy = directory.join(format!("{stem}-{number}.bin"));
        let original = std::mem::replace(&mut values.file, copy);
        fs::copy(original, &values.file).map_err(cannot_write(&values.file))?;
    }
    Ok(())
}

//! The state of a process that one test could leave changed for the next.

use std::mem::MaybeUninit;

use super::kernel;
use super::tree::has_children;

/// The working directory, the standard descriptors and the environment, as they were at the start.
pub(crate) struct Baseline {
    files: [FileId; 4],
    /// The addresses in `environ`, with its final null. Setting a variable changes one.
    variables: Vec<usize>,
}

type FileId = Option<(libc::dev_t, libc::ino_t)>;

impl Baseline {
    pub(crate) fn take() -> Self {
        let environ = kernel::environ();
        let mut variables = Vec::new();
        while !environ.is_null() && variables.last() != Some(&0) {
            // SAFETY: the array goes on up to its null, which we have not passed.
            variables.push(unsafe { *environ.add(variables.len()) }.addr());
        }
        Self { files: files(), variables }
    }

    /// Whether all is as it was, and no child process is left. This runs after every test.
    pub(crate) fn holds(&self) -> bool {
        self.files == files() && self.same_variables() && !has_children()
    }

    fn same_variables(&self) -> bool {
        let (now, then) = (kernel::environ().cast::<usize>(), self.variables.as_slice());
        let mut index = 0;
        // SAFETY: every earlier entry matched one that is not null, so the array goes on.
        while !now.is_null() && index < then.len() && unsafe { *now.add(index) } == then[index] {
            index += 1;
        }
        index == then.len()
    }
}

fn files() -> [FileId; 4] {
    let id = |fd| {
        let mut status = MaybeUninit::<libc::stat>::uninit();
        // SAFETY: either call fills `status` when it returns 0.
        unsafe {
            let failed = match fd {
                libc::AT_FDCWD => libc::stat(c".".as_ptr(), status.as_mut_ptr()),
                fd => libc::fstat(fd, status.as_mut_ptr()),
            };
            if failed != 0 {
                return None;
            }
            let status = status.assume_init_ref();
            Some((status.st_dev, status.st_ino))
        }
    };
    [id(libc::AT_FDCWD), id(0), id(1), id(2)]
}

//! Checks whether a shared library can be loaded.

/// Returns whether the library and its dependencies can be loaded. Loading runs the library's code,
/// so call this only in a process that can afford to crash.
pub fn can_load(name: &str) -> bool {
    // SAFETY: only the library's initializers run, as they would in the test that requires it.
    let library = unsafe { libloading::Library::new(name) };
    // Many drivers do not survive being unloaded.
    library.map(std::mem::forget).is_ok()
}

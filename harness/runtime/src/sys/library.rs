//! Shared libraries.

/// Whether the loader finds this library, and all that it needs. Call it in a process that may crash.
pub fn can_load(name: &str) -> bool {
    // SAFETY: only its initialisers run, as they would in the test that asks for it.
    let library = unsafe { libloading::Library::new(name) };
    // Many drivers do not survive being unloaded.
    library.map(std::mem::forget).is_ok()
}

//! The attributes on tests, the functions that a test calls, and the flags that select tests.

mod around_each;
mod dependencies;
mod directories;
mod environment;
mod misuse;
mod parameters;
mod selection;
mod setup_and_teardown;
mod subtests_and_trials;
mod test_names;
mod wrappers;

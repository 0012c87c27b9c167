//! Moving a package from libtest to hwtest: `init`, the stand-in, doctests, thin binaries, static
//! locks, and the same output as libtest.

mod as_a_dependency;
mod doctests;
mod init;
mod lost_tests;
mod same_output_as_libtest;
mod same_process_as_libtest;
mod stand_in;
mod static_locks;
mod thin_binaries;

//! The attributes, with their documentation.

/// Makes a function a test, as libtest's `#[test]` does. So does each of the other attributes.
///
/// It returns `()` or any [`Termination`](std::process::Termination). `#[ignore]`,
/// `#[should_panic]` and `#[cfg]` keep their meaning. An `async fn` also needs a runtime's
/// attribute, such as `#[tokio::test]`.
///
/// ```
/// #[hwtest::test]
/// fn parses() -> Result<(), std::num::ParseIntError> {
///     "7".parse::<u8>().map(drop)
/// }
/// ```
pub use hwtest_macros::test;

/// Gives a test a class for `--hw-classification`: `GENERIC`, `ACCELERATOR`, `CPU`,
/// `CUDA`, `ROCM`, `MPS`, `XPU`, `NPU` or `TPU`. A class is a label, and never skips a test.
///
/// ```
/// #[hwtest::hw(GENERIC)]
/// fn store_round_trip() {}
/// ```
pub use hwtest_macros::hw;

/// Leases accelerators of one vendor, and sees no others. Without them it skips.
///
/// `count` is 1 by default. `when` is a condition that each device must meet. Tests that are
/// `shared` may have the same device at once. A vendor's class, such as `CUDA`, restricts the lease
/// to that vendor; without a class of its own the test is an `ACCELERATOR` test.
///
/// | Argument | Meaning |
/// |---|---|
/// | `memory = "4GiB"` | It needs that much, and shares a device for as long as all budgets fit. |
/// | `from = adapters` | It leases from that [`#[provider]`](macro@crate::provider). |
/// | `each` | An instance for each model among the suitable devices. |
/// | `also_cpu` | Also an instance `::cpu`, of the class `CPU`, which has no lease and sees no GPU. |
///
/// ```
/// #[hwtest::gpu(count = 2, when = "instinct and memory >= 40GiB")]
/// fn copies_between_peers() {}
///
/// #[hwtest::gpu(each, also_cpu, memory = "4GiB")]
/// fn adds() {} // adds::cpu, adds::NVIDIA_H100, ...
///
/// #[hwtest::gpu(count = all)] // every suitable device, and at least one
/// fn reduces_across_devices() {}
///
/// #[hwtest::gpu(none)] // no device, whatever its module says
/// fn parses() {}
/// ```
pub use hwtest_macros::gpu;

/// Starts the test's process with these variables set or unset; with `when`, only where
/// that condition holds. `prepend` and `append` add an entry to a list.
///
/// ```
/// #[hwtest::env("XLA_X=1", unset = "XLA_FLAGS", prepend = "PATH=/opt/xla/bin")]
/// #[hwtest::env("HSA_XNACK=1", when = "instinct")]
/// fn matmul() {}
/// ```
pub use hwtest_macros::env;

/// Gives the test one instance for each environment. `default` changes nothing, and a constant
/// made by [`variant!`](crate::variant) may stand in the list.
///
/// ```
/// #[hwtest::variants(default, eager("XLA_USE_EAGER_DEBUG_MODE=1", unset = "XLA_FLAGS"))]
/// fn add() {} // add::default and add::eager
/// ```
pub use hwtest_macros::variants;

/// Declares a function that makes tests at run time. Each keeps its own name, within the function's
/// module. The other attributes apply to them all.
///
/// ```
/// use hwtest::libtest_mimic::Trial;
///
/// #[hwtest::trials]
/// fn sizes() -> Vec<Trial> {
///     (1..4).map(|size| Trial::test(format!("size_{size}"), || Ok(()))).collect()
/// }
/// ```
#[cfg(feature = "trials")]
pub use hwtest_macros::trials;

/// Skips the test unless a condition holds.
///
/// ```
/// #[hwtest::requires("rocm >= 7.0 and not container")]
/// #[hwtest::requires("ptrace", reason = "set kernel.yama.ptrace_scope to 0")]
/// fn attaches() {}
/// ```
pub use hwtest_macros::requires;

/// Expects the test to fail, crash or time out; a pass is then a failure. `when` is judged on
/// the test's lease. With `matches`, only a failure whose message or output matches that
/// regex is expected. `strict = false` lets a pass be a pass.
///
/// ```
/// #[hwtest::gpu]
/// #[hwtest::xfail(when = "apu", reason = "no counters on APUs", matches = "NOT_SUPPORTED")]
/// fn counts() {}
/// ```
pub use hwtest_macros::xfail;

/// Labels the test for `--tag`, tiers and CTest.
///
/// ```
/// #[hwtest::tags(slow, sampling)]
/// fn samples() {}
/// ```
pub use hwtest_macros::tags;

/// Kills the test, and all that it started, after this time. The clock starts with its body.
///
/// ```
/// #[hwtest::timeout("1m 30s")]
/// fn converges() {}
/// ```
pub use hwtest_macros::timeout;

/// Takes that many of the run's `--test-threads`, or all that there are, so that fewer tests run beside it. An
/// [`#[mpi]`](macro@crate::mpi) test takes at least one for each rank.
///
/// ```
/// #[hwtest::cpus(4)]
/// fn compiles_in_parallel() {}
/// ```
pub use hwtest_macros::cpus;

/// Tries a failed test again, in a fresh process. A later pass is reported as flaky.
///
/// ```
/// #[hwtest::retries(2)]
/// fn connects() {}
/// ```
pub use hwtest_macros::retries;

/// Runs the test alone; or, with a name, never beside another test that names that lock. This holds
/// between all runs on the machine.
///
/// ```
/// #[hwtest::exclusive("port 29500")]
/// fn listens() {}
/// ```
pub use hwtest_macros::exclusive;

/// Gives the test a process of its own; with `main_thread`, also that process's main thread.
///
/// ```
/// #[hwtest::isolated(main_thread)]
/// fn opens_a_window() {}
/// ```
pub use hwtest_macros::isolated;

/// Runs the test after others, of the same variant where they have it, and skips it unless they
/// pass. Paths are resolved as text from the test's module, so private functions work.
///
/// ```
/// #[hwtest::test]
/// fn builds() {}
///
/// #[hwtest::depends_on(builds)]
/// fn runs() {}
/// ```
pub use hwtest_macros::depends_on;

/// Makes an instance for each combination of values of the function's arguments.
///
/// The values come from any expression that iterates, and must be the same in every process. A
/// value is named by its `Display`, else its `Debug`; a [`Param`](crate::Param) has a name of its
/// own, or is a skip. On an inline module, it is for the tests in it that have those arguments.
///
/// ```
/// #[hwtest::params(size = [1, 1024], unit = ["B", "KiB"])]
/// fn allocates(size: usize, unit: &str) {} // allocates::1::B, allocates::1::KiB, ...
/// ```
pub use hwtest_macros::params;

/// Makes an instance of a generic function for each type. On an inline module, it is for the tests in it that
/// have those generics.
///
/// ```
/// #[hwtest::types(T = [u8, String])]
/// fn has_a_default<T: Default>() {} // has_a_default::u8 and has_a_default::String
/// ```
pub use hwtest_macros::types;

/// Runs the body on every rank under the MPI launcher. It passes only if every rank does. Without
/// MPI it skips, or with `optional` runs once. `ranks = [2, 4]` makes an instance for each count.
///
/// ```
/// #[hwtest::mpi(ranks = 2)]
/// fn all_reduces() {}
/// ```
pub use hwtest_macros::mpi;

/// Keeps these files of the test's [`dir`](crate::dir) after a pass. `*` stands for any characters
/// of one name.
///
/// ```
/// #[hwtest::preserve("trace.json", "logs/*.txt")]
/// fn traces() {}
/// ```
pub use hwtest_macros::preserve;

/// Gives the test a process of its own under this command, which is split as a shell would. A failing
/// exit fails the test. `--wrap` takes its place.
///
/// ```
/// #[hwtest::requires("exe(valgrind)")]
/// #[hwtest::wrap("valgrind -q --error-exitcode=9")]
/// fn frees_its_buffers() {}
/// ```
pub use hwtest_macros::wrap;

/// Compares what the test returns on each device, in each variant and on each count of ranks.
///
/// It returns a [number](crate::Number) or a slice, array or vector of them, or a `Result` or an `Option` of that.
/// One more instance, `::agreement`, runs after the others and fails unless each two are close. With fewer than two
/// results it skips. The arguments are those of [`assert_close!`](crate::assert_close), as constants.
///
/// ```
/// #[hwtest::gpu(each, also_cpu)]
/// #[hwtest::variants(default, eager("XLA_EAGER=1"))]
/// #[hwtest::agree(ulps = 8)]
/// fn softmax() -> Vec<f32> {
///     vec![0.25; 4]
/// }
/// ```
pub use hwtest_macros::agree;

/// Declares a fact of your own, for conditions and [`fact`](crate::fact).
///
/// It returns `bool`, a number, a string or a [`Version`](crate::Version); `None` for an absent
/// fact; or an `Err`, which fails the tests that need it. It runs once, in a child process, and
/// only if a selected test needs it.
///
/// ```
/// #[hwtest::probe]
/// fn papi() -> Option<hwtest::Version> {
///     hwtest::Version::find(&std::fs::read_to_string("/opt/papi/VERSION").ok()?)
/// }
///
/// #[hwtest::requires("papi >= 7")]
/// fn counts() {}
/// ```
pub use hwtest_macros::probe;

/// Declares a function that finds devices, for `#[gpu(from = ..)]`. It returns a `Vec` of
/// [`Device`](crate::Device), or a `Result` of one, and runs as a [`#[probe]`](macro@crate::probe) does.
///
/// ```
/// #[hwtest::provider]
/// fn boards() -> Vec<hwtest::Device> {
///     vec![hwtest::Device::new("usb-1").with_fact("fpu", true).with_env("PORT", "/dev/ttyUSB1")]
/// }
///
/// #[hwtest::gpu(from = boards, when = "fpu")]
/// fn divides() {}
/// ```
pub use hwtest_macros::provider;

/// Declares a function that runs around each test of its module and of those within, on the test's
/// thread, outermost first.
///
/// The call of `test` returns even if the test fails or skips. A panic in the function fails the test, and
/// so does not calling `test`.
///
/// ```
/// # fn open_buffers() -> usize { 0 }
/// #[hwtest::around_each]
/// fn leaks_nothing(test: impl FnOnce()) {
///     let before = open_buffers();
///     test();
///     assert_eq!(open_buffers(), before);
/// }
/// ```
pub use hwtest_macros::around_each;

/// Declares a function that runs once, before the first test.
///
/// It returns `()`, pairs of names and values to export to the tests' environment, or a `Result` of
/// either. Its process lives until the teardown, so it can keep a server running.
///
/// ```
/// #[hwtest::run_setup]
/// fn serve() -> std::io::Result<[(&'static str, String); 1]> {
///     let listener = std::net::TcpListener::bind("127.0.0.1:0")?;
///     let address = listener.local_addr()?.to_string();
///     std::thread::spawn(move || listener.incoming().for_each(drop));
///     Ok([("STORE_ADDRESS", address)])
/// }
/// ```
pub use hwtest_macros::run_setup;

/// Declares a function that runs once, after the last test, and also after a failure or Ctrl-C. It
/// sees the variables that the set-up exported.
///
/// ```
/// #[hwtest::run_teardown]
/// fn clean() -> std::io::Result<()> {
///     std::env::var_os("CACHE").map_or(Ok(()), std::fs::remove_dir_all)
/// }
/// ```
pub use hwtest_macros::run_teardown;

/// Gives defaults to the tests of the file module or crate that it stands in, as attributes on an
/// inline module do.
///
/// The nearest `hw`, `gpu`, `variants`, `timeout` and `retries` wins; `env` merges by key; `tags`,
/// `requires` and locks add up.
///
/// ```
/// hwtest::defaults! {
///     #[hw(GENERIC)]
///     #[timeout("30s")]
/// }
/// ```
pub use hwtest_macros::defaults;

/// Makes a [`Variant`](crate::Variant) that several files can share.
///
/// ```
/// const EAGER: hwtest::Variant = hwtest::variant!(eager("XLA_USE_EAGER_DEBUG_MODE=1"));
/// ```
pub use hwtest_macros::variant;
